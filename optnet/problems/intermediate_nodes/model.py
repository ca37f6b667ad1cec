"""A CP-SAT model of the max load, in which some routes of one intermediate node are free."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from ortools.sat.python import cp_model

from optnet.helpers.compiling.kernels import Array
from optnet.problems.intermediate_nodes.balancing import Loaded, Routes
from optnet.searches.space import Model

RESOLUTION = 10**5  # of the peak, where flows are not whole numbers


def channels_through(routes: Routes, route: int, choice: int) -> Iterator[int]:
    node, switch = routes.choices[routes.first_choice[route] + choice], routes.source[route]
    for ports in routes.ports[[routes.first_host[node], routes.destination[route]]]:
        while (channel := routes.channels.at[switch, ports[switch]]) >= 0:
            yield channel
            switch = routes.channels.target[channel]


def load_model(
    routes: Routes, state: Loaded, chosen: Array, free: Array, proves: str | None
) -> Model:
    is_whole = bool((state.flow % 1 == 0).all())
    scale = 1 if is_whole else RESOLUTION / state.loads.max()
    cp, fixed, terms = (
        cp_model.CpModel(),
        np.rint(state.loads * scale).astype(int),
        defaultdict(list),
    )
    takes = {}
    for route in free.tolist():
        flow = round(state.flow[routes.destination[route], routes.source[route]] * scale)
        takes[route] = [cp.new_bool_var("") for _ in range(*routes.first_choice[route : route + 2])]
        cp.add_exactly_one(takes[route])
        for choice, taken in enumerate(takes[route]):
            cp.add_hint(taken, bool(choice == chosen[route]))
            for channel in channels_through(routes, route, choice):
                terms[channel].append(flow * taken)
                fixed[channel] -= flow * (choice == chosen[route])
    peak = cp.new_int_var(int(fixed.max()), int(np.rint(state.loads.max() * scale)), "")
    for channel, flows in terms.items():
        cp.add(cp_model.LinearExpr.sum(flows) + int(fixed[channel]) <= peak)
    cp.minimize(peak)

    def read(solver: cp_model.CpSolver) -> Array:
        found = chosen.copy()
        found[free] = [np.argmax(list(map(solver.value, options))) for options in takes.values()]
        return found

    return Model(
        cp,
        [one for options in takes.values() for one in options],
        read,
        proves if is_whole else None,
    )
