"""The plug-in names a link's speed as ibnetdiscover does. ibsim has none of the fast ones."""

import struct
import subprocess

import pytest

from optnet.live.compiling import HEADERS, SOURCES
from tests.opensm.running import needs_opensm

pytestmark = needs_opensm

# It reads the PortInfo of a switch's port 0, that of its port 1, and the latter's flag for FDR10.
PROGRAM = """
#include "fabric.c"

int main(void)
{
	osm_node_t *node = calloc(1, sizeof *node + sizeof(osm_physp_t));
	osm_physp_t *own = node->physp_table, port = { .p_node = node };
	osm_switch_t sw;

	node->sw = &sw;
	node->physp_tbl_size = 1;
	own->port_guid = 1;
	while (fread(&own->port_info, 64, 1, stdin) && fread(&port.port_info, 64, 1, stdin)) {
		port.ext_port_info.link_speed_active = getchar();
		write_speed(stdout, &port);
		putchar('\\n');
	}
}
"""
# The first bit and the length of each field of PortInfo, as libibmad decodes it.
FIELDS = {
    "capabilities": (160, 32),
    "width": (248, 8),
    "speed": (280, 4),
    "extended_2": (449, 2),
    "supported_2": (451, 2),
    "round_trip": (456, 24),
    "capabilities_2": (480, 16),
    "extended": (496, 4),
}
HAS_EXTENDED, HAS_MASK_2, HAS_EXTENDED_2 = 1 << 14, 1 << 15, 1 << 11
OLD = {}
NEWER = {"capabilities": HAS_EXTENDED | HAS_MASK_2}
NEWEST = NEWER | {"capabilities_2": HAS_EXTENDED_2}
QDR = {"width": 2, "speed": 4}
CASES = [
    (OLD, {"width": 1, "speed": 1}, "1xSDR"),
    (OLD, {"width": 4, "speed": 2}, "8xDDR"),
    (OLD, {"width": 8, "speed": 4}, "12xQDR"),
    (OLD, QDR | {"extended": 2}, "4xQDR"),
    (NEWER, QDR | {"fdr10": 1}, "4xFDR10"),
    (NEWER, {"width": 2, "speed": 1, "fdr10": 1}, "4xSDR"),
    (NEWER, QDR | {"extended": 1}, "4xFDR"),
    (NEWER, QDR | {"extended": 2}, "4xEDR"),
    (NEWER, {"width": 16, "extended": 4}, "2xHDR"),
    (NEWER, QDR | {"extended": 8, "extended_2": 1}, "4xNDR"),
    (NEWEST, QDR | {"extended": 8, "supported_2": 3, "round_trip": 2**24 - 1}, "4xNDR"),
    (NEWEST, QDR | {"extended": 8, "extended_2": 1}, "4xXDR"),
    (NEWEST, {"width": 16, "extended_2": 1}, "2xXDR"),
    (NEWEST, QDR | {"extended_2": 2}, ""),
    (NEWEST, {"width": 3, "speed": 4}, ""),
]


def port_info(values):
    bits = sum(
        values.get(name, 0) << 512 - first - length for name, (first, length) in FIELDS.items()
    )
    return bits.to_bytes(64)


@pytest.mark.slow
def test_each_width_and_generation_has_its_name(tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    # The linker drops the rest of fabric.c, which needs a running OpenSM.
    flags = "-ffunction-sections", "-Wl,--gc-sections", "-I", SOURCES, "-isystem", HEADERS
    subprocess.run(["cc", *flags, "main.c", "-o", "speeds"], cwd=tmp_path, check=True)
    given = b"".join(
        port_info(switch) + port_info(port) + struct.pack("B", port.get("fdr10", 0))
        for switch, port, _ in CASES
    )
    printed = subprocess.run([tmp_path / "speeds"], input=given, capture_output=True, check=True)
    assert [line.strip() for line in printed.stdout.decode().splitlines()] == [
        name for _, _, name in CASES
    ]
