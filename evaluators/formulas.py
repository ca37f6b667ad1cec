"""A formula on the parameters as an objective."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from optnet.designs.design import Design
from optnet.evaluators.objective import Conditions, Objective
from optnet.parameters.formulas import Formula


def formula_objective(text: str, parameters: Mapping[str, Any]) -> Objective:
    """Make an objective of the formula `text`.

    It is tried on `parameters`, so that a faulty formula shows before the search.
    """
    formula = Formula(text)
    formula.check_names(parameters)
    formula.value(parameters)
    return Objective(f"({text})", _Arithmetic(formula), formula=formula)


@dataclass(frozen=True)
class _Arithmetic:
    """A formula in the form of an objective's `measure`."""

    formula: Formula

    def __call__(self, design: Design, conditions: Conditions) -> float:
        return self.formula.value(conditions.parameters)
