"""The jobs that run on a cluster, as Slurm prints them or as CSV."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from optnet.compiling.kernels import Array
from optnet.errors import InputError
from optnet.files.rows import MAX_TITLE_ROWS, Row, find_table, is_comment
from optnet.files.text import read_text
from optnet.network.fabric import Fabric
from optnet.network.hostlists import expand_hostlist
from optnet.network.ranks import split_into_rails
from optnet.network.traffic.node_lists import MAX_JOB_FILE_BYTES, NodeFinder

REMEDY = "Give the output of squeue -h -t R -o '%i %N', or a CSV file with the columns job,host."
_JOB_ID = re.compile(r"\d[\w\[\],%+.-]*")


def read_jobs(path: Path, fabric: Fabric, by_rail: bool = True) -> dict[str, Array]:
    """The hosts of each job of two ranks or more, in the order of its ranks.

    Where a job names nodes that have several adapters, each rail is a job of its own, if
    they go `by_rail`.
    """
    text, finder = read_text(path, MAX_JOB_FILE_BYTES), NodeFinder(fabric)
    rows = find_table(text, ("job", "host"), path)
    members: dict[str, dict[int, None]] = defaultdict(dict)
    by_node = set()
    for place, job, name in _slurm_rows(text, path) if rows is None else _csv_rows(rows):
        members[job] |= dict.fromkeys(finder.find(name, place))
        if finder.adapters_of(name):
            by_node.add(job)
    jobs: dict[str, Array] = {}
    for job, hosts in members.items():
        ranks = np.array(list(hosts))
        rails = split_into_rails(fabric, ranks) if job in by_node and by_rail else [ranks]
        jobs |= {job + f" (rail {n})" * (len(rails) > 1): rail for n, rail in enumerate(rails, 1)}
    return {job: ranks for job, ranks in jobs.items() if len(ranks) > 1}


def _csv_rows(rows: Iterable[Row]) -> Iterator[tuple[str, str, str]]:
    for row in rows:
        if not row["job"]:
            raise InputError(f"{row.place}: the job is missing. Name it in every row.")
        yield row.place, row["job"], row["host"]


def _slurm_rows(text: str, path: Path) -> Iterator[tuple[str, str, str]]:
    """Without a header, the job is the first column and its nodes are the last."""
    lines = [
        (f"{path}, line {number}", _cells(line))
        for number, line in enumerate(map(str.strip, text.split("\n")), 1)
        if line.strip("- ,;|\t") and not is_comment(line)
    ]
    job, nodes, state = 0, -1, None
    for index, (_, cells) in enumerate(lines[:MAX_TITLE_ROWS]):
        names = [cell.lower().partition("(")[0] for cell in cells]
        if "jobid" in names and "nodelist" in names:
            job, nodes = names.index("jobid"), names.index("nodelist")
            nodes = -1 if nodes == len(names) - 1 else nodes  # earlier cells may hold blanks
            state = next((names.index(name) for name in ("state", "st") if name in names), None)
            lines = lines[index + 1 :]
            break
    for place, cells in lines:
        if len(cells) <= max(1, job, nodes, state or 0) or not _JOB_ID.fullmatch(cells[job]):
            raise InputError(f"{place}: expected a job's number and its nodes. {REMEDY}")
        is_step = "." in cells[job]
        is_waiting = cells[nodes] in ("", "assigned", "None assigned") or cells[nodes][-1] == ")"
        if not (is_step or is_waiting) and (state is None or cells[state] in ("R", "RUNNING")):
            yield from ((place, cells[job], name) for name in expand_hostlist(cells[nodes], place))


def _cells(line: str) -> list[str]:
    line = re.sub(r"\s*,\s*", ",", line)  # a list of nodes stays one cell, however it is typed
    if "|" in line:
        return [cell.strip() for cell in line.removesuffix("|").split("|")]
    return [cell.strip('"') for cell in re.split(r"[\s;]+", _first_comma(line))]


def _first_comma(line: str) -> str:
    """`-o %i,%N` puts a comma between the two, and the list of nodes has commas of its own."""
    return line if re.search(r"[\s;]", line) else line.replace(",", " ", 1)
