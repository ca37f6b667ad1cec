"""The files of Open MPI's monitoring: what each rank sent to each, with no times."""

import re
from operator import itemgetter
from pathlib import Path

import numpy as np

from optnet.helpers.errors import InputError
from optnet.helpers.files.text import place_in, read_text
from optnet.traffic.applications.rank_files import files_of_ranks, missing_rank, no_messages_error
from optnet.traffic.model import Matrix, Units

# E is the program's own messages, and I those inside its collectives. C is what the collectives
# would send if each rank sent to each directly.
_SENT = re.compile(
    r"^([EIC])[ \t](?:[ \t]*(\d{1,9})\s+(\d{1,9})\s+(\d{1,18}) bytes\s+(\d{1,18}) msgs sent)?", re.M
)
_WORLD = re.compile(r"^D\s+MPI_COMM_WORLD\s+procs: (.*)", re.M)


def read_profile(path: Path, units: Units) -> tuple[Matrix, int]:
    """Read the profiles of all ranks, given one. Return the bytes sent and the rank count."""
    files = files_of_ranks(path)
    rows: dict[str, list[list[int]]] = {kind: [] for kind in "EIC"}
    for rank, file in enumerate(files):
        text = read_text(file)
        if "# POINT TO POINT" not in text:
            raise InputError(
                f"{file}: rank {rank} has no '# POINT TO POINT' part. Record it again, with "
                "mpirun --mca pml_monitoring_enable 2."
            )
        world = _WORLD.search(text)
        if world and (ranks := world[1].count(",") + 1) != len(files):
            if ranks > len(files):
                raise missing_rank(path, len(files))
            raise InputError(
                f"{file}: its run had {ranks} ranks, but {len(files)} files have this name. "
                "Remove those of other runs."
            )
        for line in _SENT.finditer(text):
            if not line[2] or int(line[2]) != rank:
                raise InputError(
                    f"{place_in(file, text, line.start())}: expected what rank {rank} sent, like "
                    f"'E {rank} 5 1024 bytes 2 msgs sent'. Use the file as Open MPI wrote it."
                )
            if int(line[3]) >= len(files):
                sender = f"{place_in(file, text, line.start())}: a send of rank {rank}"
                raise missing_rank(path, int(line[3]), sender)
            rows[line[1]].append(list(map(int, line.groups()[1:])))
    inside, direct = (sum(row[2] for row in rows[kind]) for kind in "IC")
    # No algorithm moves less than 2 / n of the direct bytes. So these bypassed the I lines.
    is_offloaded = inside * len(files) < direct
    counted = rows["E"] + rows["I"]
    if is_offloaded:
        counted += rows["C"]
    counted.sort(key=itemgetter(0))
    source, destination, size, messages = np.array(counted, np.int64).reshape(-1, 4).T
    if not size.any():
        raise no_messages_error(path)
    return Matrix(source, destination, size.astype(float), messages), len(files)
