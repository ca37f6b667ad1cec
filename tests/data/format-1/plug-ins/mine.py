import numpy as np

import optnet


class RingWays(optnet.Problem):
    """For each host of a ring, the port by which the opposite switch sends to it."""

    def sample(self, rng):
        return rng.integers(2, size=self.fabric.host_count)

    def mutate(self, genome, rng):
        return genome ^ (np.arange(len(genome)) == rng.integers(len(genome)))

    def cross(self, mother, father, rng):
        return np.where(rng.random(len(mother)) < 0.5, mother, father)

    def decode(self, genome):
        ports = optnet.route_with(self.fabric, "minhop").routing.ports.copy()
        hosts = np.arange(len(genome))
        ports[hosts, (hosts + 3) % 6] = 2 + genome
        return optnet.Design.from_tables(self.fabric, ports, hosts[:, None] > hosts)

    def baselines(self):
        return {"updown": lambda: optnet.route_with(self.fabric, "updown")}


class Climber(optnet.Driver):
    def propose(self, step, limit, rng):
        if not self.state.kept:
            return [optnet.Proposal(self.space.sample(rng))]
        return [optnet.Proposal(self.space.mutate(self.state.kept[0].genome, rng))]


def imbalance(design, power):
    return (design.channel_loads**power).mean()
