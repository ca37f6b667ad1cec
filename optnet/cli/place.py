"""`optnet place`"""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from optnet.cli import simulation_flags as flags
from optnet.cli.options import (
    ComputeNodesOption,
    FabricArgument,
    FormatOption,
    JobsOption,
    JsonOption,
    SeedOption,
    in_format,
    job_count,
    typed_command,
)
from optnet.cli.progress import progress_bar
from optnet.cli.simulation_flags import setting

PROBLEM_KEYS = ("traffic", "routing", "hosts", "ranks_per_host", "ranks", "cores", "compute_nodes")
SIMULATION_KEYS = (
    "switch",
    "link_delay",
    "global_link_delay",
    "eager_bytes",
    "flit_bytes",
    "cycle_ns",
    "compute_scale",
    "tflops",
    "node_rate",
)


def place(
    context: typer.Context,
    fabric: FabricArgument,
    traffic: Annotated[
        str, typer.Option(help="A name from `optnet list`, or a CSV, .goal, .0.et or .0.prof file.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the files.")],
    objective: Annotated[
        str, typer.Option(help="hop-bytes, max-load, slowdown or completion-time.")
    ] = "hop-bytes",
    seconds: Annotated[
        float,
        typer.Option(
            "--time", min=1, max=10**6, help="Seconds to search. Simulating comes on top."
        ),
    ] = 60,
    hosts: Annotated[
        str | None, setting("The job's hosts: a file, or a list such as node[01-16].", "all")
    ] = None,
    ranks_per_host: Annotated[int | None, setting("The most ranks on one host.", 1)] = None,
    ranks: Annotated[int | None, setting("Of generated traffic.", "as many as fit")] = None,
    cores: Annotated[
        int | None, setting("Of a node. Each rank is bound to its share.", "no binding")
    ] = None,
    routing: Annotated[
        str | None,
        setting("A name, a run folder or a file of tables.", "FABRIC's own or usual"),
    ] = None,
    driver: Annotated[str | None, setting("genetic, local or cpsat.", "by objective")] = None,
    switch: flags.Switch = None,
    link_delay: flags.LinkDelay = None,
    global_link_delay: flags.GlobalLinkDelay = None,
    eager_bytes: flags.EagerBytes = None,
    flit_bytes: flags.FlitBytes = None,
    cycle_ns: flags.CycleNs = None,
    compute_scale: flags.ComputeScale = None,
    tflops: flags.Tflops = None,
    node_rate: flags.NodeRate = None,
    jobs: JobsOption = None,
    seed: SeedOption = 1,
    compute_nodes: ComputeNodesOption = None,
    file_format: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Place a job's ranks on its hosts, and write files for mpirun and srun.

    Example: optnet place fabric.topo --traffic app.0.prof --hosts 'node[01-27]' --out placed
    """
    started = time.time()
    from optnet.cli.summary import conclude
    from optnet.designs.arguments import routing_of_run
    from optnet.workflows.place import PlaceRequest, place_ranks

    fabric = in_format(fabric, file_format)

    def given(keys: tuple[str, ...]) -> dict[str, Any]:
        """Return the values of those flags among `keys` that were given."""
        return {key: context.params[key] for key in keys if context.params[key] is not None}

    problem = {"fabric": fabric, **given(PROBLEM_KEYS)}
    if routing is None and Path(fabric).is_dir():
        problem["routing"] = routing_of_run(fabric)
    request = PlaceRequest(
        problem, given(SIMULATION_KEYS), objective, driver, seconds, seed, typed_command()
    )
    with progress_bar() as show:
        result = place_ranks(request, out, job_count(jobs), show, started)
    conclude(result, as_json)
