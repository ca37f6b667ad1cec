"""Find a switch or a link as a dump, or optnet itself, names it."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric, without_guid
from optnet.network.nodes import nodes_of

SWITCH_AND_PORT = re.compile(r"(.+?)\s*(?::|/|\[|\bport\b)\s*0*(\d{1,3})\s*\]?", re.I)
_HEX_GUID = re.compile(
    r"(?:0x|[SH]-)([0-9a-f]{1,16})|([0-9a-f]{16})|((?:[0-9a-f]{4}:){3}[0-9a-f]{4})", re.I
)


def guid_in(text: str) -> int | None:
    """Return the GUID that the text is, or None.

    It may be written as 0x..., as ibnetdiscover's S-..., or as 16 digits with or without colons.
    """
    found = _HEX_GUID.fullmatch(text)
    return int((found[1] or found[2] or found[3]).replace(":", ""), 16) if found else None


def switches_named(fabric: Fabric, text: str) -> list[int]:
    """Return the switches that a text may mean: a description, a node GUID or a port GUID."""
    return _named(fabric.switch_names, fabric.switch_addresses, text)


def hosts_named(fabric: Fabric, text: str) -> list[int]:
    """Return the hosts that a text may mean: a description, a GUID, or their node's name."""
    if hosts := _named(fabric.host_names, fabric.host_addresses, text):
        return hosts
    nodes, wanted = nodes_of(fabric), text.strip().casefold()
    return [
        host
        for name, adapters in zip(nodes.names, nodes.adapters, strict=True)
        if name and name.casefold() == wanted
        for host in adapters
    ]


def _named(names: Sequence[str], addresses: Array, text: str) -> list[int]:
    """Return the places of the exact name, or else of the GUID, or else of a like name."""
    name = text.strip().strip("\"'")
    if exact := [n for n, one in enumerate(names) if name in (one, one.strip("\"'"))]:
        return exact
    if guid := guid_in(name):
        for kind in ("node_guid", "port_guid"):
            if by_guid := [n for n, one in enumerate(addresses[kind].tolist()) if one == guid]:
                return by_guid
    return [
        n
        for n, one in enumerate(names)
        if name.casefold() in (one.casefold(), without_guid(one).casefold())
    ]


def find_switch(fabric: Fabric, text: str) -> int:
    """Return the number of the switch that a user names, or raise an InputError."""
    name = text.strip().strip("\"'")
    found = switches_named(fabric, text)
    if len(found) > 1:
        guid = fabric.switch_addresses["node_guid"][found[0]]
        raise InputError(
            f"{len(found)} switches are named '{name}'. Give a GUID, such as {guid:#018x}."
        )
    if not found:
        raise InputError(no_such_switch(fabric, name))
    return found[0]


def no_such_switch(fabric: Fabric, name: str) -> str:
    """Say that the fabric has no switch of this name or GUID, and offer the nearest name."""
    names = fabric.switch_names
    by_lower_case = {one.lower(): one for one in names}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    remedy = f"Give a GUID, or a name such as '{names[0]}'."
    if nearest:
        remedy = f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"no switch is named '{name}'. {remedy}"


def find_link(fabric: Fabric, text: str) -> int:
    """Return the row of `links` that a user names by one of its ends, or raise an InputError.

    The text is SWITCH:PORT, SWITCH[PORT] or `SWITCH port PORT`.
    """
    found = SWITCH_AND_PORT.fullmatch(text.partition(" -> ")[0].strip())
    if not found:
        raise InputError(f"cannot read '{text}'. Write a link like {fabric.switch_names[0]}:3.")
    switch, port = find_switch(fabric, found[1]), int(found[2])
    for row, (a, port_a, b, port_b) in enumerate(fabric.links.tolist()):
        if (switch, port) in ((a, port_a), (b, port_b)):
            return row
    ports = fabric.channels.port[fabric.channels.source == switch].tolist()
    raise InputError(
        f"port {port} of {fabric.switch_names[switch]} leads to no switch. Those that do: "
        f"{', '.join(map(str, ports)) or 'none'}."
    )
