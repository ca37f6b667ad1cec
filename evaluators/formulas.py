"""A formula on the parameters, and on what a design consists of, as an objective."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from optnet.designs.design import Design
from optnet.evaluators import builtin
from optnet.evaluators.objective import Conditions, Objective
from optnet.parameters.formulas import Formula

# A parameter of the same name goes before these.
FIGURES: dict[str, Callable[[Design, Conditions], float]] = {
    "switches": lambda design, _: design.fabric.switch_count,
    "hosts": lambda design, _: design.fabric.host_count,
    "ports": builtin.ports,
    "cables": builtin.cables,
    "cable_length": builtin.cable_length,
    "lanes": builtin.lanes,
}


def formula_objective(text: str, parameters: Mapping[str, Any]) -> Objective:
    """Make an objective of the formula `text`.

    It is tried on `parameters`, so that a faulty formula shows before the search.
    """
    formula = Formula(text)
    formula.check_names([*parameters, *FIGURES])
    figures = tuple(name for name in formula.names if name not in parameters)
    formula.value({**parameters, **dict.fromkeys(figures, 1)})
    # Only a formula on the parameters alone can be worked out before a design is built.
    return Objective(
        f"({text})",
        _Arithmetic(formula, figures),
        needs_lengths="cable_length" in figures,
        ignores_routes="lanes" not in figures,
        formula=None if figures else formula,
    )


@dataclass(frozen=True)
class _Arithmetic:
    """A formula in the form of an objective's `measure`."""

    formula: Formula
    figures: tuple[str, ...]

    def __call__(self, design: Design, conditions: Conditions) -> float:
        figures = {name: FIGURES[name](design, conditions) for name in self.figures}
        return self.formula.value({**conditions.parameters, **figures})
