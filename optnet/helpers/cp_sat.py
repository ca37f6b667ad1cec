"""The one way in which CP-SAT is run. OR-Tools is slow to load, so import this only when needed."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from ortools.sat.python import cp_model

SOLVED = (cp_model.OPTIMAL, cp_model.FEASIBLE)


def solve(
    model: cp_model.CpModel,
    effort: float,
    rng: np.random.Generator,
    deadline: float = math.inf,
    subsolvers: int = 1,
    each_solution: cp_model.CpSolverSolutionCallback | None = None,
) -> tuple[cp_model.CpSolver, object]:
    """Run CP-SAT reproducibly for `effort` deterministic seconds, and return the solver and status.

    With `each_solution`, it lists all solutions of a model that has no objective.
    """
    solver = cp_model.CpSolver()
    parameters = solver.parameters
    # With either of these two steps, OR-Tools 9.15 loses solutions of models that have large
    # coefficients, and so proves wrong optima, or that there is no solution at all.
    parameters.presolve_inclusion_work_limit = 0
    parameters.auto_detect_greater_than_at_least_one_of = False
    # The solver measures its gap in floats, in which two large costs can look alike.
    parameters.absolute_gap_limit = 0
    parameters.random_seed = int(rng.integers(2**31))
    parameters.max_deterministic_time = effort
    parameters.max_time_in_seconds = max(0.0, deadline - time.time())
    # Several workers give one answer only when they take turns in fixed batches.
    parameters.num_workers = parameters.interleave_batch_size = subsolvers
    parameters.interleave_search = subsolvers > 1
    # With nothing to minimise, presolve would settle most choices the same way every time.
    parameters.cp_model_presolve = model.has_objective()
    parameters.enumerate_all_solutions = each_solution is not None
    # CP-SAT would swallow Ctrl-C. In a thread of its own it leaves Python free to see it.
    parameters.catch_sigint_signal = False
    with ThreadPoolExecutor(1) as thread:
        try:
            status = thread.submit(solver.solve, model, each_solution).result()
        finally:
            solver.stop_search()
    if status == cp_model.MODEL_INVALID:
        raise RuntimeError(f"invalid CP-SAT model: {model.validate()}")
    return solver, status
