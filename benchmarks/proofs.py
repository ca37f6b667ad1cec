"""Check campaigns on seeded models against enumeration in exact arithmetic. Usage: [COUNT [FIRST]]

The truth comes from Python's own evaluation of each formula on fractions, which shares no code
with optnet's formulas. A campaign stores floats, so each exact value is rounded once to compare.
"""

import math
import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import product
from operator import le
from typing import Any, NamedTuple

from joblib import Parallel, delayed

from benchmarks.common import print_header, print_row
from optnet import CampaignResult, InputError, run_campaign

MODELS = 10_000
LARGEST_COEFFICIENT = 10**12
MOST_COMBINATIONS, MOST_LISTED = 600, 40
# The drivers that search first, and list the rest only when they find nothing new, take far longer.
DRIVERS = {"cpsat": 0.75, "exhaustive": 0.247, "random": 0.001, "local": 0.001, "genetic": 0.001}
_NUMBER = re.compile(r"(?<![\w.])\d+(\.\d+)?")
Values = dict[str, Any]
Costs = tuple[float, ...]


class Case(NamedTuple):
    campaign: dict[str, Any]
    combinations: list[Values]  # with exact values


class Outcome(NamedTuple):
    driver: str
    status: str
    has_bound: bool
    faults: list[str]


def exactly(formula: str) -> Callable[[Values], Any]:
    """The formula as a Python function, in which every number is a fraction."""
    numbers: dict[str, Any] = {"floor": math.floor, "ceil": math.ceil}

    def named(match: re.Match[str]) -> str:
        name = f"number{len(numbers)}"
        numbers[name] = Fraction(match[0])
        return name

    code = compile(_NUMBER.sub(named, formula), "formula", "eval")
    return lambda values: eval(code, numbers, values)


class Drawing:
    """It draws one model. Limits are laid on or beside a combination, where rounding would show."""

    def __init__(self, seed: int) -> None:
        self.seed, self.random = seed, random.Random(seed)
        (self.driver,) = self.random.choices([*DRIVERS], [*DRIVERS.values()])
        self.is_solved = self.driver == "cpsat"
        self.parameters: dict[str, Any] = {}
        values: dict[str, list[Any]] = {}
        room = MOST_COMBINATIONS if self.is_solved else MOST_LISTED
        for name in "abcde"[: self.random.randint(2, 5)]:
            if room >= 2:
                size = self.random.randint(2, min(8, room))
                self.parameters[name], values[name] = self._parameter(size)
                room //= size
        self.names = list(values)
        if room >= 3 and self.random.random() < 0.3:
            self.parameters["window"] = [4, 8, "auto"]
            values["window"] = [Fraction(4), Fraction(8), "auto"]
        self.combinations = [
            dict(zip(values, one, strict=True)) for one in product(*values.values())
        ]

    def case(self) -> Case:
        draw = self.random
        objectives = [
            {
                "name": f"goal{number}",
                "formula": self._expression(0.9 if self.is_solved else 0.5),
                "direction": draw.choice(["min", "min", "max"]),
            }
            for number in range(draw.choices([1, 2, 3], [16 if self.is_solved else 3, 2, 1])[0])
        ]
        kept = draw.choice(self.combinations)
        constraints = [self._constraint(n, kept) for n in range(draw.choice([0, 1, 2, 2, 3]))]
        # A budget below the size of the space leaves the proof to the solver.
        budget = 2 if self.is_solved else 2 * MOST_LISTED
        search: dict[str, Any] = {"driver": self.driver, "evaluations": budget}
        search["pareto"] = len(objectives) > 1 and draw.random() < 0.5
        campaign = {
            "seed": self.seed,
            "problem": {"kind": "parameters", "parameters": self.parameters},
            "search": search,
            "objective": objectives,
            "constraint": constraints,
        }
        return Case(campaign, self.combinations)

    def _parameter(self, size: int) -> tuple[Any, list[Fraction]]:
        draw = self.random
        kind = draw.choice(["whole", "whole", "steps", "decimal steps", "choices", "decimals"])
        if kind in ("choices", "decimals"):
            number = int if kind == "choices" else float
            unit = Fraction(1) if kind == "choices" else Fraction(1, 20)
            values = [unit * one for one in draw.sample(range(-8, 64), size)]
            return [number(one) for one in values], values
        number = float if kind == "decimal steps" else int
        step = Fraction(draw.choice({"whole": ["1"], "steps": "2357"}.get(kind, ["0.1", "0.25"])))
        first = draw.choice([0, 0, 1, -3])
        values = [first + step * index for index in range(size)]
        return {"from": number(first), "to": number(values[-1]), "step": number(step)}, values

    def _coefficient(self, scale: str) -> str:
        draw = self.random
        if scale == "mixed":
            scale = draw.choice(["small", "large", "largest", "decimal", "fraction"])
        if scale == "small":
            return str(draw.randint(1, 30))
        if scale == "large":
            return str(int(10 ** draw.uniform(9, 12)))
        if scale == "largest":
            return str(LARGEST_COEFFICIENT - draw.randint(0, 3))
        if scale == "decimal":
            return f"{draw.randint(0, 99)}.{draw.randint(1, 999):03}"
        return f"{draw.randint(1, 20)} / {draw.choice([3, 7, 11])}"

    def _sum(self) -> str:
        draw = self.random
        scale = draw.choice(["small", "large", "large", "largest", "decimal", "mixed", "mixed"])
        names = draw.sample(self.names, draw.randint(max(1, len(self.names) - 2), len(self.names)))
        terms = (f"{draw.choice('+++-')} {self._coefficient(scale)} * {name}" for name in names)
        return " ".join(terms).removeprefix("+ ")

    def _expression(self, linear_share: float) -> str:
        draw = self.random
        if draw.random() < linear_share:
            return self._sum()
        x, y = draw.sample(self.names, 2)
        one, other, factor = self._sum(), self._sum(), self._coefficient("mixed")
        forms = [
            f"{one} + {factor} * {x} * {y}",
            f"min({one}, {other})",
            f"max({one}, {other}, {factor})",
            f"abs({one} - ({other}))",
            f"{factor} * {x} ** 2 - ({one})",
            f"floor({x} / 0.1) + ({one}) // 7 + {y} % 0.3",
            f"(({one}) / {x} if {x} != 0 else {other})",
        ]
        if "window" in self.parameters:
            forms += [f"({one} if window == 'auto' else {other} + window / 2)"] * 5
            forms += [f"{one} + window"]  # It fails where the window is a text.
        return draw.choice(forms)

    def _constraint(self, number: int, kept: Values) -> dict[str, Any]:
        draw, table = self.random, {"name": f"limit{number}"}
        formula = self._expression(0.7)
        near = kept if draw.random() < 0.8 else draw.choice(self.combinations)
        try:
            limit = Fraction(exactly(formula)(near)) + draw.choice([0, 0, 0, 0, 1, -1])
        except TypeError:
            limit = Fraction(0)
        kind = draw.choice(["<=", "<=", ">=", ">=", ">=", "<", ">", "==", "!=", "key", "logic"])
        written = f"{limit.numerator} / {limit.denominator}".removesuffix(" / 1")
        if kind == "key":
            return table | {"formula": formula, draw.choice(["at_most", "at_least"]): float(limit)}
        if kind != "logic":
            return table | {"formula": f"{formula} {kind} {written}"}
        x, y = draw.sample(self.names, 2)
        forms = [
            f"{written} - {self._coefficient('mixed')} < {formula} <= {written}",
            f"{formula} >= {written} or {x} > {y}",
            f"{x} == 0 or {y} / {x} <= 2",
            f"not {formula} < {written} and {x} != {y}",
        ]
        if "window" in self.parameters:
            forms += [f"window == 'auto' or window > {x}", f"'auto' != window < 6 + {x}"] * 2
        return table | {"formula": draw.choice(forms)}


class Truth:
    """What enumeration finds."""

    def __init__(self, case: Case) -> None:
        self._objectives = case.campaign["objective"]
        self._goals = [exactly(one["formula"]) for one in self._objectives]
        self._limits = [(exactly(one["formula"]), one) for one in case.campaign["constraint"]]
        self.usable: list[Costs] = []
        self.has_failures = False  # among the combinations that no constraint rules out
        for values in case.combinations:
            try:
                if self.allows(values):
                    self.usable.append(self.costs(values))
            except TypeError:
                self.has_failures = True

    def allows(self, values: Values) -> bool:
        failure = None
        for formula, table in self._limits:
            try:
                if not _is_within(formula(values), table):
                    return False
            except TypeError as error:
                failure = error
        if failure:
            raise failure
        return True

    def exact_costs(self, values: Values) -> list[Fraction]:
        pairs = zip(self._goals, self._objectives, strict=True)
        return [goal(values) if one["direction"] == "min" else -goal(values) for goal, one in pairs]

    def costs(self, values: Values) -> Costs:
        return tuple(map(float, self.exact_costs(values)))

    def front(self) -> set[Costs]:
        front: list[Costs] = []
        for costs in sorted(set(self.usable)):
            if not any(all(map(le, member, costs)) for member in front):
                front.append(costs)
        return set(front)


def _is_within(value: Any, table: dict[str, Any]) -> bool:
    if "at_most" in table:
        return value <= Fraction(str(table["at_most"]))
    if "at_least" in table:
        return value >= Fraction(str(table["at_least"]))
    return bool(value)


def faults_of(result: CampaignResult, case: Case) -> Iterator[str]:
    truth, objectives = Truth(case), case.campaign["objective"]
    signs = {one["name"]: 1 if one["direction"] == "min" else -1 for one in objectives}
    found = set()
    for member in result.front.members if result.front else filter(None, [result.best]):
        values = {
            name: one if isinstance(one, str) else Fraction(str(one))
            for name, one in member.parameters.items()
        }
        found.add(costs := tuple(sign * member.objectives[name] for name, sign in signs.items()))
        if not truth.allows(values) or costs != truth.costs(values):
            yield f"{member.parameters} breaks a limit, or does not cost {costs}"
    if result.status == "infeasible" and truth.usable:
        yield f"infeasible, but {len(truth.usable)} combinations are usable"
    if result.status == "optimal":
        best = truth.front() if result.front else {min(truth.usable, default=())}
        if found != best:
            yield f"optimal at {found}, but enumeration finds {best}"
    is_listed = case.campaign["search"]["driver"] != "cpsat"
    if is_listed and (result.status in ("optimal", "infeasible")) == truth.has_failures:
        yield f"{result.status} after listing, with {result.failed} failed evaluations"
    for place, name in enumerate(signs):
        least = min((costs[place] for costs in truth.usable), default=math.inf)
        if result.bounds.get(name, -math.inf) > least:
            yield f"the bound on {name} is {result.bounds[name]}, but {least} is reached"
    # A bound that the run itself had to withdraw was wrong too.
    yield from (note for note in result.notes if "withdrawn" in note)


def check(seed: int) -> Outcome:
    case = Drawing(seed).case()
    driver = case.campaign["search"]["driver"]
    try:
        result = run_campaign(case.campaign, jobs=1)
    except InputError as error:  # A formula that adds to a text may be refused at once.
        faults = [] if "window is text" in str(error) and _adds_to_text(case) else [str(error)]
        return Outcome(driver, "refused", False, [f"seed {seed}: {one}" for one in faults])
    faults = [f"seed {seed}: {fault}" for fault in faults_of(result, case)]
    return Outcome(driver, result.status, bool(result.bounds), faults)


def _adds_to_text(case: Case) -> bool:
    tables = case.campaign["objective"] + case.campaign["constraint"]
    return any(re.search(r"\+ window(?! /)", table["formula"]) for table in tables)


def main(count: int = MODELS, first: int = 0) -> None:
    outcomes = Parallel(-1)(map(delayed(check), range(first, first + count)))
    statuses = ["optimal", "infeasible", "feasible", "unknown", "refused"]
    print_header("driver", "models", *statuses, "bounds", "wrong")
    for driver in sorted({one.driver for one in outcomes}):
        own = [one for one in outcomes if one.driver == driver]
        counts = Counter(one.status for one in own)
        bounds = len([one for one in own if one.has_bound])
        wrong = len([one for one in own if one.faults])
        print_row([driver, len(own), *(counts[status] for status in statuses), bounds, wrong])
    if faults := [fault for one in outcomes for fault in one.faults]:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
