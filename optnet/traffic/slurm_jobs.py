"""Job lists as squeue and sacct print them: in columns, with bars, or as JSON."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from optnet.helpers.errors import InputError
from optnet.helpers.files.rows import MAX_TITLE_ROWS, is_comment

REMEDY = "Give the output of squeue --json, or a CSV file with the columns job,host."
RUNNING = {"R", "RUNNING"}
STATES = RUNNING | {
    *("BF", "BOOT_FAIL", "CA", "CANCELLED", "CD", "COMPLETED", "CF", "CONFIGURING"),
    *("CG", "COMPLETING", "DL", "DEADLINE", "F", "FAILED", "NF", "NODE_FAIL", "OOM"),
    *("OUT_OF_MEMORY", "PD", "PENDING", "PR", "PREEMPTED", "RD", "RESV_DEL_HOLD", "RF"),
    *("REQUEUE_FED", "RH", "REQUEUE_HOLD", "RQ", "REQUEUED", "RS", "RESIZING", "RV", "REVOKED"),
    *("SI", "SIGNALING", "SE", "SPECIAL_EXIT", "SO", "STAGE_OUT", "ST", "STOPPED", "S"),
    *("SUSPENDED", "TO", "TIMEOUT", "EXPEDITING", "LAUNCH_FAILED", "POWER_UP_NODE"),
    *("RECONFIG_FAIL", "UPDATE_DB"),
}
SQUEUE_STATE_WIDTH = 8  # `squeue -l` cuts a longer state without a sign
STATE_HEADINGS = ("state", "st", "status", "job_state", "jobstate")
_JOB_ID = re.compile(r"\d[\w\[\],%+.-]*")
_NO_NODES = re.compile(r"None assigned|\(.*\)\s*$")  # Brackets hold the reason why a job waits.


class ListedJob(NamedTuple):
    """A running job, with its place in the file and its nodes as one of Slurm's host lists."""

    place: str
    job: str
    nodes: str


class JsonJob(BaseModel):
    """One job in the JSON output of squeue or sacct.

    The two name the state differently, and older releases give one state in place of a list.
    """

    job_id: int
    nodes: str | None = None
    state: list[str] | str = Field(
        validation_alias=AliasChoices("job_state", AliasPath("state", "current"))
    )
    node_count: int = Field(default=0, validation_alias="allocation_nodes")
    submitted: int | None = Field(default=None, validation_alias=AliasPath("time", "submission"))
    elapsed: int = Field(default=0, validation_alias=AliasPath("time", "elapsed"))


class _SlurmAnswer(BaseModel):
    """The whole JSON output of squeue or sacct."""

    jobs: list[JsonJob]
    errors: list[object] = []


def is_json(text: str) -> bool:
    """Whether the text starts like a JSON object."""
    return text.lstrip().startswith("{")


def jobs_in_json(text: str, path: Path) -> list[JsonJob]:
    """Parse the jobs in Slurm's JSON output. Refuse it if it is damaged or reports errors."""
    try:
        answer = _SlurmAnswer.model_validate_json(text)
    except ValidationError as failure:
        error = failure.errors()[0]
        place = ", ".join([str(path), *map(str, error["loc"])])
        raise InputError(f"{place}: {error['msg']}. Save Slurm's --json output whole.") from None
    if answer.errors:
        raise InputError(f"{path}: Slurm reports errors in it, so jobs may lack. Ask Slurm again.")
    return answer.jobs


def _states_meant(cell: str) -> set[str]:
    """Return the job states that a cell may stand for. A state that was cut off may fit several.

    sacct cuts a long state with a plus, and adds who has cancelled a job.
    """
    word = cell.upper().partition(" BY")[0].removesuffix(" B+").removesuffix(" +")
    if word not in STATES and (word.endswith("+") or len(word) == SQUEUE_STATE_WIDTH):
        return {state for state in STATES if state.startswith(word.removesuffix("+"))}
    return STATES & {word}


def is_state(cell: str) -> bool:
    """Whether the cell is a job's state, and shows beyond doubt whether the job is running."""
    meant = _states_meant(cell)
    return bool(meant) and (meant <= RUNNING or meant.isdisjoint(RUNNING))


def running_jobs(text: str, path: Path, is_nodes: Callable[[str], bool]) -> Iterator[ListedJob]:
    """Yield the running jobs in the output of squeue or sacct, whether JSON or columns.

    `is_nodes` tells whether a cell can be a list of nodes, for rows whose cells have shifted.
    """
    if not is_json(text):
        yield from _running_jobs_in_columns(text, path, is_nodes)
        return
    for job in jobs_in_json(text, path):
        place = f"{path}, job {job.job_id}"
        # The first is the job's state. Flags may follow, of which each release has new ones.
        states = [job.state] if isinstance(job.state, str) else job.state or [""]
        known = list(filter(is_state, states)) or states
        if not any(is_running(state, place) for state in known):
            continue
        if job.nodes is None:
            raise InputError(f"{place}: it runs, but has no 'nodes'. {REMEDY}")
        yield ListedJob(place, str(job.job_id), job.nodes)


def _running_jobs_in_columns(
    text: str, path: Path, is_nodes: Callable[[str], bool]
) -> Iterator[ListedJob]:
    """Yield the running jobs that have nodes, from Slurm's output in columns."""
    header, rows = _job_rows(text, path)
    column = next((name for name in STATE_HEADINGS if name in header), None)
    unheaded = None if header else unheaded_states([(row.place, row.cells[1:]) for row in rows])
    for number, row in enumerate(rows):
        job = row.cell("jobid", lambda cell: bool(_JOB_ID.fullmatch(cell)))
        if not _JOB_ID.fullmatch(job) or len(row.cells) < 2:
            raise InputError(f"{row.place}: expected a job's number and its nodes. {REMEDY}")
        if "." in job:  # This is a step of a job.
            continue
        if column:
            state = row.cell(column, is_state)
        elif unheaded:
            state = unheaded[number]
        else:
            state = "RUNNING"
        if not is_running(state, row.place):
            continue
        nodes = row.cell("nodelist", is_nodes)
        if nodes not in ("", "-"):
            yield ListedJob(row.place, job, nodes)


def _job_rows(text: str, path: Path) -> tuple[list[str], list["_JobRow"]]:
    """Split Slurm's output in columns into its header, which may be empty, and its rows.

    Without a header, the job is the first column and its nodes are the last.
    """
    lines = [
        (f"{path}, line {number}", line)
        for number, line in enumerate(map(str.strip, text.split("\n")), 1)
        if line.strip("- ,;|\t") and not is_comment(line)
    ]
    header: list[str] = []
    header_line = ""
    for index, (_, line) in enumerate(lines[:MAX_TITLE_ROWS]):
        cells = _cells(re.sub(r"\(\w+\)", "", line.lower()), "|" in line, line.endswith("|"))
        if {"jobid", "nodelist"} <= set(cells):
            header = cells
            header_line = line
            lines = lines[index + 1 :]
            break
    ends_in_bar = header_line.endswith("|") or not header
    rows = []
    for place, line in lines:
        has_bars = "|" in header_line if header else bool(re.match(r"\S+\s*\|", line))
        cells = _cells(_NO_NODES.sub("-", line), has_bars, ends_in_bar)
        headings = header or ["jobid", *[""] * (len(cells) - 2), "nodelist"]
        rows.append(_JobRow(place, headings, cells))
    return header, rows


def unheaded_states(rows: list[tuple[str, list[str]]]) -> list[str] | None:
    """Return each job's state if the rows show states under no known heading, or else None.

    Each row is a place and its cells. A job's name may look like a state, so only capitals count,
    as Slurm prints them, and most rows must have one.
    """
    found = [[cell for cell in cells if cell[:4].isupper() and is_state(cell)] for _, cells in rows]
    if 2 * sum(map(bool, found)) <= len(rows):
        return None
    for (place, _), states in zip(rows, found, strict=True):
        if len({is_running(state, place) for state in states}) != 1:
            raise InputError(
                f"{place}: the job's state is in doubt. Give the list a header with STATE."
            )
    return [states[0] for states in found]


class _JobRow(NamedTuple):
    """One row of Slurm's output in columns, with the headings that apply to it."""

    place: str
    header: list[str]
    cells: list[str]

    def cell(self, column: str, fits: Callable[[str], bool]) -> str:
        """Return the row's cell in that column, even if the row has too many or too few cells.

        A name may hold the separator, and a blank cell may vanish, so the cells can shift. Then the
        one nearby cell that `fits` is taken, and any doubt raises an InputError.
        """
        index = self.header.index(column)
        extra = len(self.cells) - len(self.header)
        if index in (0, len(self.header) - 1) or not extra:
            return self.cells[max(0, index + extra) if index else 0]
        near = self.cells[max(0, index + min(0, extra)) : index + max(0, extra) + 1]
        if len(found := set(filter(fits, near))) != 1:
            raise InputError(
                f"{self.place}: {len(self.cells)} cells under a header of {len(self.header)}, so "
                f"its {column} is in doubt. {REMEDY}"
            )
        return found.pop()


def is_running(state: str, place: str) -> bool:
    """Whether a job in that state is running. A text that is no state raises an InputError."""
    if not is_state(state):
        raise InputError(f"{place}: '{state}' is no state of a job. Write one such as RUNNING.")
    return _states_meant(state) <= RUNNING


def _cells(line: str, has_bars: bool, ends_in_bar: bool) -> list[str]:
    """Split a line of Slurm's output at its bars if it has them, or else at blanks."""
    line = re.sub(r"\s*,\s*", ",", line)  # A list of nodes stays one cell, however it is typed.
    if has_bars:
        if ends_in_bar:
            line = line.removesuffix("|")
        return [cell.strip() for cell in line.split("|")]
    if not re.search(r"[\s;]", line):
        # `-o %i,%N` puts a comma after the job, and the list of nodes has commas of its own.
        line = line.replace(",", " ", 1)
    return [cell.strip('"') for cell in re.split(r"[\s;]+", line)]
