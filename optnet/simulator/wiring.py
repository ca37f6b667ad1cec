"""Lay a fabric out as the simulator's ports and buffers, once for many simulations."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.simulator.link_model import LinkModel
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import (
    BUFFER,
    CREDIT,
    GLOBAL_LINK,
    HOST_LINK,
    INTERNAL_LINK,
    LINK_TYPE,
    LOCAL_LINK,
    NONE,
    OUTPUT,
    OUTPUT_LANE,
    PACKET,
    PORT,
    QUEUED,
    Network,
)

MAX_BUFFERED_PACKETS = 2**28
LONGEST_PACKET_CYCLES = 16_384
SHORTEST_WHEEL = 256  # an idle host has to be woken once a turn


@dataclass(frozen=True, eq=False)
class PortLayout:
    """A fabric as the simulator's ports, buffers and link types, with the sizes of the arrays that
    a simulation needs."""

    lanes: int
    first_host: int
    channel_ports: Array  # [channel] -> the port that sends on it
    ports: Array
    buffers: Array
    link_types: Array
    credit_slots: int
    packet_slots: int
    wheel_length: int
    input_speedup: int
    served_width: int
    queues_by_output: bool

    def empty_network(self, random: Array, note_rows: int) -> Network:
        """Allocate the Network of a new simulation, with no packets in it and all credits at
        hand."""
        count = len(self.ports)
        is_voq = self.queues_by_output
        output_lanes = np.zeros(len(self.buffers) if is_voq else 0, OUTPUT_LANE)
        output_lanes["first"] = NONE
        return Network(
            ports=copy_records(self.ports),
            buffers=copy_records(self.buffers),
            packets=np.empty(self.packet_slots, PACKET),  # pages cost nothing until used
            streams=np.zeros((count, self.input_speedup + 1), np.int32),
            wheel=np.zeros((self.wheel_length, (count + 63) // 64), np.int64),
            due=np.empty(count, np.int32),
            requests=np.empty(count, np.int32),
            credits=np.empty(self.credit_slots, CREDIT),
            link_types=copy_records(self.link_types),
            served=np.zeros((count, self.served_width), np.int32),
            watchers=np.zeros(count, np.int64),
            random=random,
            notes=np.zeros((note_rows, count), np.uint32),
            queued=np.empty(self.packet_slots if is_voq else 0, QUEUED),
            output_lanes=output_lanes,
            outputs=np.zeros(count if is_voq else 0, OUTPUT),
        )


def copy_records(records: Array) -> Array:
    """Copy an array of records as plain bytes, which is twenty times as fast as NumPy's copy, field
    by field."""
    return np.frombuffer(bytearray(records.data), records.dtype)


@lru_cache(maxsize=8)
def wire(
    fabric: Fabric, settings: SimulationSettings, links: LinkModel, lanes: int, outer_lanes: int
) -> PortLayout:
    """Lay a fabric out as the simulator's ports and buffers. The result is cached, and shared by
    simulations.

    A twin torus's internal links have `lanes`, and all other links `outer_lanes`.
    """
    ports, channel_ports = _ports(fabric)
    first_host = len(ports) - fabric.host_count
    _set_speeds(ports, channel_ports, fabric, settings.packet_flits)
    shortest, longest = int(ports["packet_cycles"].min()), int(ports["packet_cycles"].max())
    link_types, ports["link"][channel_ports] = _link_types(fabric, links, settings.packet_flits)
    delays, capacity = link_types["delay"], link_types["capacity"]
    buffers = np.zeros((len(ports), lanes), BUFFER)
    for field in ("head", "out_port", "first_waiter"):
        buffers[field] = NONE
    # A host takes whatever arrives, so the credits of the port towards it are never spent.
    buffers["credits"] = capacity[ports["link"]][:, None]
    buffers["credits"][link_types["kind"][ports["link"]] != INTERNAL_LINK, outer_lanes:] = 0
    inputs = np.bincount(ports["link"][channel_ports], minlength=len(delays))
    inputs[HOST_LINK] = fabric.host_count
    packet_slots = int(inputs @ capacity) * lanes + fabric.host_count
    if packet_slots > MAX_BUFFERED_PACKETS:
        raise InputError(
            f"the buffers would hold more than the limit of {MAX_BUFFERED_PACKETS:,} packets. "
            "Use smaller buffers or longer packets."
        )
    speedup = settings.chosen("input_speedup")
    is_voq = settings.switch == "voq"
    # Under `voq`, all that waited for a link that fails is dropped at once.
    in_flight = capacity * lanes if is_voq else speedup * (delays // shortest + 2)
    rings = np.array([_power_of_two(n) for n in inputs * np.minimum(in_flight, capacity * lanes)])
    link_types["first"] = rings.cumsum() - rings
    link_types["mask"] = rings - 1
    horizon = int(delays.max()) + settings.router_delay + longest + 2
    return PortLayout(
        lanes=lanes,
        first_host=first_host,
        channel_ports=channel_ports,
        ports=ports,
        buffers=buffers.ravel(),
        link_types=link_types,
        credit_slots=int(rings.sum()),
        packet_slots=packet_slots,
        wheel_length=_power_of_two(max(horizon, SHORTEST_WHEEL)),
        input_speedup=speedup,
        served_width=fabric.highest_port + 1
        if settings.chosen_arbitration == "transit-first"
        else 0,
        queues_by_output=is_voq,
    )


def _ports(fabric: Fabric) -> tuple[Array, Array]:
    """Number all ports of switches and hosts. Return their PORT records, and the port that sends on
    each channel."""
    channels = fabric.channels
    highest = np.zeros(fabric.switch_count, np.int64)
    np.maximum.at(highest, channels.source, channels.port)
    np.maximum.at(highest, fabric.host_switch, fabric.host_port)
    before = highest.cumsum() - highest - 1
    first_host = int(highest.sum())
    ports = np.zeros(first_host + fabric.host_count, PORT)
    switch = np.repeat(np.arange(fabric.switch_count), highest)
    ports["switch"] = np.concatenate([switch, fabric.host_switch])
    ports["number"][:first_host] = np.arange(first_host) - before[switch]
    senders = before[channels.source] + channels.port
    to_hosts = before[fabric.host_switch] + fabric.host_port
    hosts = np.arange(first_host, len(ports))
    ports["peer"][senders] = senders[channels.reverse]
    ports["peer"][to_hosts], ports["peer"][hosts] = hosts, to_hosts
    ports["link"] = HOST_LINK
    ports["claimant"] = NONE
    return ports, senders


def _set_speeds(ports: Array, channel_ports: Array, fabric: Fabric, packet_flits: int) -> None:
    """Fill in the cycles for which a packet holds each port's link, from the link's rate."""
    rates = np.ones(len(ports))
    hosts = np.arange(len(ports) - fabric.host_count, len(ports))
    rates[channel_ports] = fabric.channel_rates / fabric.usual_host_rate
    rates[hosts] = rates[ports["peer"][hosts]] = fabric.host_rates / fabric.usual_host_rate
    cycles = np.maximum(1, np.rint(packet_flits / rates))
    if cycles.max() > LONGEST_PACKET_CYCLES:
        raise InputError(
            f"a packet would hold the slowest link for more than {LONGEST_PACKET_CYCLES:,} cycles. "
            "Use shorter packets."
        )
    ports["packet_cycles"] = cycles


def _link_types(fabric: Fabric, links: LinkModel, packet_flits: int) -> tuple[Array, Array]:
    """Group the channels by kind, delay and buffer. Return the LINK_TYPE records, of which the
    first is for hosts' links, and each channel's index among them."""
    kinds = np.where(fabric.is_global, GLOBAL_LINK, LOCAL_LINK)
    kinds[fabric.is_internal] = INTERNAL_LINK
    capacities = links.buffer_flits // packet_flits
    _, firsts, type_of_channel = np.unique(
        capacities << 32 | links.delays << 2 | kinds, return_index=True, return_inverse=True
    )
    link_types = np.zeros(1 + len(firsts), LINK_TYPE)
    link_types["kind"] = [HOST_LINK, *kinds[firsts]]
    link_types["delay"] = [1, *links.delays[firsts]]
    link_types["capacity"] = [links.injection_flits // packet_flits, *capacities[firsts]]
    return link_types, 1 + type_of_channel


def _power_of_two(least: int) -> int:
    """Return the smallest power of two that is at least `least`."""
    return 1 << max(0, int(least) - 1).bit_length()
