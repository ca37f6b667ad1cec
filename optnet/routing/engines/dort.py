"""Dimension-order routing for twin tori (Andújar et al., 2017), in any port configuration."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.layouts import TwinTorus
from optnet.routing.by_table import TableRouting
from optnet.routing.tables import one_lane
from optnet.simulator.state import ANY_LANE


def dort(fabric: Fabric) -> TableRouting:
    """Route a twin torus in dimension order: the lowest dimension first, the shorter way round, and
    ties the plus way.

    A packet crosses a node's internal link when its next port, or its host, is on the other card.
    In a ring it takes lane 1 while the dateline is still ahead.
    """
    layout = fabric.layout
    if not isinstance(layout, TwinTorus):
        raise InputError("dort needs an ndt: spec. Use lash or updown for this fabric.")
    radices = np.array(layout.radices)
    nodes = np.arange(layout.node_count)
    if len(fabric.links) < len(nodes) * (len(radices) + 1):
        raise InputError("dort cannot go round failed links. Use lash or updown.")
    hosts = fabric.host_count // fabric.switch_count
    row = nodes % len(layout.cards)
    cards = layout.cards[row]
    card_ports = layout.card_ports(hosts)[row]
    stages = np.array([_stage_lanes(one, layout.radices) for one in layout.cards])[row]
    coordinates = layout.grid.coordinates()
    own_card = np.arange(2)
    ports = np.empty((fabric.host_count, fabric.switch_count), np.uint8)
    lanes = np.empty_like(ports)
    for host, last_switch in enumerate(fabric.host_switch):
        last_node, last_card = divmod(last_switch, 2)
        ahead = coordinates[last_node] - coordinates
        axis = (ahead != 0).argmax(axis=1)
        ahead = ahead[nodes, axis]
        radix = radices[axis]
        minus = 2 * (ahead % radix) > radix
        dateline = (minus == (ahead > 0)) & (radix > 3)
        card, port = cards[nodes, 2 * axis + minus], card_ports[nodes, 2 * axis + minus]
        is_split = cards[nodes, 2 * axis] != cards[nodes, 2 * axis + 1]
        inner_lane = stages[nodes, card, axis] + (dateline & is_split)
        card[last_node] = last_card
        port[last_node] = fabric.host_port[host]
        dateline[last_node] = False
        inner_lane[last_node] = stages[last_node, last_card, -1]
        on_card = card[:, None] == own_card
        ports[host] = np.where(on_card, port[:, None], hosts + 1).ravel()
        lanes[host] = np.where(on_card, dateline[:, None], inner_lane[:, None]).ravel()
    rule = one_lane(fabric)._replace(entry_lanes=np.array([ANY_LANE], np.int8), hop_lanes=lanes)
    return TableRouting(fabric, ports, rule, outer_lanes=2 if radices.max() > 3 else 1)


def _stage_lanes(cards: Array, radices: tuple[int, ...]) -> Array:
    """Return the lane of a node's internal link for each [card, dimension]: for packets that cross
    towards that card to go on in that dimension. The last column is for delivery.

    Dependencies must never lead back to an earlier dimension. So a lane can serve a run of
    dimensions only while no packet can come out of them on the other card. A dimension whose two
    ports are split runs through the link, which then needs the dateline's two lanes as well.
    """
    lanes = np.zeros((2, len(radices) + 1), int)
    for card in range(2):
        used = 0
        is_open = False
        for axis, ports_here in enumerate([*(cards.reshape(-1, 2) == card).sum(axis=1), 2]):
            shares = is_open and ports_here == 2
            lanes[card, axis] = used - 1 if shares else used
            if ports_here and not shares:
                used += 2 if ports_here == 1 and radices[axis] > 3 else 1
            is_open = ports_here == 2
    return lanes
