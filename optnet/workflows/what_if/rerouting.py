"""The routes that a plug-in with `--routing NAME` loads once its own are broken."""

from dataclasses import dataclass

from optnet.designs.plugin_facts import PluginFacts
from optnet.designs.routings import route_with
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.opensm.export.deployment import Deployment, check_deployable
from optnet.routing.repair.repairer import PLUGIN_EFFORT, Repairer, RepairResult
from optnet.traffic.cluster_traffic import ClusterTraffic

MOST_WORK_BY_NAME = 10**9  # table entries, over all failures that are routed anew


@dataclass(frozen=True)
class Rerouting:
    """How the routes are replaced after a change. By default they are repaired."""

    plugin: PluginFacts | None = None  # if they are those of a plug-in's state/current

    @property
    def name(self) -> str | None:
        """The routing by which the fabric is routed anew, or None if routes are repaired."""
        return self.plugin.routing if self.plugin else None

    @property
    def plugins_effort(self) -> float:
        """The effort of the plug-in's repairs. Routes that were named are only mended."""
        if self.plugin is None:
            return PLUGIN_EFFORT
        return 0 if self.name else self.plugin.repair_effort

    def routes_each_failure(self, fabric: Fabric) -> bool:
        """Whether there is a name to route by, and the time to do so for every failure."""
        failures = len(fabric.links) + fabric.switch_count
        work = failures * fabric.host_count * fabric.switch_count
        return bool(self.name) and work <= MOST_WORK_BY_NAME

    def routes_on(self, fabric: Fabric, repairer: Repairer, effort: float) -> RepairResult:
        """Route what is left of the fabric by name. Repair it if that gives no usable routes."""
        if not (self.plugin and self.name):
            return self.repaired(fabric, repairer, effort)
        to = Deployment(self.plugin.lanes, one_way=self.plugin.one_way)
        try:
            routing = route_with(fabric, self.name).tables
            check_deployable(routing, to)
        except InputError:
            return self.repaired(fabric, repairer, effort)
        return RepairResult(routing, fits_lanes=True)

    def repaired(self, fabric: Fabric, repairer: Repairer, effort: float) -> RepairResult:
        """Repair the routes, and tune a cluster's for the software that the plug-in serves."""
        traffic = ClusterTraffic(self.plugin.software if self.plugin else ())
        return repairer.repair(fabric, effort, traffic=traffic)

    def caveats(self, fabric: Fabric) -> list[str]:
        """Say, if the routing was named, which figures are routed by that name."""
        if not self.name:
            return []
        rule = f"This plug-in has --routing {self.name}, so it routes anew when a route breaks."
        if self.routes_each_failure(fabric):
            return [f"{rule} The figures are of those routes, and of a repair only if they fail."]
        return [
            f"{rule} A drain is counted so. But that would take too long for every failure, so "
            "their figures are of repairs that this plug-in will not make. To see what it does "
            "without one part, list that part in --drained."
        ]


REPAIRING = Rerouting()
