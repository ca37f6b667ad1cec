"""OFAR's hop function. A packet gets one global misroute, and one local misroute in each group."""

from typing import NamedTuple

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.routing.candidates import NO_PORT, CandidateHop, Position
from optnet.routing.engines.dragonfly.intact import DragonflyTables
from optnet.routing.walking import Walks, WalkTask, walk_all
from optnet.simulator.state import (
    ESCAPING,
    GLOBAL_LINK,
    HOST_LINK,
    LOCAL_LINK,
    NONE,
    WENT_GLOBAL,
    WENT_LOCAL,
)

LOCAL_SPENT, MUST_GO_GLOBAL = 8, 16  # marks that hold until the packet leaves its group
ESCAPE, MINIMAL, FIRST_MISROUTE = range(3)  # the candidates


class OfarRule(NamedTuple):
    """OFAR's tables and parameters, as its compiled functions read them."""

    tables: DragonflyTables
    link: Array  # [switch, port] -> its kind
    local_lanes: int
    global_lanes: int
    misroutes_locally: bool
    mixed: bool  # whether a packet in transit through its source group misroutes locally first
    eager: bool  # whether a busy minimal output is enough to consider a misroute
    relative: bool  # whether the two limits are shares of the minimal output's fullness
    local_limit: int  # percent
    global_limit: int
    least_fullness: int
    injection_bubble: int  # packets of room that injection must leave
    escape_ceiling: int  # percent; at 100 injection is never held
    escape_ports: Array  # [destination, switch]; empty without an escape network
    escape_exits: Array  # [switch] -> the numbers of its ports on the escape network, then zeros
    escape_lane: int  # of an embedded network; a physical ring has all the lanes, and 0 here
    escape_bubble: int


@inlined
def hop(rule: OfarRule, at: Position, index: int) -> CandidateHop:
    """Return one of a packet's candidate hops under OFAR: ESCAPE, MINIMAL, or a misroute from
    FIRST_MISROUTE on.

    A packet's tag is its source. Lane 0 stands for any ordinary lane. Where there is no escape, as
    from a host, the minimal hop takes its place.
    """
    minimal = wide(rule.tables.minimal[at.destination, at.switch])
    port = minimal
    lane = 0
    marks = at.marks & ~ESCAPING
    if rule.link[at.switch, minimal] == HOST_LINK:
        return CandidateHop(port, lane, marks, at.tag, 1)
    kind = _permitted_misroute(rule, at, minimal)
    misroutes = 0 if kind == NONE else rule.tables.exit_count[at.switch, kind]
    if index == ESCAPE and len(rule.escape_ports) and at.came_by != NO_PORT:
        port = wide(rule.escape_ports[at.destination, at.switch])
        lane = rule.escape_lane
        marks |= ESCAPING
    elif index >= FIRST_MISROUTE or must_go_global(rule, at):
        port = wide(rule.tables.exits[at.switch, kind, max(0, index - FIRST_MISROUTE)])
        if port != minimal and kind == GLOBAL_LINK:
            marks |= WENT_GLOBAL
        elif port != minimal:
            marks |= WENT_LOCAL | LOCAL_SPENT
            if _is_leaving(rule, at):
                marks |= MUST_GO_GLOBAL
    if rule.link[at.switch, port] == GLOBAL_LINK:
        marks &= ~(LOCAL_SPENT | MUST_GO_GLOBAL)
    return CandidateHop(port, lane, marks, at.tag, FIRST_MISROUTE + misroutes)


@inlined
def must_go_global(rule: OfarRule, at: Position) -> bool:
    """Tell whether a packet has to take a global link now, because it has made a local misroute in
    its source group, and this switch has one."""
    return at.marks & MUST_GO_GLOBAL != 0 and rule.tables.exit_count[at.switch, GLOBAL_LINK] > 0


@inlined
def _is_leaving(rule: OfarRule, at: Position) -> bool:
    """Tell whether a packet is in its source group, is bound for another, and has not yet been
    misrouted globally."""
    group = rule.tables.group[at.switch]
    of_host = rule.tables.host_group
    return of_host[at.tag] == group != of_host[at.destination] and at.marks & WENT_GLOBAL == 0


@inlined
def _permitted_misroute(rule: OfarRule, at: Position, minimal: int) -> int:
    """Return the kind of link on which this packet may be misrouted here, or NONE."""
    if must_go_global(rule, at):
        return GLOBAL_LINK
    if not _is_leaving(rule, at):
        may = rule.misroutes_locally and rule.link[at.switch, minimal] == LOCAL_LINK
    elif at.came_by == NO_PORT or not rule.mixed:
        return GLOBAL_LINK
    else:
        may = rule.link[at.switch, at.came_by] == LOCAL_LINK and at.marks & ESCAPING == 0
    return LOCAL_LINK if may and at.marks & LOCAL_SPENT == 0 else NONE


@kernel
def walk(rule: OfarRule, task: WalkTask, walks: Walks) -> bool:
    """Follow all routes of OFAR's `hop`; see `walk_all`."""
    return walk_all(rule, hop, task, walks)
