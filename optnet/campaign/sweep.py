"""Run a campaign once for each value of some of its keys."""

import math
import re
import shlex
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from optnet.campaign.ending import ProgressCallback
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.run import check_continues, has_new_runs, run_or_resume
from optnet.campaign.run_folder.campaign import check_free
from optnet.campaign.run_folder.result import CampaignResult
from optnet.helpers.errors import InputError, MachineFault, located
from optnet.helpers.parallel.pool import Resources
from optnet.store.documents import read_json, write_json
from optnet.store.folders import OutputFolder

SWEEP = "sweep.json"
MOST_RUNS = 1000


class SweptRun(NamedTuple):
    """One run of a sweep: the values that it gave the swept keys, and its result."""

    values: dict[str, Any]  # by key
    result: CampaignResult


@contextmanager
def sweep_folder(source: CampaignSource, out: Path, files: Sequence[str]) -> Iterator[OutputFolder]:
    """Check the campaign with every value, then claim `out` for the sweep's `files`, store the
    campaign in it, and yield it."""
    inputs: set[Path] = set()
    for values in _combinations(source):
        with located(f"with {described(values)}"):
            plan = make_plan(_with_values(source, values))
        check_continues(plan, out / _folder_name(values))
        inputs |= plan.inputs.keys()
    check_free(out, () if (out / SWEEP).exists() else files)
    start = source.folder.resolve()
    stored = {"campaign": source.tables, "folder": str(start), "command": source.command}
    with OutputFolder(out, inputs=inputs).claimed(ours=(SWEEP, *files)) as folder:
        with folder.writing() as draft:
            write_json(draft / SWEEP, stored)
        yield folder


def sweep_campaign(
    source: CampaignSource, out: Path, resources: Resources, watch: ProgressCallback
) -> list[SweptRun]:
    """Run the campaign for each combination of values, each in its own folder. Runs that `out`
    holds already are resumed."""
    settings = _combinations(source)
    is_mixed = has_new_runs(out / _folder_name(values) for values in settings)
    runs = []
    for done, values in enumerate(settings):

        def show(text: str, share: float, done: int = done) -> None:
            """Report one run's progress as a share of the whole sweep."""
            watch(f"{described(settings[done])}: {text}", (done + share) / len(settings))

        plan = make_plan(_with_values(source, values))
        try:
            result = run_or_resume(plan, out / _folder_name(values), resources, show, is_mixed)
        except MachineFault as error:
            raise error.resumed_by(f"optnet resume {shlex.quote(str(out))}") from None
        if result.interrupted:
            raise KeyboardInterrupt
        runs.append(SweptRun(values, result))
    return runs


def stored_sweep(out: Path) -> CampaignSource:
    """Read the campaign of the sweep in `out`."""
    content = read_json(out / SWEEP, "campaign", "folder", "command")
    return CampaignSource(
        content["campaign"], Path(content["folder"]), str(out / SWEEP), command=content["command"]
    )


def _combinations(source: CampaignSource) -> list[dict[str, Any]]:
    """Every combination of the values in the [sweep] table, by dotted key. The last key changes
    fastest."""
    lists = dict(_flattened(source.table("sweep"), ""))
    place = source.place("sweep")
    if not lists or not all(isinstance(values, list) and values for values in lists.values()):
        raise InputError(
            f"{place}: give each key a list of values, like problem.lanes = [1, 2, 3]."
        )
    if math.prod(map(len, lists.values())) > MOST_RUNS:
        raise InputError(f"{place}: more than the limit of {MOST_RUNS:,} runs. Give fewer values.")
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def _flattened(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield each value of nested tables with its dotted key, which starts with `prefix`."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _with_values(source: CampaignSource, values: Mapping[str, Any]) -> CampaignSource:
    """Return the campaign without its [sweep] table, and with `values` put in at their dotted keys.

    `objective.name` is the first objective's name, and `objective.2.name` the second's.
    """
    tables = deepcopy({key: table for key, table in source.tables.items() if key != "sweep"})
    for key, value in values.items():
        *path, last = key.split(".")
        table: Any = tables
        while path and isinstance(table, dict):
            step = path.pop(0)
            table = table.setdefault(
                step, [{}] if step in ("objective", "constraint", "figure") else {}
            )
            if isinstance(table, list):
                number = int(path.pop(0)) if path and path[0].isdecimal() else 1
                table = table[number - 1] if 0 < number <= len(table) else None
        if not isinstance(table, dict):
            raise InputError(
                f"{source.place('sweep')}: the campaign has no table for '{key}'. Add it."
            )
        table[last] = value
    return replace(source, tables=tables)


def described(values: Mapping[str, Any]) -> str:
    """Write values as "key = value, key = value"."""
    return ", ".join(f"{key} = {value}" for key, value in values.items())


def _folder_name(values: Mapping[str, Any]) -> str:
    """The name of the folder for one run of a sweep. It follows from the run's values alone, so
    that adding values leaves earlier runs in place."""
    text = ",".join(f"{key.rpartition('.')[2]}={value}" for key, value in values.items())
    plain = re.sub(r"[^\w.,=+-]", "_", text)[:100]
    return plain if plain == text else f"{plain}-{zlib.crc32(text.encode()):08x}"
