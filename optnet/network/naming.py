"""Find a switch or a link as a dump, or optnet itself, names it."""

import re

from optnet.helpers.errors import InputError, suggest
from optnet.network.fabric import Fabric, without_guid

_PORT = re.compile(r"(.+?)\s*(?::|/|\[|\bport\b)\s*0*(\d{1,3})\s*\]?", re.I)


def find_switch(fabric: Fabric, text: str) -> int:
    """Return the number of the switch that a user names, or raise an InputError.

    The text is its description, or its GUID as 0x... or as ibnetdiscover's S-...
    """
    name = text.strip().strip("\"'")
    names = fabric.switch_names
    guid = re.fullmatch(r"(?:0x|S-)([0-9a-f]{1,16})", name, re.I)
    guids = fabric.switch_addresses["node_guid"].tolist()
    by_exact_name = [n for n, one in enumerate(names) if one == name]
    by_guid = [n for n, one in enumerate(guids) if guid and one == int(guid[1], 16)]
    by_loose_name = [
        n
        for n, one in enumerate(names)
        if name.casefold() in (one.casefold(), without_guid(one).casefold())
    ]
    for found in (by_exact_name, by_guid, by_loose_name):
        if len(found) > 1:
            raise InputError(
                f"{len(found)} switches are named '{name}'. Give a GUID, "
                f"such as {guids[found[0]]:#018x}."
            )
        if found:
            return found[0]
    near = suggest(name, names)
    remedy = near if near.startswith("Did") else f"Give a GUID, or a name such as '{names[0]}'."
    raise InputError(f"no switch is named '{name}'. {remedy}")


def find_link(fabric: Fabric, text: str) -> int:
    """Return the row of `links` that a user names by one of its ends, or raise an InputError.

    The text is SWITCH:PORT, SWITCH[PORT] or `SWITCH port PORT`.
    """
    found = _PORT.fullmatch(text.partition(" -> ")[0].strip())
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
