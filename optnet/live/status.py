"""Whether a plug-in runs as its files say, by what it leaves in its folder."""

from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal

from optnet.helpers.errors import InputError
from optnet.helpers.validation import StrictModel
from optnet.live.inputs import faults_of_inputs
from optnet.live.installation import read_installation
from optnet.live.layout import FABRIC, LOG, OPTIONS, STATE, SWEEP
from optnet.live.managers import Manager, running_managers, started_with, unrecorded_managers
from optnet.live.watched_file import digest_of

SITE = "site"  # in place of a router, where one of OpenSM's own engines routes
ROUTERS = ("optnet", "last tables", "updown", SITE, "nobody")
EARLIER_RELEASE = (
    "An earlier release made this folder. It cannot show whether this manager is the master, and "
    "if its library fails to load, the subnet has no working manager. Run optnet plugin again, "
    "copy the new drop-in, and restart OpenSM."
)
_DRAIN_SENTENCES = {
    "drained": "{name} is drained, and safe to pull. {cause}",
    "absent": "{name} is not on the fabric, and stays drained if it returns. {cause}",
}
DrainState = Literal["draining", "waiting", "drained", "absent", "refused", "unknown"]


class SweepFacts(StrictModel):
    """What the library records of the last sweep. `plugin/status.c` writes it."""

    time: int
    pid: int
    machine: str
    router: Literal["optnet", "last tables", "updown", "nobody"]
    reason: str
    seconds: float
    entries_changed: int
    sick_ports: list[str]


class DrainFacts(StrictModel):
    """How far the drain of one part has got.

    One that is "waiting" needs a SIGHUP. A name that the fabric has never had is "refused". The
    engine has a warning for both. Only `--status` says "unknown".
    """

    name: str
    state: DrainState
    cause: str = ""  # a sentence that names the file which drains it


class RoutingFacts(StrictModel):
    """What the engine records of the routing that it last gave."""

    PATH: ClassVar[Path] = Path(STATE, "routing.json")
    slowdown: float | None = None  # of the all-to-all `shift`
    window: float | None = None
    at_once: float | None = None
    is_under_way: bool = False
    warnings: list[str] = []  # noqa: RUF012
    drains: list[DrainFacts] = []  # noqa: RUF012
    drain_lists: dict[str, str] = {}  # noqa: RUF012  # the digests of the files read, by path


def read_status(folder: Path, may_stand_by: bool = False) -> dict[str, Any]:
    """Return the facts of the manager and its last sweep, and as `attention` all that is amiss.

    Not being the master is amiss, unless the manager `may_stand_by` and does.
    """
    folder = folder.resolve()
    try:
        if not (folder / OPTIONS).is_file():
            return _status_without_folder(folder)
        if not (installation := read_installation(folder)):
            facts, faults = _last_sweep(folder)
            return facts | {"attention": [EARLIER_RELEASE, *faults]}
        status = _status_of_managers(folder, may_stand_by)
        status["attention"] += installation.changes(folder)
        status["attention"] += faults_of_inputs(folder, status["is_master"])
    except PermissionError:
        raise InputError(f"--status: {folder} is private. Ask as the user of OpenSM.") from None
    return status


def _status_without_folder(folder: Path) -> dict[str, Any]:
    """Return the status of a folder that has vanished under its OpenSM, and refuse any other."""
    if not started_with(folder):
        raise InputError(f"--status: {folder} holds no plug-in. Give the folder of optnet plugin.")
    return {
        "attention": [
            f"OpenSM runs, but the files of {folder} are gone. Put them back, or run optnet plugin "
            "again and restart OpenSM."
        ]
    }


def _status_of_managers(folder: Path, may_stand_by: bool) -> dict[str, Any]:
    """Return the status as far as it concerns the running OpenSMs and their last sweep."""
    managers = running_managers(folder)
    attention = unrecorded_managers(folder, managers)
    facts, faults_of_sweep = _last_sweep(folder)
    if not (managers or attention):
        ended = "The OpenSM that made the last sweep has ended. " if facts else ""
        attention.append(f"{ended}No OpenSM on this machine runs with this folder. Start it.")

    master = next((one for one in managers if one.is_master), None)
    at_work = [one for one in managers if not (one.is_foreign or one.is_frozen)]
    if master is None:
        attention += [
            _why_not_master(one) for one in at_work if not (may_stand_by and one.state == "standby")
        ]
    elif not master.routed_by:
        attention.append(f"{master.title} has not routed yet. If this stays so, see its log.")
    elif master.routed_by != "optnet":
        facts = {"router": SITE}
        attention.append(
            f"{master.title} routes with {master.routed_by}, and not with optnet. Start it without "
            "-R. If it was, its log says why."
        )
    else:
        attention += faults_of_sweep
    drains, faults_of_drains = _drains(folder, master, facts.get("router"))
    attention += faults_of_drains
    for manager in managers:
        attention += manager.faults(folder)
    return facts | {
        "is_master": master is not None,
        "is_standby": master is None and any(one.state == "standby" for one in at_work),
        "drains": [one.model_dump() for one in drains],
        "attention": attention,
    }


def _drains(
    folder: Path, master: Manager | None, router: str | None
) -> tuple[list[DrainFacts], list[str]]:
    """Return how far each drain has got, and a warning for each part that must not be pulled yet.

    The engine's word counts only if this master's last sweep was routed by it, from the lists as
    they are now. Any other router may have put routes back on a drained part.
    """
    try:
        written = (folder / RoutingFacts.PATH).stat().st_mtime_ns
        routing = RoutingFacts.model_validate_json((folder / RoutingFacts.PATH).read_bytes())
        is_of_last_sweep = written >= (folder / FABRIC).stat().st_mtime_ns
    except (OSError, ValueError):
        return [], []
    changed = [path for path, digest in routing.drain_lists.items() if digest_of(path) != digest]
    is_engines = master is not None and master.routed_by == router == "optnet"
    drains = routing.drains
    if changed or not (is_engines and is_of_last_sweep):
        drains = [one.model_copy(update={"state": "unknown"}) for one in drains]
    if master is None:
        return drains, []
    faults = [
        f"{path} has changed since the last sweep. If this stays so, send OpenSM a SIGHUP."
        for path in changed
    ]
    return drains, faults + [
        f"Do not pull {one.name} yet: it may still carry traffic. Ask again in a moment."
        for one in drains
        if one.state in ("draining", "unknown")
    ]


def _why_not_master(manager: Manager) -> str:
    """Say what a manager is in place of the master, and what to do about it."""
    start = f"{manager.title} is not the master"
    if manager.state == "standby":
        return (
            f"{start}: it stands by, and another manager has the subnet. sminfo says which. To "
            "take the subnet back, give this one the higher sm_priority. If it is meant to stand "
            "by, add --standby."
        )
    if manager.state == "discovering":
        return f"{start}: it is exploring the subnet. If this stays so, check its port with ibstat."
    return f"{start}: it has been made inactive. Restart it, without sm_inactive."


def _last_sweep(folder: Path) -> tuple[dict[str, Any], list[str]]:
    """Return the facts of the folder's last sweep, and what is amiss with it."""
    try:
        sweep = SweepFacts.model_validate_json((folder / SWEEP).read_bytes())
        has_facts = sweep.router == "optnet" and (folder / RoutingFacts.PATH).exists()
        facts = (folder / RoutingFacts.PATH).read_bytes() if has_facts else "{}"
        routing = RoutingFacts.model_validate_json(facts)
    except (OSError, ValueError):
        return {}, [f"{folder / SWEEP} cannot be read. Send OpenSM a SIGHUP, to write it anew."]
    faults = [f"{warning[0].upper()}{warning[1:]}." for warning in routing.warnings]
    if sweep.router != "optnet":
        faults.append(f"optnet failed, and is being tried again. See {folder / LOG}.")
    if sweep.sick_ports:
        faults.append(
            f"These are passed over as sick: {', '.join(sweep.sick_ports)}. Check their far ends."
        )
    shown = {"slowdown", "window", "at_once", "is_under_way"}
    return sweep.model_dump() | routing.model_dump(include=shown), faults


def as_text(status: dict[str, Any]) -> list[str]:
    """The lines that `--status` prints for what `read_status` found."""
    lines = [f"Attention: {one}" for one in status["attention"]] or ["All is well."]
    if status.get("is_master"):
        lines.append("This manager is the master.")
    if status.get("is_standby"):
        lines.append("This manager stands by.")
    lines += [
        _DRAIN_SENTENCES[one["state"]].format(**one)
        for one in status.get("drains", [])
        if one["state"] in _DRAIN_SENTENCES
    ]
    if "time" not in status:
        return lines
    when = datetime.fromtimestamp(status["time"]).astimezone().isoformat(" ")
    lines += [
        f"The last sweep, at {when} on {status['machine']}, was routed by {status['router']}: "
        f"{status['reason']}.",
        f"It took {status['seconds']:.2f} s, and changed {status['entries_changed']:,} entries.",
    ]
    if status["window"]:
        lines.append(
            f"An all-to-all takes {status['slowdown']:.2f} times its ideal time pair by pair, "
            f"{status['window']:.2f} in NCCL's window, and {status['at_once']:.2f} at once."
        )
    if status["is_under_way"]:
        lines.append("New tables are being loaded, step by step.")
    return lines


def for_prometheus(status: dict[str, Any]) -> list[str]:
    """The status as lines of Prometheus's text format.

    No label holds a name from the subnet, so none needs escaping.
    """
    sick = len(status["sick_ports"]) if "sick_ports" in status else None
    drains = [one["state"] for one in status.get("drains", [])]
    gauges = {
        "needs_attention": (len(status["attention"]), "Things that need attention."),
        "is_master": (bool(status.get("is_master")), "Whether it is known to be the master."),
        "is_standby": (bool(status.get("is_standby")), "Whether it stands by for another."),
        "sweep_timestamp_seconds": (status.get("time"), "When the last sweep was routed."),
        "sweep_duration_seconds": (status.get("seconds"), "How long OpenSM waited for it."),
        "sweep_entries_changed": (status.get("entries_changed"), "Table entries that it changed."),
        "slowdown_ratio": (status.get("slowdown"), "An all-to-all's time over its ideal."),
        "window_slowdown_ratio": (status.get("window"), "The same, in NCCL's window."),
        "at_once_slowdown_ratio": (status.get("at_once"), "The same, if all is sent at once."),
        "sick_ports": (sick, "Ports that are passed over."),
        "drained_parts": (drains.count("drained"), "Parts that are drained, and can be pulled."),
        "change_under_way": (status.get("is_under_way"), "Whether steps are being loaded."),
    }
    lines = []
    for name, (value, meaning) in gauges.items():
        if value is not None:
            number = int(value) if isinstance(value, bool) else value
            lines += [*_heading(name, meaning), f"optnet_{name} {number}"]
    lines += _heading("routed_by", "Who routed the last sweep.")
    for router in ROUTERS:
        has_routed = 1 if status.get("router") == router else 0
        lines.append(f'optnet_routed_by{{router="{router}"}} {has_routed}')
    return lines


def _heading(name: str, meaning: str) -> list[str]:
    """The HELP and TYPE lines that go before a gauge in Prometheus's format."""
    return [f"# HELP optnet_{name} {meaning}", f"# TYPE optnet_{name} gauge"]
