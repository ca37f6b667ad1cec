"""The parts that the administrator has drained, and whether each is safe to pull."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.helpers.quantities import some_of
from optnet.helpers.validation import StrictModel
from optnet.live.layout import STATE
from optnet.live.status import DrainFacts, DrainState
from optnet.network.drains import Drain, DrainedPart, FoundPart, drain, read_drained
from optnet.network.fabric import Fabric
from optnet.opensm.roots import parts_left_out_of_roots, unknown_roots
from optnet.routing.repair.change import FabricChange
from optnet.routing.subnet.routing import SubnetRouting

LAST_LIST = Path(STATE, "drained.json")


class _LastList(StrictModel):
    """The file of drained parts as it was last read without an error."""

    parts: list[DrainedPart] = []  # noqa: RUF012
    found: list[str] = []  # noqa: RUF012  # those of them that have ever been drained
    switches: list[int] = []  # noqa: RUF012  # the GUIDs of all that the fabric has ever had


class DrainedParts:
    """Reads the file of drained parts and the site's roots, at every sweep.

    While the file has an error its last list holds, after a restart too. Otherwise a slip of the
    keyboard would put traffic back on a switch that is being unplugged.
    """

    def __init__(self, folder: Path, file: str | None) -> None:
        self._stored, self._file = folder / LAST_LIST, file
        self.warnings: list[str] = []
        self._causes: list[str] = []  # for each part, why it is drained, or "" if it never was

    def applied_to(self, fabric: Fabric, root_guid_file: str) -> Drain:
        """Return the fabric with the parts out of use, and note in `warnings` what is wrong."""
        self.warnings = []
        last = self._last_list()
        parts = self._listed(last)
        left_out = parts_left_out_of_roots(fabric, Path(root_guid_file)) if root_guid_file else []
        drained = drain(fabric, [*parts, *left_out])
        listed = drained.parts[: len(parts)]
        found = [_key(one) for one in listed if one.is_drained or _key(one) in last.found]
        self.warnings += [one.refusal for one in drained.parts if one.refusal]
        self.warnings += [
            f"{one.part.place}: the fabric has no {one.name}. Check the name, or take the line out"
            for one in listed
            if one.is_absent and _key(one) not in found
        ]
        self._causes = [
            f"It is listed in {one.part.place}." if _key(one) in found else "" for one in listed
        ]
        self._causes += [f"It is left out of the roots in {root_guid_file}."] * len(left_out)
        switches = sorted({*last.switches, *fabric.switch_addresses["node_guid"].tolist()})
        if left_out and (unknown := unknown_roots(Path(root_guid_file), switches)):
            names = some_of([one.name for one in drained.parts[len(parts) :]])
            self.warnings.append(
                f"the roots in {root_guid_file} leave out {names}, and list {unknown}, which no "
                "switch of this fabric has had. A switch that is left out is drained, so correct "
                "the GUID, or take its line out"
            )
        if (now := _LastList(parts=parts, found=found, switches=switches)) != last:
            with suppress(InputError), replacing(self._stored) as file:  # The disk may be full.
                file.write(now.model_dump_json())
        return drained

    def facts(
        self, drained: Drain, routings: list[SubnetRouting], is_held: bool
    ) -> list[DrainFacts]:
        """Say of each part of the last drain whether any of these routings still uses it.

        They are routings of the whole fabric. If the change to new tables `is_held`, a part that is
        in use stays so.
        """
        if not drained.parts:
            return []
        is_busy = _busy_channels(drained, routings)

        def facts_of(found: FoundPart, cause: str) -> DrainFacts:
            if found.refusal or not cause:
                return DrainFacts(name=found.name, state="refused")
            if found.is_absent:
                return DrainFacts(name=found.name, state="absent", cause=cause)
            if not is_busy[found.channels].any():
                return DrainFacts(name=found.name, state="drained", cause=cause)
            state: DrainState = "waiting" if is_held else "draining"
            return DrainFacts(name=found.name, state=state, cause=cause)

        return list(map(facts_of, drained.parts, self._causes))

    def _last_list(self) -> _LastList:
        try:
            return _LastList.model_validate_json(self._stored.read_bytes())
        except (OSError, ValueError):
            return _LastList()

    def _listed(self, last: _LastList) -> list[DrainedPart]:
        try:
            return read_drained(Path(self._file)) if self._file else []
        except InputError as error:
            self.warnings.append(f"the drained parts stay as they were: {error}")
            return last.parts


def _key(found: FoundPart) -> str:
    """What tells one line of the file from the others, wherever it stands."""
    return f"{found.part.switch} {found.part.port}"


def warning_of_waiting(drains: list[DrainFacts]) -> str:
    """Say which drains wait for the administrator and why, or return "" if none does."""
    if not (names := [one.name for one in drains if one.state == "waiting"]):
        return ""
    return (
        f"do not pull {some_of(names)}: the drain waits for a SIGHUP to OpenSM, since routes on "
        "several lanes cannot move in safe steps. That moves them at once, as would the sweep "
        "after a fault or a reboot. Open connections keep their old SLs, and may then deadlock "
        "until their jobs are restarted, so send it while no job runs"
    )


def _busy_channels(drained: Drain, routings: list[SubnetRouting]) -> Array:
    """A mask of the whole fabric's channels that are to be idle, and that a routing still uses."""
    is_busy = np.zeros(len(drained.whole.channels.source), bool)
    is_busy[_channels_taken_out(drained)] = True
    is_busy &= np.any([_channels_in_use(routing) for routing in routings], axis=0)
    channels = drained.whole.channels
    # Routes through a dead end come by the link that it keeps, and leave by one that it loses.
    is_passed = np.zeros(drained.whole.switch_count, bool)
    is_passed[channels.source[is_busy]] = is_passed[channels.target[is_busy]] = True
    is_passed &= drained.is_dead_end
    return is_busy | is_passed[channels.source]


def with_links_still_in_use(drained: Drain, running: SubnetRouting) -> Fabric:
    """The drained fabric, with those of its drained links that the running tables still use."""
    whole = drained.whole
    if drained.fabric is whole:
        return whole
    is_idle = np.zeros(len(whole.channels.source), bool)
    is_idle[_channels_taken_out(drained)] = True
    drained_count = is_idle[whole.link_channels].sum()
    is_idle &= ~_channels_in_use(running)
    idle_links = np.flatnonzero((is_idle & is_idle[whole.channels.reverse])[whole.link_channels])
    return drained.fabric if len(idle_links) == drained_count else whole.without_links(idle_links)


def _channels_taken_out(drained: Drain) -> Array:
    """The numbers of the whole fabric's channels that the drained one lacks."""
    return FabricChange(drained.whole, drained.fabric).dead_channels


def _channels_in_use(subnet: SubnetRouting) -> Array:
    """A mask of the channels that any entry, or the multicast tree, leads into."""
    fabric = subnet.fabric
    taken = fabric.channels.at[np.arange(fabric.switch_count), subnet.ports]
    is_used = subnet.tree.copy()
    is_used[taken[taken >= 0]] = True
    return is_used
