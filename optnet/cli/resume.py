"""`optnet resume`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import JobsOption, JsonOption, PlainTcpOption, SchedulerOption
from optnet.cli.progress import progress_bar
from optnet.helpers.errors import InputError


def resume(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    evaluations: Annotated[int | None, typer.Option(min=1, help="A new total to go up to.")] = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="The same, in seconds.")] = None,
    simulated_cycles: Annotated[
        int | None, typer.Option(min=1, help="The same, in simulated cycles.")
    ] = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    plain_tcp: PlainTcpOption = False,
    as_json: JsonOption = False,
) -> None:
    """Go on with a campaign that was stopped, or extend its budget.

    Example: optnet resume results --evaluations 1000
    """
    from optnet.campaign.run import resources_for, resume_folder
    from optnet.campaign.sweep import SWEEP, stored_sweep
    from optnet.cli.summary import conclude

    budget = {"evaluations": evaluations, "seconds": seconds, "simulated_cycles": simulated_cycles}
    if (folder / SWEEP).is_file():
        from optnet.cli.sweep import run_sweep

        if any(budget.values()):
            raise InputError(
                f"{folder}: a sweep keeps its budgets. Start another, or resume one run."
            )
        run_sweep(stored_sweep(folder), folder, resources_for(jobs, scheduler, plain_tcp), as_json)
    with resources_for(jobs, scheduler, plain_tcp) as resources, progress_bar() as show:
        result = resume_folder(folder, resources, show, budget)
    conclude(result, as_json)
