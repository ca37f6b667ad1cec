"""A CP-SAT model of the max load, in which some routes of one intermediate node are free."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from ortools.sat.python import cp_model

from optnet.helpers.compiling.kernels import Array
from optnet.problems.intermediate_nodes.balancing import RouteChoices, RouteLoads
from optnet.searches.space import Model

RESOLUTION = 10**5  # of the peak, where flows are not whole numbers


def channels_through(routes: RouteChoices, route: int, choice: int) -> Iterator[int]:
    """Yield the channels of a broken `route`, if it goes through its node number `choice`."""
    node = routes.choices[routes.first_choice[route] + choice]
    switch = routes.source[route]
    for ports in routes.ports[[routes.first_host[node], routes.destination[route]]]:
        while (channel := routes.channels.at[switch, ports[switch]]) >= 0:
            yield channel
            switch = routes.channels.target[channel]


def load_model(
    routes: RouteChoices, state: RouteLoads, chosen: Array, free: Array, proves: str | None
) -> Model:
    """Build the model that lowers the max load by the choices of the `free` routes.

    The others stay as `chosen`. It `proves` a bound only if all flows are whole numbers.
    """
    is_whole = bool((state.flow % 1 == 0).all())
    scale = 1 if is_whole else RESOLUTION / state.loads.max()
    cp = cp_model.CpModel()
    fixed = np.rint(state.loads * scale).astype(int)  # the load of the routes that are not free
    terms = defaultdict(list)
    takes = {}
    for route in free.tolist():
        flow = round(state.flow[routes.destination[route], routes.source[route]] * scale)
        takes[route] = [cp.new_bool_var("") for _ in range(*routes.first_choice[route : route + 2])]
        cp.add_exactly_one(takes[route])
        for choice, taken in enumerate(takes[route]):
            cp.add_hint(taken, bool(choice == chosen[route]))
            for channel in channels_through(routes, route, choice):
                terms[channel].append(flow * taken)
                if choice == chosen[route]:
                    fixed[channel] -= flow
    peak = cp.new_int_var(int(fixed.max()), int(np.rint(state.loads.max() * scale)), "")
    for channel, flows in terms.items():
        cp.add(cp_model.LinearExpr.sum(flows) + int(fixed[channel]) <= peak)
    cp.minimize(peak)

    def read(solver: cp_model.CpSolver) -> Array:
        """Turn the solver's choices into a genome."""
        found = chosen.copy()
        found[free] = [np.argmax(list(map(solver.value, options))) for options in takes.values()]
        return found

    return Model(
        cp,
        [one for options in takes.values() for one in options],
        read,
        proves if is_whole else None,
    )
