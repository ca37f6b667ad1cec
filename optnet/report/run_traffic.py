"""The traffic that a stored campaign names, laid on its designs for the report's figures."""

from typing import Any

from optnet.campaign.read.settings import CampaignSimulation
from optnet.designs.design import Design
from optnet.evaluators.builtin import SLOWDOWN
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.parameters.texts import filled
from optnet.report.stored_run import StoredRun
from optnet.traffic.forms import sets_its_pace
from optnet.traffic.workload import Workload


class RunTraffic:
    def __init__(self, run: StoredRun) -> None:
        self._run, tables = run, run.campaign.tables
        tried = [run.design.parameters if run.design else {}, *run.parameters]
        self._values = next(filter(None, tried), {})
        simulation = self._filled(tables["simulation"])
        # Without a design nothing is simulated, and the values may be none that work.
        self.settings = CampaignSimulation(**simulation if run.design else {})
        goals = [run.campaign.goals[label] for label in run.campaign.ranked]
        phased = [goal for goal in goals if goal.objective == SLOWDOWN.name]
        own = [name for goal in goals if goal not in phased for name in goal.traffic]
        of_problem = tables["problem"].get("traffic")
        # For loads and latency, that of the first objective first
        self.names: list[str] = self._filled(
            [*filter(None, [*own, of_problem, self.settings.traffic])]
        )
        # With the file of jobs that each runs in, if any
        self.collectives = [
            (self._filled(name), goal.allocations) for goal in phased for name in goal.traffic
        ]

    def _filled(self, texts: Any) -> Any:
        return filled(texts, self._values) if self._values else texts

    def workload(self, name: str, design: Design, allocations: str = "") -> Workload:
        folder, mapping = self._run.campaign.folder, self.settings.mapping
        for path in self._run.changed_inputs:
            if path in ((folder / one).resolve() for one in (name, mapping, allocations)):
                raise InputError(f"{path} has changed or gone since this run.")
        return design.placing(Workload(name, mapping, folder, allocations))

    def loads(self, design: Design) -> Array:
        name, fabric = self.names[0], design.fabric
        demand = None if name == "uniform" else self.workload(name, design).demand_on(fabric)
        return design.routing.loads_under(demand) / fabric.channel_rates

    def with_a_pattern(self, design: Design) -> CampaignSimulation:
        """The settings, with the first traffic that can be offered at any load."""
        for name in self.names:
            if not sets_its_pace(self.workload(name, design).as_given(design.fabric), True):
                return self.settings.model_copy(update={"traffic": name})
        raise InputError("the campaign's traffic is a trace, which sets its own pace.")
