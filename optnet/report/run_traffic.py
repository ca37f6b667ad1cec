"""The traffic of a report's plots, which is that of the run's stored columns."""

from typing import Any, NamedTuple

from optnet.campaign.read.settings import CampaignSimulation
from optnet.campaign.run_folder.campaign import StoredGoal
from optnet.designs.design import Design
from optnet.evaluators.objective import TrafficUse
from optnet.evaluators.registry import OBJECTIVES
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.parameters.texts import filled
from optnet.report.stored_run import StoredRun
from optnet.traffic.forms import sets_its_pace
from optnet.traffic.workload import Workload


class PlottedTraffic(NamedTuple):
    """One traffic of a stored column, with the best design's parameters filled in."""

    name: str
    mapping: str
    allocations: str = ""  # the file of jobs that each run it, if any


class RunTraffic:
    """Picks, for each kind of plot, the traffic of the column that the plot illustrates."""

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        tried = [run.design.parameters if run.design else {}, *run.parameters]
        self._values = next(filter(None, tried), {})
        # Without a design nothing is simulated, and the values may be none that work.
        simulation = self._filled(run.campaign.tables["simulation"]) if run.design else {}
        self.settings = CampaignSimulation(**simulation)
        self._default = PlottedTraffic(self.settings.traffic, self.settings.mapping)

        goals = run.campaign.goals
        shown = [goals[label] for label in run.table.columns if label in goals]
        ranked = [goals[label] for label in run.campaign.ranked]
        self.collectives = self._of_columns(ranked, TrafficUse.PHASES)
        self._simulated = self._of_columns(shown, TrafficUse.PATTERN)
        self._simulated += self._of_columns(shown, TrafficUse.SETTINGS)
        self._counted = self._of_columns(shown, TrafficUse.WEIGHTS)
        traces = self._of_columns(shown, TrafficUse.TRACE)
        self.of_loads = [*self._counted, *self._simulated, *traces, self._default][0]

    def workload(self, traffic: PlottedTraffic, design: Design) -> Workload:
        """Lay `traffic` on the design, unless one of its files has changed since the run."""
        name, mapping, allocations = traffic
        folder = self._run.campaign.folder
        for path in self._run.changed_inputs:
            if path in ((folder / text).resolve() for text in traffic):
                raise InputError(f"{path} has changed or gone since this run.")
        return design.placing(Workload(name, mapping, folder, allocations))

    def loads(self, design: Design) -> Array:
        """Return each channel's load under `of_loads`, divided by the channel's rate."""
        demand = None
        if self.of_loads.name != "uniform":
            demand = self.workload(self.of_loads, design).demand_on(design.fabric)
        return design.routing.loads_under(demand) / design.fabric.channel_rates

    def with_a_pattern(self, design: Design) -> CampaignSimulation:
        """Return the settings, with the first traffic that can be offered at any load."""
        for traffic in [*self._simulated, *self._counted, self._default]:
            given = self.workload(traffic, design).as_given(design.fabric)
            if not sets_its_pace(given, has_load=True):
                update = {"traffic": traffic.name, "mapping": traffic.mapping}
                return self.settings.model_copy(update=update)
        raise InputError("the campaign's traffic is a trace, which sets its own pace.")

    def _of_columns(self, goals: list[StoredGoal], use: TrafficUse) -> list[PlottedTraffic]:
        """List the traffic of those goals whose objective makes that use of it."""
        found = []
        for goal in goals:
            built_in = OBJECTIVES.get(goal.objective)
            if use is not (built_in.traffic if built_in else TrafficUse.SETTINGS):
                continue
            names = goal.traffic
            if use is TrafficUse.WEIGHTS and not names:
                names = ["uniform"]  # It gives the loads of all pairs alike.
            for name in names:
                texts = self._filled([name, goal.mapping, goal.allocations])
                found.append(PlottedTraffic(*map(str, texts)))
        return found

    def _filled(self, texts: Any) -> Any:
        return filled(texts, self._values) if self._values else texts
