"""Find a switch or a link as a dump, or optnet itself, names it."""

import re

from optnet.helpers.errors import InputError, suggest
from optnet.network.fabric import Fabric, described

_PORT = re.compile(r"(.+?)\s*(?::|/|\[|\bport\b)\s*0*(\d{1,3})\s*\]?", re.I)


def find_switch(fabric: Fabric, text: str) -> int:
    """By its description, or by its GUID as 0x... or as ibnetdiscover's S-..."""
    name, names = text.strip().strip("\"'"), fabric.switch_names
    guid = re.fullmatch(r"(?:0x|S-)([0-9a-f]{1,16})", name, re.I)
    guids = fabric.switch_addresses["node_guid"].tolist()
    for found in (
        [n for n, one in enumerate(names) if one == name],
        [n for n, one in enumerate(guids) if guid and one == int(guid[1], 16)],
        [
            n
            for n, one in enumerate(names)
            if name.casefold() in (one.casefold(), described(one).casefold())
        ],
    ):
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
    """Its row in `links`, from SWITCH:PORT, SWITCH[PORT] or `SWITCH port PORT`, at either end."""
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
