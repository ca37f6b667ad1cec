"""The records and arrays that a running simulation consists of.

Every switch port has a number, and every host one after those. A port has an input side, with a
buffer per lane, and an output side, with the credits for the buffers at the far end.
"""

from typing import NamedTuple

from optnet.helpers.compiling.kernels import Array, record
from optnet.traffic.model import Pattern, Trace

NONE = ANY_LANE = -1
NEVER = 2**31 - 1
HOST_LINK, LOCAL_LINK, GLOBAL_LINK, INTERNAL_LINK = range(4)
LONGEST_WAIT, FIRST_COME, AGE, TRANSIT_FIRST = range(4)  # in the order of `Arbitration`
# The marks on a packet that the statistics count. The bits 8 to 64 are the routing's own.
WENT_GLOBAL, WENT_LOCAL, ESCAPING = 1, 2, 4  # it was misrouted; its last hop was an escape
DROPPED = 128  # its last hop leads nowhere


PORT = record(
    switch="u2",
    link="u2",  # its place in `Network.link_types`, which is HOST_LINK for a host's link
    peer="u4",  # the port at the far end
    packet_cycles="u2",  # for which a packet holds its link
    last_lane="u1",  # of the input's round robin
    number="u1",  # on its switch
    occupied="u4",  # a mask of the lanes whose buffers hold packets
    input_free="i4",  # the cycle from which each side can start a packet
    output_free="i4",
    claimant="i4",  # the input that leads the contest for this output
    claim_rank="u4",
)
BUFFER = record(
    head="i4",
    tail="i4",
    ready="i4",  # the cycle from which the head can leave
    out_port="i4",  # where the head goes; NONE until it is routed
    out_lane="u1",
    out_marks="u1",  # what the head's marks become if it gets there
    waiting="u1",  # whether it is in a list of waiters
    next_waiter="i4",
    credits="i4",  # output side, in packets
    first_waiter="i4",  # output side: the input buffers that wait for a credit
)
PACKET = record(
    next="i4",  # in its buffer, or in the free list
    source="u2",
    destination="u2",
    created="i4",
    arrives="i4",  # the cycle from which it can leave the switch that it is heading for
    message="i4",
    tag="u2",  # the routing's own: a table's service level, or the host that a detour heads for
    marks="u1",
    transits="u1",  # internal links crossed in nodes other than its first and last
    hops="u2",
)
# Under `voq` a packet leaves its input's list as soon as it is routed, and joins a queue of the
# output. Each lane of an output has a queue for each input that has packets for it.
QUEUED = record(
    port="i4",  # whose buffer it takes up
    next_queue="i4",  # of the first packet of a queue, as is the tail
    tail="i4",
    lane="u1",
    marks="u1",  # after the hop
    has_credit="u1",
)
OUTPUT_LANE = record(first="i4", last="i4", without_credit="i4")  # queues, in turn; and packets
OUTPUT = record(occupied="u4", last_lane="u1", is_due="u1")
HOST = record(
    next_creation="i8",
    gap_scale="f8",  # 1 / log(1 - chance of a packet in a cycle)
    paced_gap="f8",  # the mean cycles between packets, if it is held to its rate; else 0
    due="f8",  # when its next packet would be created, if all gaps were the mean one
    packet="i4",  # the head of the source queue, once it has been made
    entry_lane="i4",
    first_message="i4",  # of the list in which each busy connection's oldest message takes turns
    last_message="i4",
    inner_output_free="i8",  # of its link inside its node
    inner_input_free="i8",
)
MESSAGE = record(
    blockers="i4",  # or NONE, once it is on its connection
    unsent="i4",
    undelivered="i4",
    next="i4",  # in its host's list
    behind="i4",  # the next to be sent on its connection
    released="i4",  # when its handshake ends. Before that begins, the latest end of its blockers.
)
CREDIT = record(arrives="i4", buffer="u4")
# What links of one kind, delay and buffer share. Their credits arrive in the order in which they
# left, so those in flight lie in one ring of `Network.credits`. The last four fields describe it.
LINK_TYPE = record(
    kind="i8",  # such as HOST_LINK
    delay="i8",
    capacity="i8",  # packets per lane
    first="i8",
    mask="i8",
    read="i8",
    written="i8",
)
BATCH = record(
    packets="i8",
    latency="i8",
    hops="i8",
    most_hops="i8",
    transits="i8",
    misrouted="i8",
    globally_misrouted="i8",
    escapes="i8",
)
COUNTERS = record(
    now="i8",
    free_packet="i8",
    packets_ever_live="i8",
    created="i8",
    delivered="i8",
    dropped="i8",
    last_delivery="i8",
    batch="i8",  # which batch this cycle's deliveries count in, or NONE
    timers="i8",  # the messages in the heap
    queued_messages="i8",  # that take turns at their hosts
    finished_messages="i8",
)


class Hop(NamedTuple):
    """What a routing asks for on behalf of the packet at the head of a buffer."""

    port: int
    lane: int
    marks: int  # the packet's marks after the hop
    room: int  # the packets that the next buffer must have room for
    # Under `voq`: whether it may wait in that output's queue. If not, it joins that only once a
    # credit is set aside for it, and until then is asked again.
    may_queue: bool


class Timing(NamedTuple):
    """The numbers that stay fixed during a simulation: lanes, delays, the switch's rules and the
    run's length."""

    lanes: int
    own_lanes: int  # that the routing tells apart; each is a block of the port's
    packet_flits: int
    router_delay: int
    credit_lag: int  # from the start of a packet until its room is free
    input_speedup: int
    arbitration: int
    allocator_rounds: int
    first_host: int  # the port number of host 0
    warmup: int
    cycles: int


class Network(NamedTuple):
    """The arrays that hold the state of all ports, buffers, packets and credits."""

    ports: Array
    buffers: Array  # [port x lanes + lane]
    packets: Array
    # [port, crossbar input] -> the cycle from which it is free; and last, the one to use next
    streams: Array
    wheel: Array  # [cycle modulo its length, word] -> a bit for each port to wake
    due: Array  # scratch: this cycle's ports
    requests: Array  # scratch: the lane that each of them bids with
    credits: Array  # in flight
    link_types: Array  # kept out of the ports, so that two of those fit a cache line
    served: Array  # [output, number of an input] -> the cycle of its last grant, if that counts
    watchers: Array  # [output] -> a bit for each input that wants to hear of its next credit
    random: Array  # one stream, for the routing's choices
    notes: Array  # [row, port]: numbers for the routing to keep
    queued: Array  # [packet]; this and the next two are empty unless the switch is `voq`
    output_lanes: Array  # [buffer]
    outputs: Array  # [port]


class Sources(NamedTuple):
    """The arrays that hold the state of the hosts, and the traffic that they send."""

    hosts: Array
    random: Array  # a stream for each host, so that every design meets the same packets
    pattern: Pattern
    trace: Trace  # none under open traffic. A message inside a node has minus its cycles as flits.
    messages: Array
    newest: Array  # [connection] -> the last of its messages that are yet to be sent, or NONE
    timers: Array  # a heap of cycle << 32 | message
    processors: Array  # the cycle from which each is free
    job_ends: Array


class Statistics(NamedTuple):
    """The counts of delivered packets, from which a Point draws its figures."""

    batches: Array
    histogram: Array
    by_source: Array  # [host] -> its packets that were delivered
    by_lane: Array  # [buffer] -> the packets sent to it while measuring, and their waiting


class SimulationState(NamedTuple):
    """Everything that the compiled loop reads and changes, except for the routing's own data."""

    timing: Timing
    counters: Array  # one record
    network: Network
    sources: Sources
    statistics: Statistics
