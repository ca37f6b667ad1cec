"""What the library and the engine have left in the folder about the last sweep."""

import os
import socket
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal

from optnet.helpers.errors import InputError
from optnet.helpers.validation import StrictModel

SWEEP = "sweep.json"
ROUTERS = ("optnet", "last tables", "updown", "nobody")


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


class RoutingFacts(StrictModel):
    """What the engine records of the routing that it last gave."""

    PATH: ClassVar[Path] = Path("state", "routing.json")
    slowdown: float | None = None
    is_under_way: bool = False
    warnings: list[str] = []  # noqa: RUF012


def read_status(folder: Path) -> dict[str, Any]:
    """The facts of the folder's last sweep. All that is not well is listed as `attention`."""
    if not (folder / "engine.json").is_file():
        raise InputError(f"--status: {folder} holds no plug-in. Give the folder of optnet plugin.")
    try:
        sweep = SweepFacts.model_validate_json((folder / SWEEP).read_bytes())
        has_facts = sweep.router == "optnet" and (folder / RoutingFacts.PATH).exists()
        facts = (folder / RoutingFacts.PATH).read_bytes() if has_facts else "{}"
        routing = RoutingFacts.model_validate_json(facts)
    except FileNotFoundError:
        return {"attention": ["OpenSM has not routed with this plug-in yet. See its log."]}
    except (OSError, ValueError):
        return {"attention": [f"{folder / SWEEP} cannot be read. The next sweep writes it anew."]}
    attention = [f"{warning[0].upper()}{warning[1:]}." for warning in routing.warnings]
    if sweep.router != "optnet":
        attention.append(f"optnet failed, and is being tried again. See {folder / 'engine.log'}.")
    if sweep.sick_ports:
        attention.append(f"These are passed over as sick: {', '.join(sweep.sick_ports)}.")
    if sweep.machine == socket.gethostname() and not _is_running(sweep.pid):
        attention.append("The OpenSM that made this sweep has ended.")
    return sweep.model_dump() | routing.model_dump(exclude={"warnings"}) | {"attention": attention}


def _is_running(pid: int) -> bool:
    with suppress(ProcessLookupError):
        return os.getpgid(pid) >= 0
    return False


def as_text(status: dict[str, Any]) -> list[str]:
    """The lines that `--status` prints for what `read_status` found."""
    lines = [f"Attention: {one}" for one in status["attention"]] or ["All is well."]
    if "router" not in status:
        return lines
    when = datetime.fromtimestamp(status["time"]).astimezone().isoformat(" ")
    lines += [
        f"The last sweep, at {when} on {status['machine']}, was routed by {status['router']}: "
        f"{status['reason']}.",
        f"It took {status['seconds']:.2f} s, and changed {status['entries_changed']:,} entries.",
    ]
    if status["slowdown"]:
        lines.append(f"An all-to-all takes {status['slowdown']:.2f} times its ideal time.")
    if status["is_under_way"]:
        lines.append("New tables are being loaded, step by step.")
    return lines


def for_prometheus(status: dict[str, Any]) -> list[str]:
    """The status as lines of Prometheus's text format.

    No label holds a name from the subnet, so none needs escaping.
    """
    sick = len(status["sick_ports"]) if "sick_ports" in status else None
    gauges = {
        "needs_attention": (len(status["attention"]), "Things that need attention."),
        "sweep_timestamp_seconds": (status.get("time"), "When the last sweep was routed."),
        "sweep_duration_seconds": (status.get("seconds"), "How long OpenSM waited for it."),
        "sweep_entries_changed": (status.get("entries_changed"), "Table entries that it changed."),
        "slowdown_ratio": (status.get("slowdown"), "An all-to-all's time over its ideal."),
        "sick_ports": (sick, "Ports that are passed over."),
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
