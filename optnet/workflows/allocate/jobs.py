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
    name: str
    submitted: float  # in seconds
    size: int  # in hosts
    duration: float


def drawn_jobs(
    hosts: int, count: int, largest: int, load: float | None, seed: int, node_size: int = 1
) -> list[Job]:
    """Sizes are log-uniform, as in the logs of real machines. Without a load all wait at once."""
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
    """By time of submission, with notes. A host stands for `per_host` of a log's processors."""
    text, jobs, idle = read_text(path, 2**26), [], 0
    found: Iterator[tuple[str, Job | None]]  # None for a job that never ran
    if is_json(text):
        found = _accounted(text, path, node_size)
    else:
        check_line_count(path, MAX_JOBS)
        is_log = path.suffix.lower() == ".swf"
        found = _logged(text, path, per_host) if is_log else _listed(text, path)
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
    note = f"Left out of {path.name}: {counted(idle, 'job')} with no running time or no hosts."
    return sorted(jobs, key=lambda job: job.submitted), [note] * bool(idle)


def _listed(text: str, path: Path) -> Iterator[tuple[str, Job]]:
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


def _accounted(text: str, path: Path, node_size: int) -> Iterator[tuple[str, Job | None]]:
    for one in jobs_in_json(text, path):
        place = f"{path}, job {one.job_id}"
        if one.submitted is None:
            raise InputError(f"{place}: it has no times. Give the output of sacct --json.")
        job = Job(str(one.job_id), one.submitted, one.node_count * node_size, one.elapsed)
        yield place, job if job.size and job.duration else None


def _logged(text: str, path: Path, per_host: int) -> Iterator[tuple[str, Job | None]]:
    """A job that never ran has no time. Where its processors are unknown, those asked for count."""
    for number, line in enumerate(text.split("\n"), 1):
        place, cells = f"{path}, line {number}", line.partition(";")[0].split()
        if cells and len(cells) < SWF_FIELDS:
            raise InputError(f"{place}: {len(cells)} fields, not {SWF_FIELDS}. Complete the line.")
        fields = 1, 3, 7 if cells[4:5] == ["-1"] else 4
        if cells and {"-1", "0"}.isdisjoint(cells[n] for n in fields[1:]):
            submitted, duration, processors = (parse_number(cells[n], place) for n in fields)
            yield place, Job(cells[0], submitted, math.ceil(processors / per_host), duration)
        elif cells:
            yield place, None
