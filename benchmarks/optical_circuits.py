"""The manual's optical circuits under each driver, beside `cabling` with the same ports.

An entry is the winners' throughput on fresh seeds, in the mean over the searches' seeds. Each seed
also draws another skewed matrix.
"""

import argparse
from typing import Any

import networkx as nx
import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import print_header, print_row, with_interval
from optnet import run_campaign

RACKS, HOSTS, CIRCUITS = 16, 4, 4
DRIVERS = ("genetic", "local", "cpsat", "random")
EFFORT = 0.3  # of the search of each candidate's routes, as in the manual
CABLING_EVALUATIONS = 20  # Each is a compiled search of many cablings.


def build(circuits: list[list[int]]) -> nx.MultiGraph:
    graph = nx.MultiGraph()
    graph.add_nodes_from(range(RACKS), hosts=HOSTS)
    graph.add_edges_from((a, b) for one in circuits for a, b in enumerate(one) if a < b)
    return graph


def throughput(driver: str, seed: int, evaluations: int) -> float:
    between_racks = np.random.default_rng(seed).random((RACKS, RACKS)) ** 8
    problem: dict[str, Any] = {"traffic": np.kron(between_racks, np.ones((HOSTS, HOSTS)))}
    search: dict[str, Any] = {"driver": driver, "evaluations": evaluations}
    if driver == "cabling":
        fabric = f"regular:switches={RACKS},degree={CIRCUITS},hosts={HOSTS}"
        problem |= {"kind": "cabling", "fabric": fabric}
        search = {"evaluations": CABLING_EVALUATIONS}
    else:
        circuits = {"matching": RACKS, "count": CIRCUITS}
        problem |= {"kind": "parameters", "design": build, "effort": EFFORT}
        problem["parameters"] = {"circuits": circuits}
    goals = {"objective": [{"name": "max-load"}], "figure": [{"name": "throughput"}]}
    result = run_campaign({"seed": seed, "problem": problem, "search": search, **goals}, jobs=1)
    assert result.best is not None
    return result.best.objectives["throughput"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--evaluations", type=int, default=1500)
    asked = parser.parse_args()
    print_header("search", "throughput", "over that of `cabling`")
    found = {}
    for driver in ("cabling", *DRIVERS):
        seeds = range(1, asked.seeds + 1)
        runs = (delayed(throughput)(driver, seed, asked.evaluations) for seed in seeds)
        found[driver] = np.array(Parallel(-1)(runs))
        shares = found[driver] / found["cabling"]
        print_row([driver, with_interval(found[driver].tolist()), with_interval(shares.tolist())])


if __name__ == "__main__":
    main()
