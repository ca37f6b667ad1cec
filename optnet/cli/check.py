"""`optnet check`"""

import sys
import tomllib
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from optnet.cli.options import JobsOption, JsonOption, job_count
from optnet.cli.output import NEGATIVE_ANSWER, print_json
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import number


def check(
    objective: Annotated[
        str, typer.Argument(metavar="FILE.py:NAME", help="Or any objective's or routing's name.")
    ],
    fabric: Annotated[
        str | None, typer.Option(help="For a routing.  [default: the campaign's, or mesh:4x4]")
    ] = None,
    campaign: Annotated[
        Path | None,
        typer.Option(help="Use its designs, params and simulation.  [default: a small fabric]"),
    ] = None,
    param: Annotated[list[str] | None, typer.Option(help="KEY=VALUE, for the function.")] = None,
    max_seconds: Annotated[
        float | None,
        typer.Option(
            min=0.001,
            max=10**6,
            help="For a call, or all of a routing's.  [default: the campaign's timeout, or 1; 60]",
        ),
    ] = None,
    proxy: Annotated[
        bool, typer.Option("--proxy", help="Also correlate it with simulated throughput.")
    ] = False,
    measures: Annotated[
        str | None,
        typer.Option(
            help="Hold it to the known answers of throughput, latency or completion-time."
        ),
    ] = None,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test an objective or a routing of your own.

    An objective must be finite, fast, harmless, repeatable, not constant and not noise. One that
    measures throughput, latency or completion time must give the known answers. A routing must
    name ports that exist, reach every host, and have no cycle in its escape hops.

    Example: optnet check mine.py:cost --proxy
    """
    from optnet.evaluators.contract import KNOWN_ANSWERS_TEST, TESTS
    from optnet.workflows import check_routing as routings
    from optnet.workflows.check import check_objective

    params = dict(map(_key_and_value, param or []))
    with redirect_stdout(sys.stderr):  # the function may print
        if fabric or routings.is_routing(objective):
            if params or proxy or measures:
                raise InputError(
                    "--param, --proxy and --measures are for objectives. Leave them out."
                )
            network, tests = routings.fabric_to_check_on(fabric, campaign), routings.ROUTING_TESTS
            print(f"Checking the routing on {network}. For another, give --fabric.")
            report = routings.check_routing(objective, network, max_seconds)
        else:
            report = check_objective(
                objective, campaign, params, max_seconds, proxy, job_count(jobs), measures
            )
            tests = (*TESTS, KNOWN_ANSWERS_TEST) if report.has_known_answers else TESTS
    states = dict.fromkeys(tests, "not tried") | dict.fromkeys(report.passed, "ok")
    states |= dict.fromkeys(report.problems, "failed")
    if as_json:
        problems = [f"{test}: {problem}" for test, problem in report.problems.items()]
        print_json(
            {"passed": not problems, "problems": problems, "tests": states, **report.figures}
        )
    else:
        for test, state in states.items():
            detail = f": {report.problems[test]}" if state == "failed" else ""
            print(f"{test:16} {state}{detail}")
        for name, figure in report.figures.items():
            print(f"{name.replace('_', ' '):16} {number(figure)}")
        if "noise" in report.figures:
            print("Noise is its standard deviation over seeds, and spread is that over designs.")
        if "rank_correlation" in report.figures:
            print("A correlation of 1 ranks designs as throughput does, and 0 says nothing of it.")
    raise typer.Exit(NEGATIVE_ANSWER if report.problems else 0)


def _key_and_value(text: str) -> tuple[str, Any]:
    """Split a `--param` into key and value. The value is read as TOML, or else as text."""
    key, equals, value = map(str.strip, text.partition("="))
    if not equals:
        raise InputError(f"--param: cannot read '{text}'. Write it like weight=2.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value
