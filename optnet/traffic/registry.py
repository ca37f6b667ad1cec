"""The traffic that can be named, and the files that traffic can be read from."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from optnet.helpers.errors import InputError, located
from optnet.network.spec_grammar import Spec
from optnet.traffic.collectives import Collective, CollectiveKind, fixed_collective
from optnet.traffic.model import Matrix, Units
from optnet.traffic.patterns import PatternKind
from optnet.traffic.schedule import Recording, Schedule

# Each is a PatternKind, a CollectiveKind or, if it has no options of its own, just a Collective,
# in a module of this package.
TRAFFIC = {
    "uniform": "patterns:UNIFORM",
    "tornado": "patterns:TORNADO",
    "transpose": "patterns:TRANSPOSE",
    "bit-reversal": "patterns:BIT_REVERSAL",
    "neighbour": "patterns:NEIGHBOUR",
    "permutation": "patterns:PERMUTATION",
    "hotspot": "patterns:HOTSPOT",
    "incast": "patterns:INCAST",
    "adv": "patterns:ADVERSARIAL",
    "all-to-all": "all_to_all:ALL_TO_ALL",
    "all-reduce": "all_reduce:ALL_REDUCE",
    "all-gather": "collectives:RING_PASS",
    "reduce-scatter": "collectives:RING_PASS",
    "broadcast": "collectives:BROADCAST",
    "reduce": "collectives:REDUCE",
    "scatter": "collectives:SCATTER",
    "gather": "collectives:GATHER",
    "barrier": "collectives:BARRIER",
    "shift": "all_to_all:SHIFT",
    "doubling": "collectives:DOUBLING",
    "ring": "collectives:RING",
    "halo": "collectives:HALO",
    "training": "training:TRAINING",
}
# Each is the TrafficReader for files whose names end so. Any other file is read as CSV.
TRAFFIC_FILES = {
    ".goal": "applications.goal_files:read_goal",
    ".et": "applications.chakra_files:read_chakra",
    ".et.gz": "applications.chakra_files:read_chakra",
    ".prof": "applications.profiles:read_profile",
    ".npy": "npy_files:read_npy_matrix",
}
NCCL_FILES = (".et", ".et.gz")  # These are read as a Recording.

TrafficKind = PatternKind | CollectiveKind
# A reader returns the traffic between ranks, and the number of ranks.
TrafficReader = Callable[[Path, Units], tuple[Matrix | Schedule | Recording, int]]


@cache
def traffic_kinds() -> dict[str, TrafficKind]:
    """Return the description of every pattern and collective, by name."""
    kinds = {}
    for name, place in TRAFFIC.items():
        found = resolve_name(f"{__package__}.{place}")
        kinds[name] = fixed_collective(name, found) if isinstance(found, Collective) else found
    return kinds


def traffic_names() -> list[str]:
    """Return the names of all patterns and collectives, as `optnet list` shows them."""
    return [f"{name}+N" if _option_after_plus(name) else name for name in TRAFFIC]


def collective_names() -> list[str]:
    return [name for name, kind in traffic_kinds().items() if isinstance(kind, CollectiveKind)]


def _option_after_plus(name: str) -> str:
    """Return the option that the short form NAME+N sets, or "" if the name has no such form."""
    kind = traffic_kinds().get(name)
    return kind.option_after_plus if isinstance(kind, PatternKind) else ""


def _in_plain_spelling(traffic: str) -> str:
    """Return a traffic's spec as the registry spells it, with NAME+N written out as an option."""
    text = traffic.lower().replace("neighbor", "neighbour").replace("_", "-")
    short = re.match(r"([\w-]+)\s*\+", text)
    if short and (option := _option_after_plus(short[1])):
        return f"{short[1]}:{option}={text[short.end() :]}"
    return text


def kind_named_by(traffic: str) -> TrafficKind | None:
    """Return the pattern or collective that a spec names, or None. Its options are not checked."""
    return traffic_kinds().get(_in_plain_spelling(traffic).partition(":")[0].strip())


def traffic_spec(traffic: str, folder: Path) -> Spec:
    """Parse the spec of a pattern or collective, for a text that names no file in `folder`."""
    if re.search(r"[./\\]", traffic.partition(":")[0]):
        raise InputError(f"{folder / traffic}: no such traffic file. Check the path.")
    with located(f"traffic '{traffic}'"):
        return Spec(_in_plain_spelling(traffic), traffic_kinds(), "traffic")


def reader_for(path: Path) -> TrafficReader | None:
    """Import and return the reader for the ending of the file's name, or None for a CSV file."""
    for ending, reader in TRAFFIC_FILES.items():
        if path.name.lower().endswith(ending):
            return resolve_name(f"{__package__}.{reader}")
    return None
