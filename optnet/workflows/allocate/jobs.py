"""Streams of jobs: drawn at random, or from a file."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.errors import InputError
from optnet.helpers.files.rows import check_line_count, find_columns, find_table, parse_number
from optnet.helpers.files.text import read_text
from optnet.helpers.quantities import counted
from optnet.traffic.slurm_jobs import is_json, jobs_in_json

MAX_JOBS = 100_000
MEAN_DURATION = 3600
COLUMNS = ("job", "submitted", "hosts", "duration")
SWF_FIELDS = 18


class Job(NamedTuple):
    """A request for some hosts for some time."""

    name: str
    submitted: float  # in seconds
    size: int  # in hosts
    duration: float


def drawn_jobs(
    hosts: int, count: int, largest: int, load: float | None, seed: int, node_size: int = 1
) -> list[Job]:
    """Draw `count` jobs that ask for the share `load` of the machine. Without it all wait at once.

    Sizes are log-uniform up to `largest`, as in the logs of real machines, and in whole nodes.
    """
    if largest > hosts:
        raise InputError(f"--largest: the fabric has {hosts:,} hosts. Give no more.")
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.uniform(0, math.log(max(1, largest // node_size) + 1), count)).astype(int)
    sizes *= node_size
    durations, gaps = rng.exponential(MEAN_DURATION, count), rng.exponential(1, count)
    times = gaps.cumsum() * (sizes @ durations / (load * hosts * gaps.sum()) if load else 0)
    columns = map(str, range(1, count + 1)), times.tolist(), sizes.tolist(), durations.tolist()
    return list(map(Job, *columns))


def read_jobs(
    path: Path, hosts: int, per_host: int, node_size: int = 1
) -> tuple[list[Job], list[str]]:
    """Read a CSV file, an SWF log or sacct's JSON, and return its jobs by submission, and notes.

    A host stands for `per_host` of a log's processors.
    """
    text = read_text(path, 2**26)
    jobs = []
    idle = 0
    found: Iterator[tuple[str, Job | None]]  # None for a job that never ran
    if is_json(text):
        found = _jobs_in_sacct(text, path, node_size)
    else:
        check_line_count(path, MAX_JOBS)
        is_log = path.suffix.lower() == ".swf"
        found = _jobs_in_swf(text, path, per_host) if is_log else _jobs_in_csv(text, path)
    for place, job in found:
        if job is None:
            idle += 1
            continue
        if not (0 < job.size <= hosts and job.duration > 0):
            raise InputError(
                f"{place}: a job of {job.size:,} hosts and {job.duration:g} s. Give it 1 to "
                f"{hosts:,} hosts, and a duration above 0."
            )
        jobs.append(job)
    if not jobs:
        raise InputError(f"{path}: the file holds no job that ran. Add one.")
    notes = []
    if idle:
        notes.append(
            f"Left out of {path.name}: {counted(idle, 'job')} with no running time or no hosts."
        )
    return sorted(jobs, key=lambda job: job.submitted), notes


def _jobs_in_csv(text: str, path: Path) -> Iterator[tuple[str, Job]]:
    """Yield each job of a CSV file, after its place in the file."""
    rows = find_table(text, ("hosts", "duration"), path)
    if rows is None:
        raise InputError(
            f"{path}: no header found. Start with the line job,submitted,hosts,duration, or give "
            "the output of sacct --json, or a log in the Standard Workload Format as NAME.swf."
        )
    listed = list(rows)
    others = (cell for row in listed for name, cell in row.cells.items() if name not in COLUMNS)
    if any(cell[:1].isdigit() for cell in others):
        table = find_columns(text, ("hosts", "duration"), path)
        if table is not None and "submitted" not in table.header:  # those may be its times
            table.check_known(COLUMNS)
    for number, row in enumerate(listed, 1):
        if row["job"].lower() in ("total", "totals", "sum"):
            raise InputError(
                f"{row.place}: '{row['job']}' seems to be no job. Remove or rename it."
            )
        times = row.number("submitted", 0), row.integer("hosts"), row.number("duration")
        yield row.place, Job(row["job"] or str(number), *times)


def _jobs_in_sacct(text: str, path: Path, node_size: int) -> Iterator[tuple[str, Job | None]]:
    """Yield each job in the output of sacct --json, after its place. One that never ran is None."""
    for one in jobs_in_json(text, path):
        place = f"{path}, job {one.job_id}"
        if one.submitted is None:
            raise InputError(f"{place}: it has no times. Give the output of sacct --json.")
        job = Job(str(one.job_id), one.submitted, one.node_count * node_size, one.elapsed)
        yield place, job if job.size and job.duration else None


def _jobs_in_swf(text: str, path: Path, per_host: int) -> Iterator[tuple[str, Job | None]]:
    """Yield each job of a log in the Standard Workload Format, after its place.

    A job that never ran is None. Where its processors are unknown, those asked for count.
    """
    for number, line in enumerate(text.split("\n"), 1):
        place, cells = f"{path}, line {number}", line.partition(";")[0].split()
        if not cells:
            continue
        if len(cells) < SWF_FIELDS:
            raise InputError(f"{place}: {len(cells)} fields, not {SWF_FIELDS}. Complete the line.")
        name, submit_time, _, run_time, allocated, _, _, requested, *_ = cells
        size = requested if allocated == "-1" else allocated
        if run_time in ("-1", "0") or size in ("-1", "0"):
            yield place, None
            continue
        submitted, duration, processors = (
            parse_number(cell, place) for cell in (submit_time, run_time, size)
        )
        yield place, Job(name, submitted, math.ceil(processors / per_host), duration)
