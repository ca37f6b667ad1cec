"""Overlapping static reconfiguration (Lysne et al.): a token parts old packets from new ones.

An input has had its token once it has come and no old packet is ahead of it. An output passes the
token on, and takes new packets, once every input that could feed it old ones has had its own.
"""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.routing.by_table import TableRouting
from optnet.simulator.state import HOST_LINK, NEVER, NONE
from optnet.workflows.reconfigure.live_network import LiveNetwork
from optnet.workflows.reconfigure.rule import NEW


def pass_tokens(live: LiveNetwork, routing: TableRouting) -> None:
    """Change over to `routing` by passing tokens, and return when the last old packet has left.

    A token takes a link's and a router's delay for each hop, and needs no room in a buffer.
    """
    network, timing = live.state.network, live.state.timing
    ports, lanes = network.ports, timing.lanes
    feeders, fed = _old_dependencies(live)
    sender = (ports["peer"].astype(int)[:, None] * lanes + np.arange(lanes)).ravel()
    is_host_link = np.repeat(ports["link"] == HOST_LINK, lanes)
    switch = np.repeat(ports["switch"], lanes)
    from_host = sender >= timing.first_host * lanes
    passed = is_host_link | np.repeat(live.rule.failed_at != NEVER, lanes)
    live.start_new_packets(routing)
    while True:
        passed[timing.first_host * lanes :] = np.repeat(
            _is_new_or_absent(live, live.state.sources.hosts["packet"]), lanes
        )
        live.change_rule(takes_new=passed.copy())
        live.wait(int(network.link_types["delay"].max()) + timing.router_delay)
        live.change_rule()  # so that each buffer's oldest packet is at its head
        waiting = ~(passed[sender] & _is_new_or_absent(live, network.buffers["head"]))
        if not waiting.any():
            return live.change_rule(takes_new=np.ones_like(passed))
        held = np.isin(switch, switch[waiting & from_host])
        held[fed[waiting[feeders]]] = True
        passed |= ~held


def _is_new_or_absent(live: LiveNetwork, packets: Array) -> Array:
    """For each of these packet numbers, whether it is NONE or a packet with the mark NEW."""
    return (packets == NONE) | (live.state.network.packets["marks"][packets] & NEW > 0)


def _old_dependencies(live: LiveNetwork) -> tuple[Array, Array]:
    """Two arrays of one length: input buffers, and the outputs that old routes feed from them."""
    wiring, graph = live.simulation.wiring, live.design.dependencies
    (held, held_lane), (wanted, lane) = (
        np.divmod(ends, graph.waits.shape[1]) for ends in graph.edges()
    )
    inputs = wiring.ports["peer"][wiring.channel_ports[held]].astype(int)
    return inputs * wiring.lanes + held_lane, wiring.channel_ports[wanted] * wiring.lanes + lane
