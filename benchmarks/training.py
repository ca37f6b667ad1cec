"""A training step on a worn rail-optimised fabric: what `place` and `route` gain, and `adaptive`.

The job has the nodes that a busy scheduler would leave: 32 of the 64, drawn at random. Slurm
numbers their ranks by name. The rival is the OpenSM engine under which the step is shortest.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks.clusters import engine_tables, route
from benchmarks.common import measure_on_seeds, optnet, print_header, print_row, with_interval
from optnet import Design, SimulationSettings, load_fabric, route_with
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.network.nodes import nodes_of

FABRIC = "leafspine:leaves=32,spines=8,hosts=16,parallel=2,rails=8,failed=40"
JOBS = {
    "dense": "training:data=8,tensor=8,pipeline=4,parameters=70b,microbatches=4",
    "experts": "training:data=64,tensor=2,pipeline=2,expert=16,parameters=70b,microbatches=4",
}
NODES = 32
SEEDS = range(101, 105)


def step(design: Design, traffic: str, mapping: Path, seeds: Sequence[int] = SEEDS) -> list[float]:
    """In milliseconds, on seeds that no search has seen."""
    settings = SimulationSettings(traffic=traffic, mapping=str(mapping))
    times = measure_on_seeds(design, "completion-time", settings, 0, seeds, redraws=True)
    return [cycles / 1e6 for cycles in times]


def step_under_the_best(engines: list[Design], traffic: str, mapping: Path) -> list[float]:
    """The engine is chosen on a seed of its own, so that luck does not flatter it."""
    trials = Parallel(-1, backend="threading")(
        delayed(step)(engine, traffic, mapping, [1]) for engine in engines
    )
    return step(engines[int(np.argmin(trials))], traffic, mapping)


def main() -> None:
    print_header("job", "Slurm, OpenSM", "placed", "placed and routed", "Slurm, `adaptive`", "both")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        dump, hosts, slurm = folder / "fabric.net", folder / "hosts", folder / "slurm.csv"
        write_net_file(load_fabric(FABRIC), dump)
        fabric, engines = load_fabric(dump), engine_tables(dump, folder)
        nodes, adaptive = nodes_of(fabric), route_with(fabric, "adaptive")
        drawn = np.random.default_rng(1).permutation(nodes.of_host.max() + 1)[:NODES]
        names = sorted(np.array(fabric.host_names)[np.isin(nodes.of_host, drawn)])
        hosts.write_text("\n".join(names))
        slurm.write_text("rank,host\n" + "".join(f"{n},{name}\n" for n, name in enumerate(names)))
        for name, traffic in JOBS.items():
            out, flags = folder / f"{name}-placed", ("--traffic", traffic, "--hosts", hosts)
            assert optnet("place", dump, *flags, "--out", out, "--time", 20).status == 0
            placed = out / "mapping.csv"
            goal = "--goal", "collectives", "--traffic", traffic, "--mapping", placed
            ours = route(dump, folder / name, *goal, "--time", 20)
            rivals = [step_under_the_best(engines, traffic, one) for one in (slurm, placed)]
            others = (ours, placed), (adaptive, slurm), (adaptive, placed)
            steps = *rivals, *(step(design, traffic, mapping) for design, mapping in others)
            print_row([name, *map(with_interval, steps)])


if __name__ == "__main__":
    main()
