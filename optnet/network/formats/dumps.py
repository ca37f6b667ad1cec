"""What the readers of InfiniBand's dumps have in common."""

import re
from collections.abc import Callable
from dataclasses import replace

from optnet.helpers.errors import InputError
from optnet.helpers.files.text import place_in
from optnet.network.assembly import ListedNode, assemble
from optnet.network.fabric import Fabric
from optnet.network.formats.description import FabricFile

_GUID_LIKE = re.compile(r"(?:0x|\"[SHR]-|GUID:)([0-9a-fA-F]*+[xX*?#]{2}[0-9a-fA-FxX*?#]*)(?!\w)")
_NOTE_ON_LMC = (
    "All host LIDs are even, as with an LMC above 0, which this kind of file does not show; "
    "it is taken as 0. A dump by ibnetdiscover, without -p, holds the LMC."
)


def dump_reader(
    list_nodes: Callable[[FabricFile], dict[str, ListedNode]], *, holds_lmc: bool
) -> Callable[[FabricFile], Fabric]:
    """Return the reader of a kind of dump, given the function that lists its switches and adapters.

    The reader refuses masked GUIDs. Unless this kind of dump `holds_lmc`, it also adds a note if
    the LIDs suggest an LMC above 0.
    """

    def read(file: FabricFile) -> Fabric:
        """Build the fabric of a dump, after checking that its GUIDs are not masked."""
        _check_not_masked(file)
        nodes = list_nodes(file)
        if file.ignores_speeds:
            _forget_speeds(nodes)
        fabric = assemble(str(file.path), nodes)
        lids = fabric.host_addresses["lid"]
        are_all_even = len(lids) > 3 and lids.all() and not (lids % 2).any()
        if are_all_even and not holds_lmc:
            return replace(fabric, notes=(*fabric.notes, _NOTE_ON_LMC))
        return fabric

    return read


def _forget_speeds(nodes: dict[str, ListedNode]) -> None:
    """Blank the speeds of all cables, so that one which is unknown is not refused."""
    for node in nodes.values():
        node.cables = {port: cable._replace(speed="") for port, cable in node.cables.items()}


def _check_not_masked(file: FabricFile) -> None:
    """Raise an InputError if digits of a GUID were blanked out, as in 0x0002c9xxxxxxxxxx."""
    for found in _GUID_LIKE.finditer(file.text):
        if len(found[1]) >= 8:
            raise InputError(
                f"{place_in(file.path, file.text, found.start())}: the GUID '{found[0]}' is "
                "masked, so nodes cannot be told apart or addressed. Give the dump as it was made."
            )
