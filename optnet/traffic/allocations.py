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
    is_running,
    running_jobs,
    unheaded_states,
)

JobMember = tuple[str, str, str]  # a place, a job, and a name of one of its hosts or nodes


class RunningJobs(NamedTuple):
    """The jobs that a file lists as running, with remarks for the user on those left out."""

    hosts: dict[str, Array]  # of each job of two ranks or more, in the order of its ranks
    notes: list[str]


def read_jobs(
    path: Path, fabric: Fabric, by_rail: bool = True, nodes_may_be_off: bool = False
) -> RunningJobs:
    """Read the running jobs and their hosts from Slurm's output or a CSV file.

    With `by_rail`, a job that names nodes with several adapters is split into a job for each rail.
    A job that has no node on the fabric runs on another network, and is left out with a note. Of
    the other jobs every node must be there, unless `nodes_may_be_off`.
    """
    text = read_text(path, MAX_JOB_FILE_BYTES)
    finder = NodeFinder(fabric)
    rows = None if is_json(text) else find_table(text, ("job", "host"), path)
    if rows is None:
        named = list(_members_in_slurm_list(text, path, finder))
    else:
        named = list(_members_in_csv(list(rows)))
    here = {job for _, job, name in named if finder.lookup(name)}
    members: dict[str, dict[int, None]] = defaultdict(dict)
    by_node = set()
    for place, job, name in named:
        if nodes_may_be_off and here and not finder.lookup(name):
            continue
        if job in here or not here:
            members[job] |= dict.fromkeys(finder.find(name, place))
            if finder.adapters_of(name):
                by_node.add(job)
    jobs: dict[str, Array] = {}
    for job, hosts in members.items():
        ranks = np.array(list(hosts))
        rails = split_into_rails(fabric, ranks) if job in by_node and by_rail else [ranks]
        for number, rail in enumerate(rails, 1):
            jobs[f"{job} (rail {number})" if len(rails) > 1 else job] = rail
    elsewhere = list(dict.fromkeys(job for _, job, _ in named if job not in here))
    note = f"These jobs of {path.name} have no node on this fabric, and are left out: "
    return RunningJobs(
        {job: ranks for job, ranks in jobs.items() if len(ranks) > 1},
        [f"{note}{some_of(elsewhere)}."] if elsewhere else [],
    )


def _members_in_csv(rows: list[CsvRow]) -> Iterator[JobMember]:
    """Yield the place, the job and the host of each CSV row whose job is running."""
    for row, state in zip(rows, _states_of(rows), strict=True):
        if not row["job"] or SPREADSHEET_ERROR.fullmatch(row["job"]):
            raise InputError(f"{row.place}: the job is missing. Name it in every row.")
        if is_running(state, row.place):
            yield row.place, row["job"], row["host"]


def _states_of(rows: list[CsvRow]) -> list[str]:
    """Return the state of each CSV row's job. In a file without states, every job is running."""
    for column in STATE_HEADINGS:
        if any(column in row.cells for row in rows):
            return [row[column] for row in rows]
    others = [
        (row.place, [cell for name, cell in row.cells.items() if name not in ("job", "host")])
        for row in rows
    ]
    return unheaded_states(others) or ["RUNNING"] * len(rows)


def _members_in_slurm_list(text: str, path: Path, finder: NodeFinder) -> Iterator[JobMember]:
    """Yield the place, the job and the name for each node of each running job in Slurm's output."""

    def is_nodes(cell: str) -> bool:
        """Whether a cell may be a job's list of nodes: it is `-`, or names one of the fabric."""
        with suppress(InputError):
            return cell == "-" or any(map(finder.lookup, expand_hostlist(cell, "")))
        return False

    for place, job, nodes in running_jobs(text, path, is_nodes):
        yield from ((place, job, name) for name in expand_hostlist(nodes, place))
