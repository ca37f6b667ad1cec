"""Check the CP-SAT model of a user's problem, and put it in the form that the driver takes."""

from collections.abc import Iterable
from dataclasses import replace

from ortools.sat.python import cp_model

from optnet.evaluators.goal import Goal
from optnet.helpers.errors import InputError
from optnet.searches.space import Criterion, Model

FINEST_WEIGHT = 1e-6  # of the largest, where an objective's weights are no whole numbers


def checked_model(model: object, first_goal: Goal | None) -> Model:
    """Return a copy of the model that minimises. Its objective only guides the search, and its
    having no solution proves nothing, unless it says which goal it `proves`."""
    if not (isinstance(model, Model) and isinstance(model.cp_model, cp_model.CpModel)):
        raise InputError(f"model returned {model!r:.80}. Return optnet.Model(cp, decisions, read).")
    cp = model.cp_model.clone()
    if fault := cp.validate():
        raise InputError(f"CP-SAT does not take the model ({fault}). Correct that.")
    decisions = _booleans_in(cp, model.decisions)
    is_whole = not cp.proto.has_floating_point_objective()
    if model.proves and first_goal is None:
        raise InputError("a model proves nothing of a front. Leave out proves.")
    if model.proves and first_goal and (model.proves != first_goal.label or not is_whole):
        raise InputError(
            f"a model can prove only the first objective, '{first_goal.label}', and needs whole "
            "weights for that. Correct it, or leave out proves."
        )
    checked = Model(cp, decisions, model.read, holds_every_design=bool(model.proves))
    if is_whole and not cp.has_objective():
        return checked
    cost, is_raised = _cost_in(cp)
    cp.clear_objective()
    if not (model.proves and first_goal):
        return replace(checked, later=[Criterion(cost)])
    if is_raised != (first_goal.direction == "max"):
        raise InputError(f"the model and {model.proves} go opposite ways. Turn one of them round.")
    cp.minimize(cost)
    return replace(checked, proves=model.proves)


def _booleans_in(cp: cp_model.CpModel, decisions: Iterable[object]) -> list[cp_model.IntVar]:
    """Return the decisions as variables of the copy `cp`, and refuse any that is no Boolean."""
    booleans = []
    for one in decisions:
        if not (isinstance(one, cp_model.IntVar) and one.is_boolean):
            raise InputError(
                f"the decision {one!r:.60} is no Boolean. Give one flat list of variables from "
                "new_bool_var."
            )
        booleans.append(cp.get_bool_var_from_proto_index(one.index))
    return booleans


def _cost_in(cp: cp_model.CpModel) -> tuple[cp_model.LinearExpr, bool]:
    """Return the model's objective as a whole cost to minimise, and whether it was to be raised."""
    if cp.proto.has_floating_point_objective():
        given = cp.proto.floating_point_objective
        step = (
            FINEST_WEIGHT * max(map(abs, given.coeffs), default=1) * (-1 if given.maximize else 1)
        )
        indices, weights = list(given.vars), [round(one / step) for one in given.coeffs]
        offset, is_raised = 0, given.maximize
    else:  # CP-SAT keeps a whole objective negated, if it is to be raised.
        objective = cp.proto.objective
        indices, weights = list(objective.vars), list(objective.coeffs)
        offset, is_raised = round(objective.offset), objective.scaling_factor < 0
    variables = [cp.get_int_var_from_proto_index(index) for index in indices]
    return cp_model.LinearExpr.weighted_sum(variables, weights) + offset, is_raised
