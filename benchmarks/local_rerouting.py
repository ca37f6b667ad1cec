"""Misrouting and intermediate nodes against new tables: drops, and throughput by number of faults.

Figures are means over ten random sets of faults, with 95% intervals. Ports have equal memory.
"""

from collections.abc import Callable

import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import print_header, print_row, with_interval
from optnet import Design, SimulationSettings, load_fabric, route_with, run_campaign
from optnet.designs.usual import balanced_design
from optnet.evaluators.builtin import total_throughput
from optnet.evaluators.objective import Conditions
from optnet.routing.local_rerouting.intermediate import through_nearest_nodes
from optnet.routing.local_rerouting.misrouting import misrouted
from optnet.traffic.workload import Workload
from optnet.workflows.reconfigure.costs import ManagerCosts
from optnet.workflows.reconfigure.experiment import Experiment
from optnet.workflows.reconfigure.failure import failure_of

CASES = {"misrouting": ("fattree:k=4,n=3", "ftree"), "intermediate": ("torus:4x4x4", "dor")}
FAULTS = {"misrouting": (0, 1, 2, 3), "intermediate": (0, 1, 3, 5)}
SEEDS = range(1, 11)
SETTINGS = SimulationSettings(switch="fifo")
FAST_MANAGER = ManagerCosts(step_cycles=0.01)


def over_seeds(measure: Callable[..., list[float]], *arguments: object) -> list[str]:
    rows = Parallel(-1)(delayed(measure)(*arguments, seed) for seed in SEEDS)
    return [with_interval(column) for column in np.transpose(rows)]


def peak(design: Design, seed: int) -> float:
    return total_throughput(design, Conditions(SETTINGS, Workload("uniform"), seed=100 + seed))


def with_faults(method: str, faults: int, seed: int) -> list[float]:
    spec, routing = CASES[method]
    design = route_with(load_fabric(spec), routing)
    failure, drops = failure_of(design.fabric, faults, None, seed), [0, 0, 0]
    remains = failure.remains if faults else design.fabric
    for place, (name, costs) in enumerate(
        [(method, ManagerCosts()), ("static", ManagerCosts()), ("static", FAST_MANAGER)]
        if faults
        else ()
    ):
        experiment = Experiment(design.tables, failure, "updown", SETTINGS, costs, seed)
        drops[place] = experiment.run(name, experiment.usual_load()).dropped
    local = (
        misrouted(design.tables, remains)
        if method == "misrouting"
        else through_nearest_nodes(remains)
    )
    rivals = route_with(remains, "updown"), balanced_design(remains)
    return [*drops, local.lanes, *(peak(one, seed) for one in (Design.of(local), *rivals))]


def searched_nodes(seed: int) -> list[float]:
    spec = f"torus:8x8,failed=5,seed={seed}"
    problem = {"kind": "intermediate-nodes", "fabric": spec}
    result = run_campaign({"problem": problem, "search": {"evaluations": 30}}, jobs=1)
    assert result.best and result.design
    loads = [one.objectives["max-load"] for one in (*result.baselines.values(), result.best)]
    return [
        *loads,
        peak(route_with(load_fabric(spec), "intermediate"), seed),
        peak(result.design, seed),
    ]


def main() -> None:
    drops = "dropped", "by static", "with a fast manager"
    print_header("method", "faults", *drops, "lanes", "throughput", "up*/down*", "balanced tables")
    for method, counts in FAULTS.items():
        for faults in counts:
            print_row([method, faults, *over_seeds(with_faults, method, faults)])
    print()
    print_header(
        "max load: first valid", "shortest", "searched", "throughput: shortest", "searched"
    )
    print_row(over_seeds(searched_nodes))


if __name__ == "__main__":
    main()
