"""The `optnet` command."""

import sys
from typing import Annotated

import typer

from optnet.cli import (
    allocate,
    check,
    compare,
    convert,
    export,
    listing,
    place,
    plugin,
    reconfigure,
    report,
    resume,
    route,
    run,
    simulate,
    verify,
    what_if,
)
from optnet.cli.output import BAD_INPUT, NEGATIVE_ANSWER, printing_text_only
from optnet.cli.progress import spinner
from optnet.helpers.compiling.progress import compiling_shown_by
from optnet.helpers.errors import InputError, UnsafeError
from optnet.helpers.garbage import collect_seldom

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run.run)
app.command()(resume.resume)
app.command()(report.report)
app.command()(compare.compare)
app.command()(check.check)
app.command()(route.route)
app.command()(place.place)
app.command()(allocate.allocate)
app.command()(verify.verify)
app.command()(simulate.simulate)
app.command()(reconfigure.reconfigure)
app.command("what-if")(what_if.what_if)
app.command()(export.export)
app.command()(plugin.plugin)
app.command()(convert.convert)
app.command("list")(listing.list_names)


def _print_version(wanted: bool) -> None:
    """Print optnet's version and exit, if `--version` was given."""
    if wanted:
        from importlib.metadata import version

        print("optnet", version("optnet-hpc"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Search, simulate and export routings for supercomputer networks."""


@printing_text_only()
def main() -> None:
    """Run the command line, and turn a refusal into one message and its exit status."""
    collect_seldom()
    try:
        with compiling_shown_by(spinner):
            app(prog_name="optnet")
    except UnsafeError as error:
        print(f"Nothing is written: {error}")
        sys.exit(NEGATIVE_ANSWER)
    except InputError as error:
        print(f"optnet: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except MemoryError:
        print(
            "optnet: out of memory. Free some, or give fewer --jobs. A run can be resumed.",
            file=sys.stderr,
        )
        sys.exit(BAD_INPUT)
