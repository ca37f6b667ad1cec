"""Check that no evaluated design beats a member of a front. Usage: [COUNT [FIRST_SEED]]

Each campaign trades a dragonfly's throughput against its buffers. Its designs are then measured on
five seeds that it has not seen. A design beats a member if it has no more memory, and its whole 95%
interval lies above the member's. Among so many pairs some do so by chance, so such a pair is
counted as suspect, and measured again on five further seeds.
"""

import json
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from benchmarks.common import print_header, print_row
from optnet import run_campaign
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import source_of
from optnet.campaign.run_folder.journal import JOURNAL
from optnet.helpers.intervals import half_width

CAMPAIGNS = 20
FIRST_SEEDS, FURTHER_SEEDS = range(101, 106), range(201, 206)
MODEL = '''
def memory(design, settings):
    """The flits of buffer in one switch."""
    return design.lanes * (5 * settings.buffer_flits + 2 * settings.global_buffer_flits)
'''
Genes = tuple[int, ...]


def campaign(seed: int, model: Path) -> dict[str, Any]:
    ofar = "ofar:congestion=base,local={thr},global={thr}"
    patterns = ["uniform", "adv+1"]
    return {
        "seed": seed,
        "problem": {
            "kind": "parameters",
            "fabric": "dragonfly:a=4,h=2,p=2",
            "routing": "{algo}",
            "parameters": {
                "algo": ["min", "valiant", "ugal:offset={offset}", ofar],
                "offset": {"from": 0, "to": 16},
                "thr": {"from": 10, "to": 100, "step": 10},
                "buffer": {"from": 24, "to": 128, "step": 8},
                "gbuffer": {"from": 24, "to": 512, "step": 8},
                "speedup": [1, 2, 3],
            },
        },
        "search": {"evaluations": 40, "pareto": True},
        "objective": [
            {"name": "throughput", "label": "throughput", "traffic": patterns, "reference": 0},
            {"name": f"{model}:memory", "label": "memory", "reference": 8000},
        ],
        "simulation": {
            "buffer_flits": "{buffer}",
            "global_buffer_flits": "{gbuffer}",
            "input_speedup": "{speedup}",
            "warmup": 1500,
            "cycles": 3000,
        },
    }


class Row(NamedTuple):
    seed: int
    members: int
    pairs: int  # of a member and a design that has no more memory
    suspect: int
    faults: list[str]


class Bench:
    """It measures the campaign's designs, each at most once on a seed."""

    def __init__(self, tables: dict[str, Any]) -> None:
        self._plan = make_plan(source_of(tables))
        self._known: dict[tuple[Genes, int], float] = {}

    def throughput(self, genes: Genes, seed: int) -> float:
        if (genes, seed) not in self._known:
            design = self._plan.problem.decode(np.array(genes))
            conditions = replace(self._plan.evaluation.conditions, seed=seed).for_design(design)
            self._known[genes, seed] = self._plan.goals[0].value_of(design, conditions)
        return self._known[genes, seed]

    def beats(self, rival: Genes, member: Genes, seeds: Sequence[int]) -> bool:
        theirs = [self.throughput(member, seed) for seed in seeds]
        top, ours = fmean(theirs) + half_width(theirs), list[float]()
        for seed in seeds:
            ours.append(self.throughput(rival, seed))
            # Two values of five lie at most 1.1 standard deviations below their mean, and the
            # interval reaches 1.24 below it. So the remaining seeds could not change the answer.
            if len([value for value in ours if value <= top]) == 2:
                return False
        return fmean(ours) - half_width(ours) > top


def check(seed: int) -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        model, folder = Path(scratch, "model.py"), Path(scratch, "run")
        model.write_text(MODEL)
        tables = campaign(seed, model)
        front = run_campaign(tables, folder, jobs=1).front
        lines = map(json.loads, (folder / JOURNAL).read_text().splitlines())
        designs = {tuple(line["genome"]): line for line in lines if line["outcome"] == "ok"}
        bench = Bench(tables)
    assert front is not None
    on_the_front = [member.parameters for member in front.members]
    members = [genes for genes, line in designs.items() if line["parameters"] in on_the_front]
    memory = {genes: line["values"]["memory"] for genes, line in designs.items()}
    pairs = [
        (rival, member)
        for member in members
        for rival in designs
        if rival != member and memory[rival] <= memory[member]
    ]
    suspect = [pair for pair in pairs if bench.beats(*pair, FIRST_SEEDS)]
    faults = [
        f"seed {seed}: {designs[rival]['parameters']} beats {designs[member]['parameters']}"
        for rival, member in suspect
        if bench.beats(rival, member, FURTHER_SEEDS)
    ]
    return Row(seed, len(members), len(pairs), len(suspect), faults)


def main(count: int = CAMPAIGNS, first: int = 1) -> None:
    print_header("seed", "members", "pairs compared", "suspect", "beaten")
    faults = []
    for row in Parallel(-1, return_as="generator")(
        map(delayed(check), range(first, first + count))
    ):
        print_row([row.seed, row.members, row.pairs, row.suspect, len(row.faults)])
        faults += row.faults
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
