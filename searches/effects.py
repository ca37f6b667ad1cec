"""How much each parameter mattered to a score, among the combinations that were tried."""

import numpy as np

from optnet.parameters.combinations import Combinations
from optnet.parameters.parameter import Rows
from optnet.searches.examples import standardised
from optnet.searches.gaussian_process import Floats, GaussianProcess

FEWEST_ROWS, MOST_ROWS = 12, 200
LEAST_EXPLAINED = 0.3  # of the variance, by the model from which the shares are read
SHUFFLES = 8


def shares_of_effect(space: Combinations, rows: Rows, costs: Floats) -> dict[str, float] | None:
    """Return each parameter's share of the effect on the costs, or None if they do not tell.

    A Gaussian process is fitted to the costs. A parameter's effect is the mean square by which its
    predictions change when that parameter's values are shuffled among the rows.
    """
    rng = np.random.default_rng(0)
    taken = rng.permutation(len(rows))[:MOST_ROWS]
    rows, costs = rows[taken], costs[taken]
    if len(rows) < FEWEST_ROWS or not np.ptp(costs):
        return None
    model = GaussianProcess(space.features(rows), standardised(costs[:, None]), None)
    if model.explained_share < LEAST_EXPLAINED:
        return None
    many = np.tile(rows, (SHUFFLES, 1))
    before, effects = model.mean(space.features(many)), {}
    for name, places in space.places.items():
        shuffled = many.copy()
        shuffled[:, places] = rng.permutation(many[:, places])
        after = model.mean(space.features(space.plain(shuffled)))
        effects[name] = float(np.mean((after - before) ** 2))
    total = sum(effects.values())
    return {name: effect / total for name, effect in effects.items()}
