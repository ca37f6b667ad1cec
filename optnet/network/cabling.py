"""Turn a graph into a Fabric, by handing out ports, names and addresses."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.arrays import occurrence
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import ADDRESS, Fabric, check_size
from optnet.network.layouts import Layout

# ibsim counts its GUIDs up from these.
FIRST_HOST_GUID = 0x100000
FIRST_SWITCH_GUID = 0x200000


def cable(
    name: str,
    host_counts: ArrayLike,
    edges: ArrayLike,
    layout: Layout | None = None,
    switch_names: Sequence[str] = (),
    host_names: Sequence[str] = (),
) -> Fabric:
    """Build a Fabric from the number of hosts on each switch and the pairs of linked switches.

    Hosts take the first ports of each switch, and links follow in the order of `edges`. Addresses,
    and any names that are not given, are made up.
    """
    counts = np.asarray(host_counts, np.int64)
    ends = np.asarray(edges, np.int32).reshape(-1)
    ports = counts + np.bincount(ends, minlength=len(counts))
    check_size(len(counts), int(counts.sum()), int(ports.max()))
    host_switch = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    host_port = (1 + occurrence(host_switch)).astype(np.int32)
    link_ports = 1 + counts[ends] + occurrence(ends)
    switch_addresses, host_addresses = invent_addresses(len(counts), len(host_switch))
    if not switch_names:
        switch_names = [f"S{switch}" for switch in range(len(counts))]
    if not host_names:
        host_names = [f"H{s}_{port - 1}" for s, port in zip(host_switch, host_port, strict=True)]
    return Fabric(
        name=name,
        switch_names=tuple(switch_names),
        host_names=tuple(host_names),
        links=np.column_stack([ends, link_ports]).reshape(-1, 4).astype(np.int32),
        host_switch=host_switch,
        host_port=host_port,
        computes=np.ones(len(host_switch), bool),
        switch_addresses=switch_addresses,
        host_addresses=host_addresses,
        layout=layout,
    )


def invent_addresses(switch_count: int, host_count: int) -> tuple[Array, Array]:
    """Return made-up GUIDs and LIDs for the switches and for the hosts.

    With them a fabric that exists only on paper can be exported too.
    """
    switches, hosts = np.zeros(switch_count, ADDRESS), np.zeros(host_count, ADDRESS)
    switches["node_guid"] = switches["port_guid"] = FIRST_SWITCH_GUID + np.arange(switch_count)
    switches["lid"] = 1 + host_count + np.arange(switch_count)
    hosts["node_guid"] = FIRST_HOST_GUID + 2 * np.arange(host_count)
    hosts["port_guid"] = hosts["node_guid"] + 1
    hosts["port"] = 1
    hosts["lid"] = 1 + np.arange(host_count)
    return switches, hosts
