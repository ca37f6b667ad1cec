"""`optnet report`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import JobsOption, JsonOption, job_count
from optnet.cli.output import print_json
from optnet.cli.progress import progress_bar


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, finished or not.")],
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write DIR/report.html, with its figures as SVG and its data as CSV in DIR/report.

    Example: optnet report results
    """
    from optnet.report.page import write_report

    with progress_bar() as show:
        path = write_report(folder, job_count(jobs), show)
    if as_json:
        print_json({"path": str(path)})
    else:
        print(path)
