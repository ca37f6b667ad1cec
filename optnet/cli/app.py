"""The `optnet` command."""

import sys

import typer

from optnet.cli import (
    check,
    compare,
    convert,
    export,
    listing,
    reconfigure,
    report,
    resume,
    route,
    run,
    simulate,
    verify,
)
from optnet.cli.output import BAD_INPUT
from optnet.errors import InputError

app = typer.Typer(
    help="Search, simulate and export routings for supercomputer networks.",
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
app.command()(verify.verify)
app.command()(simulate.simulate)
app.command()(reconfigure.reconfigure)
app.command()(export.export)
app.command()(convert.convert)
app.command("list")(listing.list_names)


def main() -> None:
    try:
        app(prog_name="optnet")
    except InputError as error:
        print(f"optnet: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
