"""The one answer to "may this routing be loaded?", and the sentences in which it is given."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple

from optnet.helpers.outputs import Output
from optnet.helpers.quantities import counted
from optnet.opensm.check.credit_loops import (
    BETWEEN_SWITCHES,
    HOSTS,
    MANAGER,
    MULTICAST,
    SWITCHES,
    LoopSearch,
    SubnetTraffic,
    add_manager,
    find_loop,
)
from optnet.routing.deadlock.dependencies import DependencyGraph
from optnet.routing.tables import USUAL_DATA_LANES

# The kinds of traffic that a verdict can cover, under the names that it stores.
_COVERED = {HOSTS: "hosts", SWITCHES: "switches", MANAGER: "manager", MULTICAST: "multicast"}
ALL_TRAFFIC = tuple(_COVERED.values())


class Safety(StrEnum):
    """The answer of a verdict."""

    SAFE = "safe"  # It cannot deadlock, whatever SLs and lanes its traffic gets.
    CONDITIONAL = "conditional"  # It cannot deadlock while the verdict's conditions hold.
    UNSAFE = "unsafe"
    WITHDRAWN = "withdrawn"  # What was checked has changed since.
    UNKNOWN = "unknown"


class SafetyCondition(StrEnum):
    """Something that must hold for a routing not to deadlock."""

    SEPARATE_LANES = "separate-lanes"
    HOSTS_ASK_FOR_SL = "hosts-ask-for-sl"
    LANES_BY_PORT = "lanes-by-port"
    ONE_WAY = "one-way"
    HOSTS_ALONE = "hosts-alone"


_SENTENCES = {
    SafetyCondition.HOSTS_ASK_FOR_SL: (
        "Host software must ask the subnet manager for its SL: with a fixed SL, as UCX has by "
        "default, it can deadlock. Where that cannot be had, route on one lane."
    ),
    SafetyCondition.LANES_BY_PORT: (
        "Its lanes change along a route, which only a plug-in can set up: the tables alone can "
        "deadlock."
    ),
    SafetyCondition.ONE_WAY: "It is safe only while no host replies on the SL of the request.",
    SafetyCondition.HOSTS_ALONE: (
        "It is safe only while hosts have its lanes to themselves, so it is not fit for a subnet."
    ),
}


class Verdict(Output):
    """Whether a routing may be loaded, on which conditions, and what that answer covers."""

    kind: Literal["verdict"] = "verdict"
    answer: Safety
    conditions: tuple[SafetyCondition, ...] = ()
    lanes: int | None = None  # that the ports need; None unless it may be loaded
    covers: tuple[str, ...] = ()  # those of ALL_TRAFFIC that were checked
    reason: str = ""  # why it may not be loaded, or why that is not known
    digest: str = ""  # of the files that it is about, if it is about an export

    @property
    def allows_loading(self) -> bool:
        return self.answer in (Safety.SAFE, Safety.CONDITIONAL)

    def as_json(self) -> dict[str, Any]:
        """The field `verdict` of a command's JSON: the values, and the sentences as `text`."""
        return self.model_dump(mode="json", exclude={"kind"}) | {"text": " ".join(self.lines())}

    def lines(self, folder: Path | None = None) -> list[str]:
        if not self.allows_loading:
            return [self.reason]
        conditions = [_SENTENCES[one] for one in self.conditions if one in _SENTENCES]
        if self.covers == ("hosts",):
            return [self._sentence_on_hosts(), *conditions]
        lines = [self._sentence_on_subnet(), *conditions]
        if self.answer is Safety.CONDITIONAL and (self.lanes or 1) > USUAL_DATA_LANES:
            lines.append(f"Most switches have only {USUAL_DATA_LANES} data lanes: see --lanes.")
        if unchecked := [kind for kind in ALL_TRAFFIC if kind not in self.covers]:
            lines.append(f"That does not cover {_listed(unchecked, 'or')}.")
        return lines

    def _sentence_on_hosts(self) -> str:
        """The answer for a design, of which only the routes between hosts are known."""
        complete = "The routes between hosts are complete, and cannot deadlock"
        if self.answer is Safety.SAFE:
            return f"{complete} on any lanes."
        return f"{complete} while they keep their {counted(self.lanes or 1, 'lane')}."

    def _sentence_on_subnet(self) -> str:
        """The answer for tables that also have routes to the switches."""
        traffic = _listed(self.covers, "and")
        if self.answer is Safety.CONDITIONAL:
            return (
                f"{self._sentence_on_lanes()} As long as QoS keeps those lanes apart, {traffic} "
                "cannot deadlock."
            )
        lanes = "one lane" if self.lanes == 1 else f"{self.lanes} lanes"
        return (
            f"It uses {lanes}, and is safe with any host software: {traffic} cannot deadlock on "
            "any SLs, until a cable or a host changes."
        )

    def _sentence_on_lanes(self) -> str:
        return f"It uses {self.lanes} lanes, and every port needs that many."


class _VerdictOnPlugin(Verdict):
    """A verdict on tables that are yet to be made, so that `lanes` is only their limit."""

    def _sentence_on_lanes(self) -> str:
        return (
            f"It may use up to {self.lanes} lanes, as far as the ports have them, and OpenSM's log "
            "says how many it does."
        )


def _listed(kinds: Sequence[str], conjunction: str) -> str:
    """Name kinds of traffic in a sentence, as in "hosts, switches and the manager"."""
    *others, last = ("the manager" if kind == "manager" else kind for kind in kinds)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


class Judgement(NamedTuple):
    """A verdict, and the search for a credit loop that it rests on."""

    verdict: Verdict
    search: LoopSearch


def judge(traffic: SubnetTraffic, one_way: bool, faults: Sequence[str] = ()) -> Judgement:
    """Decide whether this traffic can deadlock, and what has to hold so that it cannot.

    `one_way` states that no host replies on the SL of the request. `faults` are sentences on
    whatever else is known to forbid loading, such as pairs without a route.
    """
    search = find_loop(traffic, with_replies=not one_way)
    is_safe_on_any_lanes = not search.cycle and _is_safe_on_one_lane(traffic, search)
    if is_safe_on_any_lanes and BETWEEN_SWITCHES in search.checked:
        # The manager's queries take the routes of the pairs, which are safe on any SL.
        search = replace(search, checked=[*search.checked, MANAGER])
    elif not search.cycle and traffic.manager_level is not None:
        search = add_manager(traffic, search)
    if search.cycle:
        faults = [f"They have a credit loop, which closes with {search.closed_by}.", *faults]
    if faults:
        reason = f"Do not load these tables. {faults[0]}"
        return Judgement(Verdict(answer=Safety.UNSAFE, reason=reason), search)

    conditions = [] if is_safe_on_any_lanes else _conditions_of(traffic, search, one_way)
    verdict = Verdict(
        answer=Safety.SAFE if is_safe_on_any_lanes else Safety.CONDITIONAL,
        conditions=tuple(conditions),
        lanes=_lanes_needed(traffic, search.graph),
        covers=tuple(name for kind, name in _COVERED.items() if kind in search.checked),
    )
    return Judgement(verdict, search)


def verdict_on_plugin(lanes: int, one_way: bool) -> Verdict:
    """What the plug-in promises of any tables that it will load, if it may use so many lanes.

    Its engine checks the tables of each sweep, and the fabric is not known before that.
    """
    if lanes == 1:
        return Verdict(answer=Safety.SAFE, lanes=1, covers=ALL_TRAFFIC)
    conditions = [SafetyCondition.SEPARATE_LANES, SafetyCondition.HOSTS_ASK_FOR_SL]
    if one_way:
        conditions.append(SafetyCondition.ONE_WAY)
    return _VerdictOnPlugin(
        answer=Safety.CONDITIONAL, conditions=tuple(conditions), lanes=lanes, covers=ALL_TRAFFIC
    )


def _is_safe_on_one_lane(traffic: SubnetTraffic, search: LoopSearch) -> bool:
    """Whether traffic in which `search` found no loop has none with all its lanes taken as one."""
    if search.graph.used_lanes.bit_count() <= 1:
        return True
    return not find_loop(traffic.on_one_lane(), with_replies=False).cycle


def _conditions_of(
    traffic: SubnetTraffic, search: LoopSearch, one_way: bool
) -> list[SafetyCondition]:
    """The conditions of traffic that has no loop on its own lanes, but has one on a single lane."""
    conditions = [SafetyCondition.SEPARATE_LANES]
    if traffic.pairs_have_levels:
        conditions.append(SafetyCondition.HOSTS_ASK_FOR_SL)
    if SWITCHES in search.checked and _changes_lanes(search.graph):
        conditions.append(SafetyCondition.LANES_BY_PORT)
    if one_way and traffic.pairs_have_levels and find_loop(traffic, with_replies=True).cycle:
        conditions.append(SafetyCondition.ONE_WAY)
    return conditions


def _changes_lanes(graph: DependencyGraph) -> bool:
    """Whether any packet that holds one lane waits for another."""
    by_lane_held = enumerate(graph.waits.T)
    return any(((waited != 0) & (waited != 1 << lane)).any() for lane, waited in by_lane_held)


def _lanes_needed(traffic: SubnetTraffic, graph: DependencyGraph) -> int:
    """The number of lanes up to the highest that any traffic takes, the manager's included."""
    if traffic.manager_level is None:
        return graph.lane_count
    managers_lane = int(traffic.rules[0].turn_lanes[traffic.manager_level].max())
    return max(graph.lane_count, managers_lane + 1)
