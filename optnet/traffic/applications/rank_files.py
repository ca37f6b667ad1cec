"""Traces that have a file for each rank."""

import re
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.traffic.model import MAX_RANKS, MAX_TRAFFIC_BYTES


def suffix_of(path: Path) -> str:
    """Chakra's files may be compressed."""
    return ".et" if path.name.lower().endswith(".et.gz") else path.suffix.lower()


def _parts(path: Path) -> tuple[str, str, str]:
    """Its name, its rank, and its ending."""
    ending = path.name[path.name.lower().rindex(suffix_of(path)) :]
    name, _, number = path.name.removesuffix(ending).rpartition(".")
    return name, number, ending


def name_of(path: Path) -> str:
    return _parts(path)[0]


def files_of_ranks(path: Path) -> list[Path]:
    """By rank, from the name of any of them: NAME.0.et stands for NAME.1.et and so on too."""
    name, number, ending = _parts(path)
    if not (name and number.isdecimal()):
        raise InputError(
            f"{path}: its name holds no rank. Name the files NAME.0{path.suffix}, "
            f"NAME.1{path.suffix} and so on, and give the first."
        )
    pattern = re.compile(rf"{re.escape(name)}\.([0-9]+){re.escape(ending)}")
    matches = (pattern.fullmatch(one.name) for one in sorted(path.parent.iterdir()))
    files = {int(one[1]): path.with_name(one[0]) for one in matches if one}
    if len(files) > MAX_RANKS:
        raise InputError(f"{path}: more than the limit of {MAX_RANKS:,} ranks. Use a smaller job.")
    for rank in range(len(files)):
        if rank not in files:
            raise missing_rank(path, rank)
    if sum(one.stat().st_size for one in files.values()) > MAX_TRAFFIC_BYTES:
        raise InputError(
            f"{path}: the ranks' files hold more than the limit of {MAX_TRAFFIC_BYTES >> 20:,} "
            "MiB. Use a shorter trace."
        )
    return [files[rank] for rank in range(len(files))]


def missing_rank(path: Path, rank: int, named_by: str = "") -> InputError:
    name, _, ending = _parts(path)
    file = f"{name}.{rank}{ending}"
    subject = f"{named_by} names rank {rank}, which" if named_by else f"{path}: rank {rank}"
    return InputError(f"{subject} is missing. Put {file} beside the other ranks' files.")
