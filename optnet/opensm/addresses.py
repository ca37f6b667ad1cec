"""LIDs: who owns each, and whether a fabric's can be used in tables at all."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from optnet.helpers.arrays import occurrence
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.paths import host_rows

LAST_UNICAST_LID = 0xBFFF
PERMISSIVE_LID = 0xFFFF
BLOCK_LIDS = 64  # table entries in one management packet


class Lids(NamedTuple):
    """Every LID in use, in rising order. Owners count the hosts first, then the switches."""

    lid: Array
    owner: Array
    port_guid: Array


def end_addresses(fabric: Fabric) -> Array:
    """The GUIDs, LID and LMC of every end: the hosts first, and then the switches."""
    return np.concatenate([fabric.host_addresses, fabric.switch_addresses])


def list_lids(fabric: Fabric) -> Lids:
    """List every LID of the fabric with its owner. A missing, repeated or high LID is refused."""
    addresses = end_addresses(fabric)
    names = fabric.host_names + fabric.switch_names
    if not addresses["lid"].all():
        raise InputError(
            f"{fabric.name}: '{names[addresses['lid'].argmin()]}' has no LID, so tables cannot "
            "address it. Let a subnet manager bring the fabric up (`opensm -o`), then save "
            "`ibnetdiscover` again, with its comments."
        )
    for end in np.flatnonzero(addresses["lid"] == PERMISSIVE_LID)[:1]:
        raise InputError(
            f"{fabric.name}: '{names[end]}' shows LID {PERMISSIVE_LID}, which means that no subnet "
            "manager has given it one yet. Let one bring the fabric up, then dump it again."
        )
    owner = np.repeat(np.arange(len(addresses)), 1 << addresses["lmc"])
    lid = addresses["lid"][owner] + occurrence(owner)
    order = np.argsort(lid, kind="stable")
    lid, owner = lid[order], owner[order]
    if lid[-1] > LAST_UNICAST_LID:
        raise InputError(
            f"{fabric.name}: '{names[owner[-1]]}' has LID {lid[-1]}, past the last unicast LID, "
            f"{LAST_UNICAST_LID}. Use a smaller fabric or LMC."
        )
    for index in np.flatnonzero(np.diff(lid) == 0):
        raise InputError(
            f"{fabric.name}: '{names[owner[index]]}' and '{names[owner[index + 1]]}' both have LID "
            f"{lid[index]}. Let the subnet manager finish, then save `ibnetdiscover` again."
        )
    return Lids(lid, owner, addresses["port_guid"][owner])


def lids_by_offset(fabric: Fabric, offsets: int = 1) -> Array:
    """The LID of each [offset, end], for at least so many offsets. A shorter range repeats."""
    addresses = end_addresses(fabric)
    counts = 1 << addresses["lmc"]
    return addresses["lid"] + np.arange(max(offsets, counts.max()))[:, None] % counts


def rows_of(fabric: Fabric, lids: Lids, rows: int) -> Array:
    """The row that routes each of `lids`, in a subnet's table of so many `rows`.

    If a host has more LIDs than paths, the spare LIDs repeat its paths.
    """
    of_hosts = host_rows(fabric, rows)
    is_host = lids.owner < fabric.host_count
    host = np.where(is_host, lids.owner, 0)
    paths = (lids.lid - end_addresses(fabric)["lid"][lids.owner]) % len(of_hosts)
    return np.where(is_host, of_hosts[paths, host], lids.owner)


def lids_needed(fabric: Fabric, paths: int) -> int:
    """The highest LID that the fabric needs if each host has `paths` LIDs.

    A host's range starts at a multiple of its length, and LID 0 is nobody's.
    """
    return (fabric.host_count + 1) * paths + fabric.switch_count - 1


def check_room_for(fabric: Fabric, paths: int) -> None:
    """Refuse a number of paths for which the unicast LIDs do not suffice."""
    needed = lids_needed(fabric, paths)
    if paths > 1 and needed > LAST_UNICAST_LID:
        most = max(1, (LAST_UNICAST_LID + 1 - fabric.switch_count) // (fabric.host_count + 1))
        raise InputError(
            f"{paths} paths need {needed:,} LIDs here, and a switch's table holds at most "
            f"{LAST_UNICAST_LID:,}. Ask for {1 << most.bit_length() - 1}."
        )


def with_lids_for(fabric: Fabric, paths: int) -> Fabric:
    """Return the fabric with at least `paths` LIDs for each host.

    If its hosts have too few, all ports get new LIDs. OpenSM will choose its own.
    """
    lmc = paths.bit_length() - 1
    if (fabric.host_addresses["lmc"] >= lmc).all():
        return fabric
    check_room_for(fabric, paths)
    hosts, switches = fabric.host_addresses.copy(), fabric.switch_addresses.copy()
    hosts["lid"], hosts["lmc"] = paths * np.arange(1, len(hosts) + 1), lmc
    switches["lid"], switches["lmc"] = paths * (len(hosts) + 1) + np.arange(len(switches)), 0
    return replace(fabric, host_addresses=hosts, switch_addresses=switches)


def find_port(fabric: Fabric, name: str, flag: str) -> int:
    """The end with this name, port GUID or LID. A host may be named by its first word.

    `flag` says in a refusal where the name was given.
    """
    addresses, names = end_addresses(fabric), fabric.host_names + fabric.switch_names
    found = [end for end, known in enumerate(names) if known == name]
    if not found and re.fullmatch("0[xX][0-9a-fA-F]{1,16}|[1-9][0-9]{0,4}", name):
        matches = (addresses["port_guid"] == int(name, 0)) | (addresses["lid"] == int(name, 0))
        found = np.flatnonzero(matches).tolist()
    found = found or [end for end, known in enumerate(names) if known.split()[:1] == [name]]
    if len(found) != 1:
        count = len(found) or "no"
        raise InputError(
            f"{flag}: '{name}' names {count} ports of {fabric.name}. Give the port GUID or the LID "
            "that `sminfo` prints."
        )
    return found[0]
