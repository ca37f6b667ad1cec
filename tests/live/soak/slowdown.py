"""The slowdown of an all-to-all, counted from the tables that the judge has replayed.

In phase s, rank r sends to rank r + s. A flow is as slow as the flows on its busiest link, and a
phase as slow as its slowest flow. All links have one rate. It shares no code with optnet.
"""

from collections import defaultdict

import numpy as np

PHASES_OF_JOBS = 600  # Jobs begin at random phases, so about this many are drawn.


def shift(judge, jobs=(), paths=1):
    """Return the jobs' mean slowdown by size, or without jobs that of one job on all hosts.

    A job lists the port GUIDs of its ranks, and hosts that are down are left out. Each flow is
    split over the first `paths` LIDs of its target. If a pair has no route, it is infinite.
    """
    on_leaf = defaultdict(list)
    for host in judge.links.hosts:
        on_leaf[host.leaf].append(host.name)
    hosts = sorted(judge.links.hosts, key=lambda h: (min(on_leaf[h.leaf]), h.leaf, h.leaf_port))
    routes = _routes(judge, hosts, paths)
    if routes is None:
        return np.inf
    rank = {host.guid: number for number, host in enumerate(hosts)}
    members = [np.array([rank[guid] for guid in job if guid in rank]) for job in jobs]
    members = [job for job in members if len(job) > 1] or [np.arange(len(hosts))]

    rng, rounds = np.random.default_rng(1), max(map(len, members)) - 1
    draws = 1 if len(members) == 1 else max(1, PHASES_OF_JOBS // rounds)
    offsets = np.array([[rng.integers(len(job) - 1) for job in members] for _ in range(draws)])
    targets = []  # for each job, [phase, rank]
    for job, first in zip(members, offsets.T, strict=True):
        steps = 1 + (first[:, None] + np.arange(rounds)).reshape(-1, 1) % (len(job) - 1)
        targets.append(job[(np.arange(len(job)) + steps) % len(job)])

    sizes, sources, times = list(map(len, members)), np.concatenate(members), []
    for phase in np.hstack(targets):
        used = routes[sources, phase]
        flows = np.bincount(used.ravel()) / paths
        flows[0] = 1  # A host's own link takes the ideal time.
        times.append(np.maximum.reduceat(flows[used].max(axis=1), np.cumsum([0, *sizes[:-1]])))
    return float(np.average(np.mean(times, axis=0), weights=sizes))


def _routes(judge, hosts, paths):
    """[source, target] -> the channels of all its paths, filled up with at least one 0.

    No channel has the number 0, since no cable has port 0.
    """
    links, unicast = judge.links, judge.unicast
    column = {lid: number for number, lid in enumerate(links.lids.tolist())}
    columns = np.array(
        [[column[lid] for lid in judge.hardware.lids[h.port][:paths]] for h in hosts]
    )
    at = np.array([host.leaf for host in hosts])[:, None, None] + np.zeros_like(columns)
    if not unicast.arrives[at, columns].all():
        return None
    hops = [np.zeros_like(at)]
    while (goes_on := unicast.next[at, columns] != links.arrived).any():
        hops.append(np.where(goes_on, unicast.channels[at, columns], 0))
        at = np.where(goes_on, unicast.next[at, columns], at)
    return np.concatenate(hops, axis=2)
