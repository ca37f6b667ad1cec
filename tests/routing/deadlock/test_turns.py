import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from optnet.routing.deadlock.turns import joined_turns, keep_to_turns, keep_to_turns_or_start_anew
from optnet.routing.tables import NO_ROUTE, delivering
from tests.support import fabrics


def random_case(fabric, seed):
    """A table with loops and gaps, some turns without a cycle, and the channels' entries so far."""
    rng, channels = np.random.default_rng(seed), fabric.channels
    shape = fabric.host_count, fabric.switch_count
    taken = rng.integers(channels.first[:-1], channels.first[1:], shape)
    ports = np.where(rng.random(shape) < 0.1, NO_ROUTE, channels.port[taken]).astype(np.uint8)
    wished = rng.permutation(channels.turn_count)[: rng.integers(channels.turn_count + 1)]
    permitted = joined_turns(fabric, rng.permutation(len(channels.source)), wished)
    return ports, permitted, rng.integers(3, size=len(channels.source)).astype(float)


def kept_to_turns_by_definition(fabric, table, permitted, uses):
    """Try every switch at every distance: first by its own port alone, and then by any."""
    channels, table, uses = fabric.channels, delivering(fabric, table), uses.copy()
    count = fabric.switch_count
    for ports, last in zip(table, fabric.host_switch, strict=True):
        hops = {last: 0}
        order = [count - 1 if switch == last else switch for switch in range(count - 1)]
        for may_change in (False, True):
            for distance in range(count):
                for switch in [one for one in order if one not in hops]:
                    ways = []
                    for channel in range(channels.first[switch], channels.first[switch + 1]):
                        peer = channels.target[channel]
                        turn = channels.turn_base[channel] + channels.at[peer, ports[peer]]
                        if hops.get(peer) == distance and (peer == last or permitted[turn]):
                            ways.append(channel)
                    own = [way for way in ways if channels.port[way] == ports[switch]]
                    if own or (may_change and ways):
                        best = min(own or ways, key=lambda way: uses[way])
                        ports[switch], hops[switch] = channels.port[best], distance + 1
                        uses[best] += 1
        ports[[switch for switch in order if switch not in hops]] = NO_ROUTE
    return table


@given(fabrics(), st.integers(0, 1000))
def test_routes_keep_to_turns_as_the_definition_says(fabric, seed):
    case = random_case(fabric, seed)
    assert np.array_equal(keep_to_turns(fabric, *case), kept_to_turns_by_definition(fabric, *case))


@given(fabrics(), st.integers(0, 1000))
def test_rows_with_gaps_start_anew_and_only_a_needed_one_gives_up(fabric, seed):
    ports, permitted, uses = random_case(fabric, seed)
    expected = kept_to_turns_by_definition(fabric, ports, permitted, uses)
    expected[(expected == NO_ROUTE).any(axis=1)] = NO_ROUTE
    expected = kept_to_turns_by_definition(fabric, expected, permitted, uses)
    assert np.array_equal(keep_to_turns_or_start_anew(fabric, ports, permitted, uses), expected)
    for row, has_gap in enumerate((expected == NO_ROUTE).any(axis=1)):
        found = keep_to_turns_or_start_anew(fabric, ports, permitted, uses, np.array([row]))
        assert found is None if has_gap else np.array_equal(found, expected)
