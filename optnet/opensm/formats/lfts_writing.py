"""Write linear forwarding tables as OpenSM's `file` engine loads them."""

from typing import IO

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import (
    end_addresses,
    list_lids,
    rows_of,
)


class PortLines:
    """Lines of equal length that differ from switch to switch only in a port, marked `...`.

    Filling those in as bytes is what lets a table of ten million entries be written in seconds.
    """

    _DIGITS = np.array([list(f"{port:03d}".encode()) for port in range(256)], np.uint8)

    def __init__(self, lines: list[str]) -> None:
        self.text = np.frombuffer(bytearray("".join(lines).encode()), np.uint8).reshape(
            len(lines), -1
        )
        self.column = lines[0].index("...")

    def filled(self, ports: Array) -> bytes:
        """Return all the lines as bytes, each with its port from `ports`."""
        self.text[:, self.column : self.column + 3] = self._DIGITS[ports]
        return self.text.tobytes()


def write_lfts(fabric: Fabric, ports: Array, file: IO[bytes], *, by_guid: bool = False) -> None:
    """Write a subnet's table `ports` in the format that OpenSM's `file` engine loads.

    That engine trusts the LID beside a GUID that it does not find. That LID may be past the end of
    its table, or another port's by now. So `by_guid` gives only the offset in the port's range, and
    puts the switches, whose LIDs may be as low as that, last.
    """
    lids = list_lids(fabric)
    shown = lids.lid - end_addresses(fabric)["lid"][lids.owner] if by_guid else lids.lid
    order = np.argsort(lids.owner if by_guid else lids.lid, kind="stable")
    entries = zip(shown[order].tolist(), lids.port_guid[order].tolist(), strict=True)
    lines = PortLines([f"0x{lid:04x} ... # portguid 0x{guid:016x}\n" for lid, guid in entries])
    rows = rows_of(fabric, lids, len(ports))[order]
    for switch, address in enumerate(fabric.switch_addresses):
        file.write(
            f"Unicast lids [0-{lids.lid[-1]}] of switch Lid {address['lid']} "
            f"guid 0x{address['node_guid']:016x} :\n".encode()
        )
        file.write(lines.filled(ports[rows, switch]))
