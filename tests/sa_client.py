"""Talk to the subnet administrator through libibumad, as hosts would. It prints JSON.

`join MANAGER_LID GUID...` joins ports to IPoIB's broadcast group, and gives the SL of each answer.
`join-partition MANAGER_LID PKEY GUID...` does so for the broadcast group of another partition.
`levels MANAGER_LID LID...` gives the SL of the path from each LID to each.
"""

import ctypes
import json
import struct
import sys
from itertools import count

SA_CLASS, SA_VERSION, GET, SET, MAD_BYTES, RECORD = 3, 2, 1, 2, 256, 56
PATH_RECORD, MEMBER_RECORD = 0x35, 0x38
BROADCAST = bytes.fromhex("ff12401bffff000000000000ffffffff")
SUBNET_PREFIX, GSI_KEY = 0xFE80 << 48, 0x80010000

umad = ctypes.CDLL("libibumad.so.3")
umad.umad_init()
port = umad.umad_open_port(None, 0)
agent = umad.umad_register(port, SA_CLASS, SA_VERSION, 0, None)
question, manager, *numbers = sys.argv[1], *map(int, sys.argv[2:])
transactions = count(1)


def request(method, attribute, fields, record):
    mask = sum(1 << field for field in fields)
    head = struct.pack(
        ">4B4xQH30xQ", 1, SA_CLASS, SA_VERSION, method, next(transactions), attribute, mask
    )
    start, length = umad.umad_size(), ctypes.c_int(MAD_BYTES)
    packet = ctypes.create_string_buffer(bytes(start) + head + record, start + MAD_BYTES)
    umad.umad_set_addr(packet, manager, 1, 0, GSI_KEY)
    assert umad.umad_send(port, agent, packet, MAD_BYTES, 20_000, 0) == 0
    assert umad.umad_recv(port, packet, ctypes.byref(length), 20_000) >= 0
    answer = packet.raw[umad.umad_size() :]
    assert answer[3] == 0x81 and answer[4:6] == bytes(2), f"refused: {answer[:8].hex()}"
    return answer[RECORD:]


def join(guid, group=BROADCAST):
    record = group + struct.pack(">QQ16xB", SUBNET_PREFIX, guid, 1)
    return request(SET, MEMBER_RECORD, (0, 1, 16), record)[44] >> 4


def level(source, target):
    return request(GET, PATH_RECORD, (4, 5), struct.pack(">40xHH", target, source))[53] & 15


if question == "join":
    print(json.dumps([join(guid) for guid in numbers]))
elif question == "join-partition":
    key, *guids = numbers
    group = BROADCAST[:4] + struct.pack(">H", key | 0x8000) + BROADCAST[6:]
    print(json.dumps([join(guid, group) for guid in guids]))
else:
    print(json.dumps([[level(source, target) for target in numbers] for source in numbers]))
