"""A model of the scores so far that CP-SAT can minimise: a sum of one effect for each gene."""

import math

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from optnet.parameters.combinations import Combinations
from optnet.parameters.parameter import Rows
from optnet.searches.examples import TrainingData
from optnet.searches.gaussian_process import Floats

NOISE = 0.03  # as a share of the values' variance; it also stands for what no sum can explain
LENGTH_SCALES = (0.5, 0.1)  # over which the effects of an ordered gene's values are alike
MOST_OFFERED = 400  # values of all genes, among which the solver chooses at once
MOST_OF_A_GENE = 32  # With more values than this, a gene is offered only some.
NEIGHBOURS = 64  # that show which genes can change together, and to which values
COST_STEPS = 10_000  # to a deviation of the values, since the solver takes whole numbers
BOLDEST = 0.7  # of the deviations, by which an effect is drawn away from its mean


class AdditiveModel:
    """A Gaussian process whose kernel is a sum over the genes, so that its mean is one too."""

    def __init__(self, space: Combinations, data: TrainingData) -> None:
        """Fit the model. A combination that could not be used counts as the worst."""
        self._space = space
        usable, values = data.rows[data.may_be_best], data.values[data.may_be_best]
        self.best = usable[values.argmin()]
        self._rows = np.vstack([usable, data.unusable])
        values = np.append(values, np.full(len(data.unusable), values.max() + 0.5))
        genes = range(len(space.sizes))
        kernel = sum(self._likeness(gene, self._rows[:, gene]) for gene in genes) / len(genes)
        self._lower = np.linalg.cholesky(kernel + 1 + NOISE * np.eye(len(values)))
        self._weights = cho_solve((self._lower, True), values)

    def draw_costs(self, rng: np.random.Generator) -> tuple[dict[int, dict[int, int]], int]:
        """Draw a part of the space around the best row, and a likely cost for each value in it.

        Return the costs by gene and value, and how many genes may change. A sum is true only near
        the rows that it has seen, so that number is mostly small.
        """
        offered = self._offered_values(rng)
        boldness = BOLDEST * rng.random()
        costs = {}
        for gene, values in offered.items():
            mean, deviation = self._effects(gene, values)
            drawn = mean + boldness * deviation * rng.standard_normal(len(values))
            whole = np.rint(COST_STEPS * drawn).astype(int)
            costs[gene] = dict(zip(values.tolist(), whole.tolist(), strict=True))
        most_changes = 1 + math.exp(rng.uniform(0, math.log(max(2, len(offered)))))
        return costs, max(round(most_changes), self._fewest_changes)

    def _offered_values(self, rng: np.random.Generator) -> dict[int, Rows]:
        """Free the genes that some neighbours of the best row change, as far as there is room."""
        space, best = self._space, self.best
        near = space.neighbours(np.tile(best, (NEIGHBOURS, 1)), rng)
        differs = near != best
        changes = differs.sum(axis=1)
        self._fewest_changes = int(changes[changes > 0].min(initial=len(best)))
        offered: dict[int, Rows] = {}
        for is_free in np.logical_or.accumulate(differs):
            free = np.flatnonzero(is_free).tolist()
            more = {gene: self._values_of(gene, near, is_free) for gene in free}
            if offered and sum(map(len, more.values())) > MOST_OFFERED:
                break
            offered = more
        return offered

    def _values_of(self, gene: int, near: Rows, is_free: Rows) -> Rows:
        """The values that a free gene is offered. Its present one is among them."""
        space, best = self._space, self.best
        size = space.sizes[gene]
        if size <= MOST_OF_A_GENE:
            return np.arange(size)
        if space.is_ordered[gene]:
            return np.union1d(near[:, gene], best[gene])
        # The free genes of a permutation or a matching can only take each other's values.
        theirs = best[is_free & (space.sizes == size)]
        return np.union1d(theirs, near[:, gene])

    def _effects(self, gene: int, values: Rows) -> tuple[Floats, Floats]:
        """The mean and the deviation of what each value adds, beside the gene's present one."""
        genes, present = len(self._space.sizes), self.best[gene : gene + 1]
        change = (self._likeness(gene, values) - self._likeness(gene, present)) / genes
        known = solve_triangular(self._lower, change, lower=True, check_finite=False)
        prior = 2 * (1 - self._kernel(gene, present, values)[0]) / genes
        return self._weights @ change, np.sqrt((prior - (known**2).sum(axis=0)).clip(0))

    def _likeness(self, gene: int, values: Rows) -> Floats:
        """[example, value] -> how alike the example's gene and that value are."""
        return self._kernel(gene, self._rows[:, gene], values)

    def _kernel(self, gene: int, some: Rows, others: Rows) -> Floats:
        size = self._space.sizes[gene]
        if not self._space.is_ordered[gene] or size <= 2:
            return (some[:, None] == others).astype(float)
        gaps = (some[:, None] - others) / size
        return np.mean([np.exp(-((gaps / scale) ** 2) / 2) for scale in LENGTH_SCALES], axis=0)
