"""`optnet report`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import JobsOption, JsonOption, job_count
from optnet.cli.output import print_json
from optnet.cli.progress import progress_bar
from optnet.helpers.garbage import collection_paused


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run, finished or not, or an analysis.")
    ],
    attach: Annotated[
        list[str] | None,
        typer.Option(help="Put these into the page too: sources, inputs or design. Repeatable."),
    ] = None,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write DIR/report.html, one page that can be mailed.

    DIR is a run folder, or the --out of a sweep, compare, allocate or what-if. A run's figures
    and their data also go into DIR/report, as SVG and CSV. The page holds what it shows; your
    Python files, your inputs and the design itself go in only with --attach.

    Example: optnet report results
    """
    attached = [word.strip().lower() for text in attach or () for word in text.split(",")]
    with collection_paused():
        from optnet.report.page import write_report

        with progress_bar() as show:
            path = write_report(folder, job_count(jobs), show, attached)
    if as_json:
        print_json({"path": str(path)})
    else:
        print(path)
