"""`optnet plugin`"""

import math
import shlex
from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import (
    ComputeNodesOption,
    DrainedOption,
    JsonOption,
    OneWayOption,
    PathsOption,
    ReplaceAdaptiveOption,
    SiteOption,
    SoftwareOption,
    software_named,
    typed_command,
)
from optnet.cli.output import NEGATIVE_ANSWER, print_json, print_notes
from optnet.cli.progress import progress_bar
from optnet.helpers.errors import InputError


def plugin(
    out: Annotated[
        Path | None, typer.Option(help="The folder for the plug-in and its state.")
    ] = None,
    status: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Say whether it runs as its files say; exit with 1 if it does not."
        ),
    ] = None,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="With --status: print Prometheus's text format.")
    ] = False,
    standby: Annotated[
        bool, typer.Option("--standby", help="With --status: this manager may be a standby.")
    ] = False,
    paths: PathsOption = None,
    software: SoftwareOption = None,
    lanes: Annotated[
        int | None,
        typer.Option(
            min=1, max=15, help="Use at most this many.  [default: 1, or what --routing needs]"
        ),
    ] = None,
    routing: Annotated[
        str | None,
        typer.Option(help="A name such as dla, a run folder or tables.  [default: search]"),
    ] = None,
    seconds: Annotated[
        float,
        typer.Option(
            "--time", min=0.1, help="Seconds to search within a sweep, as --timeout allows."
        ),
    ] = 5,
    long_seconds: Annotated[
        float | None,
        typer.Option(
            "--search",
            min=0,
            max=10**6,
            help="Seconds to search outside the sweeps.  [default: 60, or 0 with --routing]",
        ),
    ] = None,
    settle: Annotated[
        float, typer.Option(min=0, max=10**6, help="Seconds without a change, before that search.")
    ] = 300,
    allocations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Watch this job list, and tune for it.")
    ] = None,
    drained: DrainedOption = None,
    timeout: Annotated[
        float,
        typer.Option(min=1, max=45, help="Seconds that a sweep waits, up to 2,000 hosts."),
    ] = 4,
    site: SiteOption = None,
    compute_nodes: ComputeNodesOption = None,
    one_way: OneWayOption = False,
    replace_adaptive: ReplaceAdaptiveOption = False,
    headers: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder with OpenSM's headers.")
    ] = Path("/usr/include/infiniband"),
    as_json: JsonOption = False,
) -> None:
    """Build a plug-in with which OpenSM asks optnet for routes at every heavy sweep.

    Example: optnet plugin --out live && LD_LIBRARY_PATH=live opensm -F live/opensm.conf
    """
    if status is not None and out is None:
        return _report(status, standby, as_json, prometheus)
    if out is None or status or prometheus or standby:
        raise InputError("give either --out DIR, to build a plug-in, or --status DIR.")

    from optnet.designs.export_settings import load_export_settings
    from optnet.helpers.files.inputs import noting_inputs
    from optnet.live.installing import install
    from optnet.live.layout import DROP_IN, LIBRARY, LOG
    from optnet.live.request import PluginRequest
    from optnet.live.unit import DROP_IN_FOLDER
    from optnet.live.warm_up import compile_everything
    from optnet.opensm.check.verdict import verdict_on_plugin
    from optnet.opensm.export.outputs import advice_on_paths
    from optnet.opensm.export.settings import CONFIGURATION
    from optnet.opensm.site import USUAL_FOLDER, Site, read_site
    from optnet.store.run_inputs import warning_of_changed_fabric

    times = {"--time": seconds, "--search": long_seconds, "--settle": settle, "--timeout": timeout}
    for flag, value in times.items():
        if value and not math.isfinite(value):
            raise InputError(f"{flag}: give a number of seconds.")
    if routing and Path(routing).is_dir() and (of_run := load_export_settings(Path(routing))):
        if not site and (kept_site := of_run.site()):
            site = str(kept_site)
        replace_adaptive |= of_run.replace_adaptive
    usual = USUAL_FOLDER / CONFIGURATION
    takes_usual_site = not site and usual.is_file()  # OpenSM has read it without being told.
    if takes_usual_site:
        site = str(usual)
    with noting_inputs() as inputs:
        own = read_site(Path(site)) if site else Site()
    if not replace_adaptive:
        own.check_not_adaptive()
    request = PluginRequest(
        lanes,
        routing,
        seconds,
        long_seconds,
        settle,
        allocations,
        timeout,
        own,
        headers,
        one_way,
        compute_nodes,
        paths,
        drained,
        software_named(software),
        command=f"cd {shlex.quote(str(Path.cwd()))} && {typed_command()}",
    )
    options, lmc, sites_engines, notes = install(request, out, inputs)
    if takes_usual_site:
        notes.insert(0, f"The site's settings are taken from {usual}. Give --site for others.")
    if routing and Path(routing).is_dir() and (warning := warning_of_changed_fabric(Path(routing))):
        notes.append(f"{warning} The plug-in itself checks and repairs them at every sweep.")
    if not any(options.compute_nodes):
        notes.append(
            f"All nodes are taken to compute, and {LOG} names those that look different. "
            "For storage or service nodes, give --compute-nodes."
        )
    with progress_bar() as show:
        show("Loading the engine", 0)
        compile_everything(options.routing)
    folder = out.resolve()
    verdict = verdict_on_plugin(options.lanes, options.one_way)
    if as_json:
        files = {"library": str(folder / LIBRARY), "config": str(folder / CONFIGURATION)}
        notes += lmc.warnings()
        return print_json(
            {**files, "lanes": options.lanes, "verdict": verdict.as_json(), "notes": notes}
        )
    print_notes(notes)
    print(f"Run it: cd {shlex.quote(str(folder))} && LD_LIBRARY_PATH=. opensm -F {CONFIGURATION}")
    print(f"OpenSM's log has a line from optnet for each heavy sweep, and {LOG} has the details.")
    print(f"If it cannot load the library, it routes with {','.join(sites_engines)}.")
    print(f"For systemd, copy {DROP_IN} into {DROP_IN_FOLDER}, with the GUID from ibstat -p.")
    print("To go back, start OpenSM with its old settings.")
    for line in [*advice_on_paths(options.paths or 1), *lmc.warnings()]:
        print(line)
    print(*verdict.lines(), sep="\n")


def _report(folder: Path, may_stand_by: bool, as_json: bool, for_prometheus: bool) -> None:
    """Print the status of a plug-in's folder, and exit with 1 if something needs attention."""
    from optnet.live import status

    found = status.read_status(folder, may_stand_by)
    if as_json:
        print_json(found)
    else:
        print(*(status.for_prometheus if for_prometheus else status.as_text)(found), sep="\n")
    raise typer.Exit(NEGATIVE_ANSWER if found["attention"] else 0)
