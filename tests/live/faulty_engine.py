"""An engine that spoils its answer in the way that the file `fault` names."""

import socket
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from optnet.designs.routings import route_with
from optnet.live import protocol
from optnet.routing.completion import repair_routes
from optnet.routing.subnet.fitting import fit_subnet

connection = socket.socket(fileno=0)
protocol.send(connection)
while True:
    fabric = protocol.receive(connection).sweep(Path("sweep")).fabric
    fault = Path(sys.argv[1], "fault").read_text()
    subnet = fit_subnet(route_with(fabric, "updown").tables, 1)
    if fault == "credit":
        subnet = replace(subnet, ports=repair_routes(fabric, np.zeros_like(subnet.ports))[0])
    whole = bytearray(protocol.answer(subnet, "fine"))
    sizes = np.frombuffer(whole, np.uint32, 7, len(protocol.MARK))
    switches = np.frombuffer(whole, protocol.SWITCH, sizes[0], protocol.HEADER.size)
    start = protocol.HEADER.size + switches.nbytes + 8 * int(sizes[1])
    ports = np.frombuffer(whole, np.uint8, sizes[0] * sizes[1], start).reshape(sizes[:2])
    match fault:
        case "mark":
            whole[0] = 0
        case "guid":
            switches["guid"][0] -= 1
        case "size":
            sizes[2:4] = 2**31
        case "level":
            whole[start + ports.size] = 16
        case "tree":
            switches["parent"][0] = 1
        case "loop":
            a, port_a, b, port_b = fabric.links[0]
            ports[[a, b], fabric.host_addresses["lid"][-1]] = port_a, port_b
        case "half":
            connection.sendall(protocol.LENGTH.pack(len(whole)) + whole[: len(whole) // 2])
            sys.exit()
        case "noise":
            connection.sendall(np.random.default_rng(1).bytes(5000))
        case "late":
            time.sleep(6)
    protocol.send(connection, protocol.refusal("no reason at all") if fault == "refusal" else whole)
