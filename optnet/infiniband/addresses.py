"""LIDs: who owns each, and whether a fabric's can be used in tables at all."""

from typing import NamedTuple

import numpy as np

from optnet.compiled import Array
from optnet.errors import InputError
from optnet.network.cabling import occurrence
from optnet.network.fabric import Fabric

LAST_UNICAST_LID = 0xBFFF
BLOCK_LIDS = 64  # table entries in one management packet


class Lids(NamedTuple):
    """Every LID in use, in rising order. Owners count the hosts first, then the switches."""

    lid: Array
    owner: Array
    port_guid: Array


def list_lids(fabric: Fabric) -> Lids:
    addresses = np.concatenate([fabric.host_addresses, fabric.switch_addresses])
    names = fabric.host_names + fabric.switch_names
    if not addresses["lid"].all():
        raise InputError(
            f"{fabric.name}: '{names[addresses['lid'].argmin()]}' has no LID, so tables cannot "
            "address it. Let a subnet manager bring the fabric up (`opensm -o`), then save "
            "`ibnetdiscover` again, with its comments."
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
