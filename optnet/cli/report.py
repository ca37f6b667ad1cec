"""`optnet report`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import JobsOption, JsonOption, job_count
from optnet.cli.output import print_json
from optnet.cli.progress import progress_bar


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run, finished or not, or a study.")
    ],
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write DIR/report.html, one page that can be mailed.

    DIR is a run folder, or the --out of a sweep, compare, allocate or what-if. A run's figures
    and their data also go into DIR/report, as SVG and CSV.

    Example: optnet report results
    """
    from optnet.report.page import write_report

    with progress_bar() as show:
        path = write_report(folder, job_count(jobs), show)
    if as_json:
        print_json({"path": str(path)})
    else:
        print(path)
