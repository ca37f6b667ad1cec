"""The arguments and options that several commands share."""

import shlex
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from optnet.helpers.errors import located

FabricArgument = Annotated[
    str,
    typer.Argument(
        metavar="FABRIC",
        help="A file (a dump, topology.conf, a graph), a spec such as torus:8x8, or a run folder.",
    ),
]
ManagerOption = Annotated[
    list[str] | None,
    typer.Option(metavar="PORT", help="Where a subnet manager runs: a name, port GUID or LID."),
]
SiteOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="Keep to this opensm.conf and its SLs.")
]
DrainedOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="What must carry no routes between hosts: on each line a switch, and maybe a port.",
    ),
]
FormatOption = Annotated[
    str | None,
    typer.Option("--format", help="Of FABRIC, from `optnet list`.  [default: by its content]"),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
PathsOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=128,
        help="Routes to each host, one for each LID: 1, 2, 4, 8...  [default: by the subnet's LMC]",
    ),
]
SoftwareOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAMES",
        help="Tune for these alone: nccl, open-mpi, mpich, mvapich, ucc.  [default: all]",
    ),
]
ReplaceAdaptiveOption = Annotated[
    bool,
    typer.Option("--replace-adaptive", help="Even if the site's engine is an adaptive one."),
]
JobsOption = Annotated[
    int | None, typer.Option(min=1, max=1024, help="Cores to use.  [default: all]")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Evaluate on this Dask cluster: tls://HOST:PORT."),
]
PlainTcpOption = Annotated[
    bool,
    typer.Option("--plain-tcp", help="Allow a --scheduler on another machine without TLS."),
]
ComputeNodesOption = Annotated[
    str | None,
    typer.Option(
        metavar="NODES",
        help="Those that run jobs: a list such as node[01-64], or a file of names or GUIDs.",
    ),
]
ReplaceOption = Annotated[
    bool, typer.Option("--replace", help="Replace files that this command did not write.")
]
OneWayOption = Annotated[
    bool, typer.Option("--one-way", help="The hosts' software never replies on the request's SL.")
]
CampaignArgument = Annotated[Path, typer.Argument(metavar="CAMPAIGN", help="A TOML file.")]
SeedOption = Annotated[int, typer.Option(min=0, help="The seed of every random choice.")]


def in_format(fabric: str, name: str | None) -> str:
    """Return FABRIC with any `--format` as its prefix, as a campaign would name it."""
    if name is None:
        return fabric
    from optnet.network.formats.registry import checked_format_name  # slow to import

    with located("--format"):
        return f"{checked_format_name(name)}:{fabric}"


def software_named(given: list[str] | None) -> tuple[str, ...]:
    """Return the names that `--software` gives, whether it is repeated or has commas."""
    return tuple(name.strip() for names in given or () for name in names.split(","))


def job_count(jobs: int | None) -> int:
    """Return the number of cores to use: `--jobs`, or else all."""
    from optnet.helpers.parallel import pool

    return pool.job_count(jobs)


def typed_command() -> str:
    """Return this process's command line, quoted so that a shell can repeat it."""
    return shlex.join(["optnet", *sys.argv[1:]])


def default_folder(campaign: Path) -> Path:
    """Return the folder for a run without `--out`: under `out/`, named by campaign and time."""
    return campaign.parent / "out" / f"{campaign.stem}-{time.strftime('%Y%m%d-%H%M%S')}"
