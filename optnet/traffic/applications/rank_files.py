"""Traces that have a file for each rank."""

import re
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.traffic.model import MAX_RANKS, MAX_TRAFFIC_BYTES


def _name_parts(path: Path) -> tuple[str, str, str]:
    """Split a file name such as NAME.3.et.gz into the trace's name, the rank, and the ending."""
    ending = "".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix
    name, _, number = path.name.removesuffix(ending).rpartition(".")
    return name, number, ending


def name_of(path: Path) -> str:
    """Return the trace's name, which is NAME for a rank's file NAME.0.et."""
    return _name_parts(path)[0]


def files_of_ranks(path: Path) -> list[Path]:
    """Return the files of all ranks in order, given any one of them.

    NAME.0.et stands for NAME.1.et and so on too. A gap among the ranks raises an InputError.
    """
    name, number, ending = _name_parts(path)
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
    """Return the error for a rank whose file is absent. `named_by` says what refers to it."""
    name, _, ending = _name_parts(path)
    file = f"{name}.{rank}{ending}"
    subject = f"{named_by} names rank {rank}, which" if named_by else f"{path}: rank {rank}"
    return InputError(f"{subject} is missing. Put {file} beside the other ranks' files.")


def no_messages_error(path: Path) -> InputError:
    """Return the error for ranks' files in which nothing is sent."""
    return InputError(
        f"{path}: the trace holds no message. Put the files of all its ranks side by side."
    )
