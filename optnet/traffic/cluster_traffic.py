"""The all-to-alls that a cluster's tables are tuned for, unless the user names other traffic."""

from collections.abc import Sequence
from copy import copy

from optnet.network.fabric import Fabric
from optnet.traffic.software import patterns_sent_by
from optnet.traffic.workload import LiveJobs, Workload


class ClusterTraffic:
    """The patterns that a site's software sends: on the whole machine, and in any running jobs.

    Each of its tuples has a workload for each of `patterns`.
    """

    def __init__(self, software: Sequence[str] = ()) -> None:
        self.patterns = patterns_sent_by(software)
        self.on_whole_machine = tuple(Workload(one.served) for one in self.patterns)
        self.by_name = tuple(Workload(one.traffic("ranks=names")) for one in self.patterns)
        self.in_jobs: tuple[Workload, ...] = ()

    def with_running_jobs(self, allocations: str, fabric: Fabric) -> "ClusterTraffic":
        """Return the traffic with the jobs of that file, as far as their nodes are in `fabric`.

        The file is read at once, since a scheduler may rewrite it at any time.
        """
        workloads = [LiveJobs(one.traffic(), allocations=allocations) for one in self.patterns]
        jobs = [workload.jobs_on(fabric) for workload in workloads]
        traffic = copy(self)
        traffic.in_jobs = tuple(workloads) if all(jobs) else ()
        return traffic

    @property
    def most_important(self) -> tuple[Workload, ...]:
        """The jobs' workloads if there are jobs, and else those of the whole machine."""
        return self.in_jobs or self.on_whole_machine
