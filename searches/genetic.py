"""A genetic algorithm on DEAP's selection and variation; memetic where the space can improve."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from deap import algorithms, base, tools
from deap.tools.emo import assignCrowdingDist

from optnet.searches.campaign_driver import CampaignDriver
from optnet.searches.driver import Proposal, Scored
from optnet.searches.pareto import objectives_of
from optnet.searches.space import Cost, Genome, Step

TOURNAMENT_SIZE = 3


@cache
def _fitness_class(length: int) -> type:
    """Make a DEAP fitness class for costs of `length` parts, which are all minimised.

    DEAP's `creator` is not used, since its classes are global and do not survive in workers.
    """
    return type("Fitness", (base.Fitness,), {"weights": (-1.0,) * length})


class _Individual:
    """A scored genome in the form that DEAP's operators take. `cost` may rank it otherwise."""

    def __init__(self, scored: Scored, cost: Cost = ()) -> None:
        self.scored = scored
        self.genome = scored.genome
        cost = cost or scored.cost
        self.fitness = _fitness_class(len(cost))(cost)


def _crowded_ranks(pool: Sequence[Scored]) -> list[_Individual]:
    """Give each design a fitness in NSGA-II's order (Deb et al., 2002).

    The best are within the limits, on an early front, and far from others. The order is worked out
    afresh each time, so that a resumed run needs nothing but the costs.
    """
    ranked = [_Individual(one, (one.cost[0], 0, 0)) for one in pool if one.cost[0]]
    usable = [_Individual(one, objectives_of(one.cost)) for one in pool if not one.cost[0]]
    for depth, front in enumerate(tools.sortLogNondominated(usable, len(usable))):
        assignCrowdingDist(front)
        ranked += [_Individual(one.scored, (0, depth, -one.fitness.crowding_dist)) for one in front]
    return ranked


class GeneticDriver(CampaignDriver):
    """Picks parents by tournament, and keeps the best distinct ones of parents and children."""

    uses_improve = True

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        count = min(limit, self.settings.batch or self.settings.population)
        if not self.state.kept:
            known = self.known_starts(step)
            return known + self.random_starts(count - len(known), rng)
        return self.propose_children(lambda many: self._breed(many, rng), count, rng)

    def _breed(self, count: int, rng: np.random.Generator) -> list[Genome]:
        """Make `count` children of the population, by tournaments, crossover and mutation."""
        even_count = count + count % 2
        if self.settings.pareto:
            parents = tools.selTournament(_crowded_ranks(self.state.kept), even_count, 2)
        else:
            population = [_Individual(scored) for scored in self.state.kept]
            parents = tools.selTournament(population, even_count, TOURNAMENT_SIZE)
        toolbox = self._toolbox(rng)
        children = algorithms.varAnd(
            parents, toolbox, self.settings.crossover, self.settings.mutation
        )
        # A child that came through unchanged would waste its turn, unless it is to be improved.
        if self.improves and not self.chooses_moves:
            return [child.genome for child in children[:count]]
        kept = {one.genome.tobytes() for one in self.state.kept}
        return [self._mutated_if_known(child, kept, rng) for child in children[:count]]

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        self.train_screen(scored)
        distinct = {one.genome.tobytes(): one for one in [*scored, *self.state.kept]}
        pool = list(distinct.values())
        ranked = _crowded_ranks(pool) if self.settings.pareto else list(map(_Individual, pool))
        survivors = tools.selBest(ranked, self.settings.population)
        self.state.kept = [survivor.scored for survivor in survivors]

    def _mutated_if_known(
        self, child: _Individual, known: set[bytes], rng: np.random.Generator
    ) -> Genome:
        """The child's genome, or a neighbour of it if that genome is among the `known`."""
        if child.genome.tobytes() in known:
            return self.neighbour_of(child.genome, child.scored.genome, rng)
        return child.genome

    def _toolbox(self, rng: np.random.Generator) -> base.Toolbox:
        """Offer the space's crossover and mutation to DEAP's `varAnd`."""

        def mate(first: _Individual, second: _Individual) -> tuple[_Individual, _Individual]:
            """Replace the genomes of two individuals by two children of theirs."""
            first.genome, second.genome = (
                self.space.cross(first.genome, second.genome, rng),
                self.space.cross(second.genome, first.genome, rng),
            )
            return first, second

        def mutate(individual: _Individual) -> tuple[_Individual]:
            individual.genome = self.neighbour_of(individual.genome, individual.scored.genome, rng)
            return (individual,)

        toolbox = base.Toolbox()
        toolbox.register("clone", lambda individual: _Individual(individual.scored))
        toolbox.register("mate", mate)
        toolbox.register("mutate", mutate)
        return toolbox
