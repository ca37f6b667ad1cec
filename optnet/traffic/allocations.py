"""The jobs that run on a cluster, each with its hosts."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.rows import SPREADSHEET_ERROR, CsvRow, find_table
from optnet.helpers.files.text import read_text
from optnet.helpers.quantities import some_of
from optnet.network.fabric import Fabric
from optnet.network.hostlists import expand_hostlist
from optnet.network.nodes import split_into_rails
from optnet.traffic.node_lists import MAX_JOB_FILE_BYTES, NodeFinder
from optnet.traffic.slurm_jobs import (
    STATE_HEADINGS,
    is_json,
    running_jobs,
    runs,
    unheaded_states,
)

Named = tuple[str, str, str]  # a place, a job, and a name of one of its hosts or nodes


class Jobs(NamedTuple):
    hosts: dict[str, Array]  # of each job of two ranks or more, in the order of its ranks
    notes: list[str]


def read_jobs(path: Path, fabric: Fabric, by_rail: bool = True) -> Jobs:
    """Where a job names nodes that have several adapters, each rail is a job of its own, if
    they go `by_rail`. A job that has no node on the fabric runs on another network."""
    text, finder = read_text(path, MAX_JOB_FILE_BYTES), NodeFinder(fabric)
    rows = None if is_json(text) else find_table(text, ("job", "host"), path)
    named = list(_of_slurm(text, path, finder) if rows is None else _of_csv(list(rows)))
    here = {job for _, job, name in named if finder.lookup(name)}
    members: dict[str, dict[int, None]] = defaultdict(dict)
    by_node = set()
    for place, job, name in named:
        if job in here or not here:
            members[job] |= dict.fromkeys(finder.find(name, place))
            by_node |= {job} if finder.adapters_of(name) else set()
    jobs: dict[str, Array] = {}
    for job, hosts in members.items():
        ranks = np.array(list(hosts))
        rails = split_into_rails(fabric, ranks) if job in by_node and by_rail else [ranks]
        jobs |= {job + f" (rail {n})" * (len(rails) > 1): rail for n, rail in enumerate(rails, 1)}
    elsewhere = list(dict.fromkeys(job for _, job, _ in named if job not in here))
    note = f"These jobs of {path.name} have no node on this fabric, and are left out: "
    return Jobs(
        {job: ranks for job, ranks in jobs.items() if len(ranks) > 1},
        [f"{note}{some_of(elsewhere)}."] * bool(elsewhere),
    )


def _of_csv(rows: list[CsvRow]) -> Iterator[Named]:
    for row, state in zip(rows, _states_of(rows), strict=True):
        if not row["job"] or SPREADSHEET_ERROR.fullmatch(row["job"]):
            raise InputError(f"{row.place}: the job is missing. Name it in every row.")
        if runs(state, row.place):
            yield row.place, row["job"], row["host"]


def _states_of(rows: list[CsvRow]) -> list[str]:
    """In a file without states, every job runs."""
    for column in STATE_HEADINGS:
        if any(column in row.cells for row in rows):
            return [row[column] for row in rows]
    others = [
        (row.place, [cell for name, cell in row.cells.items() if name not in ("job", "host")])
        for row in rows
    ]
    return unheaded_states(others) or ["RUNNING"] * len(rows)


def _of_slurm(text: str, path: Path, finder: NodeFinder) -> Iterator[Named]:
    def is_nodes(cell: str) -> bool:
        with suppress(InputError):
            return cell == "-" or any(map(finder.lookup, expand_hostlist(cell, "")))
        return False

    for place, job, nodes in running_jobs(text, path, is_nodes):
        yield from ((place, job, name) for name in expand_hostlist(nodes, place))
