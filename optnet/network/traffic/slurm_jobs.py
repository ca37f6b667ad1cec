"""Job lists as squeue and sacct print them: in columns, with bars, or as JSON."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from optnet.errors import InputError
from optnet.files.rows import MAX_TITLE_ROWS, is_comment

REMEDY = "Give the output of squeue --json, or a CSV file with the columns job,host."
RUNNING = {"R", "RUNNING"}
STATES = RUNNING | {
    *("BF", "BOOT_FAIL", "CA", "CANCELLED", "CD", "COMPLETED", "CF", "CONFIGURING"),
    *("CG", "COMPLETING", "DL", "DEADLINE", "F", "FAILED", "NF", "NODE_FAIL", "OOM"),
    *("OUT_OF_MEMORY", "PD", "PENDING", "PR", "PREEMPTED", "RD", "RESV_DEL_HOLD", "RF"),
    *("REQUEUE_FED", "RH", "REQUEUE_HOLD", "RQ", "REQUEUED", "RS", "RESIZING", "RV", "REVOKED"),
    *("SI", "SIGNALING", "SE", "SPECIAL_EXIT", "SO", "STAGE_OUT", "ST", "STOPPED", "S"),
    *("SUSPENDED", "TO", "TIMEOUT"),
}
_JOB_ID = re.compile(r"\d[\w\[\],%+.-]*")
_NO_NODES = re.compile(r"None assigned|\(.*\)\s*$")  # or the reason why a job waits


class Listed(NamedTuple):
    place: str
    job: str
    nodes: str


class JsonJob(BaseModel):
    """squeue and sacct name the state differently, and older releases give only one."""

    job_id: int
    nodes: str | None = None
    state: list[str] | str = Field(
        validation_alias=AliasChoices("job_state", AliasPath("state", "current"))
    )
    node_count: int = Field(default=0, validation_alias="allocation_nodes")
    submitted: int | None = Field(default=None, validation_alias=AliasPath("time", "submission"))
    elapsed: int = Field(default=0, validation_alias=AliasPath("time", "elapsed"))


class _Answer(BaseModel):
    jobs: list[JsonJob]
    errors: list[object] = []


def is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def jobs_in_json(text: str, path: Path) -> list[JsonJob]:
    try:
        answer = _Answer.model_validate_json(text)
    except ValidationError as failure:
        error = failure.errors()[0]
        place = ", ".join([str(path), *map(str, error["loc"])])
        raise InputError(f"{place}: {error['msg']}. Save Slurm's --json output whole.") from None
    if answer.errors:
        raise InputError(f"{path}: Slurm reports errors in it, so jobs may lack. Ask Slurm again.")
    return answer.jobs


def is_state(cell: str) -> bool:
    """sacct cuts a long one with a plus, and says who has cancelled."""
    word = cell.upper().partition(" BY ")[0]
    is_cut = word.endswith("+") and any(one.startswith(word[:-1]) for one in STATES)
    return word in STATES or is_cut


def running_jobs(text: str, path: Path, is_nodes: Callable[[str], bool]) -> Iterator[Listed]:
    if not is_json(text):
        yield from _in_columns(text, path, is_nodes)
        return
    for job in jobs_in_json(text, path):
        if job.nodes and "RUNNING" in ([job.state] if isinstance(job.state, str) else job.state):
            yield Listed(f"{path}, job {job.job_id}", str(job.job_id), job.nodes)


def _in_columns(text: str, path: Path, is_nodes: Callable[[str], bool]) -> Iterator[Listed]:
    """Without a header, the job is the first column and its nodes are the last."""
    lines = [
        (f"{path}, line {number}", line)
        for number, line in enumerate(map(str.strip, text.split("\n")), 1)
        if line.strip("- ,;|\t") and not is_comment(line)
    ]
    header, has_bars, closes = list[str](), None, False
    for index, (_, line) in enumerate(lines[:MAX_TITLE_ROWS]):
        cells = _cells(re.sub(r"\(\w+\)", "", line.lower()), "|" in line, line.endswith("|"))
        if {"jobid", "nodelist"} <= set(cells):
            header, has_bars, closes = cells, "|" in line, line.endswith("|")
            lines = lines[index + 1 :]
            break
    for place, line in lines:
        barred = bool(re.match(r"\S+\s*\|", line)) if has_bars is None else has_bars
        cells = _cells(_NO_NODES.sub("-", line), barred, closes or not header)
        row = _Row(place, header or ["jobid", *[""] * (len(cells) - 2), "nodelist"], cells)
        job = row.cell("jobid", lambda cell: bool(_JOB_ID.fullmatch(cell)))
        if not _JOB_ID.fullmatch(job) or len(cells) < 2:
            raise InputError(f"{place}: expected a job's number and its nodes. {REMEDY}")
        is_step = "." in job
        if not is_step and row.is_running():
            nodes = row.cell("nodelist", is_nodes)
            yield from [Listed(place, job, nodes)] * (nodes not in ("", "-"))


class _Row(NamedTuple):
    place: str
    header: list[str]
    cells: list[str]

    def cell(self, column: str, fits: Callable[[str], bool]) -> str:
        """A name may hold the separator, and a blank cell may vanish, so the cells can shift."""
        index, extra = self.header.index(column), len(self.cells) - len(self.header)
        if index in (0, len(self.header) - 1) or not extra:
            return self.cells[max(0, index + extra) if index else 0]
        near = self.cells[max(0, index + min(0, extra)) : index + max(0, extra) + 1]
        if len(found := set(filter(fits, near))) != 1:
            raise InputError(
                f"{self.place}: {len(self.cells)} cells under a header of {len(self.header)}, so "
                f"its {column} is in doubt. {REMEDY}"
            )
        return found.pop()

    def is_running(self) -> bool:
        column = next((name for name in ("state", "st") if name in self.header), None)
        return column is None or runs(self.cell(column, is_state), self.place)


def runs(state: str, place: str) -> bool:
    if not is_state(state):
        raise InputError(f"{place}: '{state}' is no state of a job. Write one such as RUNNING.")
    return state.upper() in RUNNING


def _cells(line: str, has_bars: bool, closes: bool) -> list[str]:
    line = re.sub(r"\s*,\s*", ",", line)  # a list of nodes stays one cell, however it is typed
    if has_bars:
        return [cell.strip() for cell in line.removesuffix("|" * closes).split("|")]
    return [cell.strip('"') for cell in re.split(r"[\s;]+", _first_comma(line))]


def _first_comma(line: str) -> str:
    """`-o %i,%N` puts a comma between the two, and the list of nodes has commas of its own."""
    return line if re.search(r"[\s;]", line) else line.replace(",", " ", 1)
