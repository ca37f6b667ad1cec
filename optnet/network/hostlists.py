"""The names of nodes, and Slurm's lists of them."""

import math
import re
from collections.abc import Iterator
from itertools import product

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import MAX_HOSTS, Fabric
from optnet.network.nodes import nodes_of

_RANGES = re.compile(r"\[([^\[\]]*)\]")
_NODE_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


def node_names(fabric: Fabric, hosts: Array) -> list[str]:
    """Return the name of the node that each of these hosts belongs to.

    The names go into other programs' files, so one that is not plain raises an InputError.
    """
    known = nodes_of(fabric)
    nodes = [known.names[node] for node in known.of_host[hosts]]
    for host, node in zip(hosts.tolist(), nodes, strict=True):
        if not _NODE_NAME.fullmatch(node):
            raise InputError(
                f"'{fabric.host_names[host]}' does not start with the name of a node. Set the "
                "adapters' descriptions, and dump the fabric again."
            )
    return nodes


def expand_hostlist(text: str, place: str) -> Iterator[str]:
    """Yield the names in a list of Slurm's, such as `node[01-03,07],gpu[1-2]x[1-2]`.

    Blanks separate names as commas do.
    """
    if text.endswith("+") or re.search(r"[\[\]]", _RANGES.sub("", text)):
        raise InputError(
            f"{place}: the list of nodes '{text:.60}' is cut off. Print it whole, with "
            "squeue -o '%i %N' or sacct -P."
        )
    for pattern in filter(None, re.split(r"[,\s](?![^\[]*\])", text)):
        parts = _RANGES.split(pattern)
        choices = [_expand_ranges(part, place) if n % 2 else [part] for n, part in enumerate(parts)]
        if math.prod(map(len, choices)) > MAX_HOSTS:
            raise InputError(f"{place}: more than the limit of {MAX_HOSTS:,} names. List fewer.")
        yield from map("".join, product(*choices))


def _expand_ranges(ranges: str, place: str) -> list[str]:
    """Return the numbers in a text such as `01-03,07`, with their leading zeros."""
    found: list[str] = []
    for span in re.split(r"[,\s]+", ranges.strip()):
        ends = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", span)
        numbers = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
        if not ends or not 0 < len(numbers) <= MAX_HOSTS - len(found):
            raise InputError(f"{place}: cannot use the range '{span}'. Write it like 001-016.")
        found += (str(number).zfill(len(ends[1])) for number in numbers)
    return found
