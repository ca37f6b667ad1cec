"""The figures of a report, each saved as SVG with its data as CSV."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.campaign.read.goals import USUAL_COLLECTIVE
from optnet.campaign.read.settings import CampaignSimulation
from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.errors import InputError
from optnet.evaluators.builtin import SLOWDOWN
from optnet.evaluators.sweeps import peak_throughput, sweep
from optnet.files.writing import write_csv
from optnet.network.traffic.forms import sets_its_pace
from optnet.network.traffic.workload import Workload
from optnet.report.curves import plot_latency
from optnet.report.fabric_map import draw_fabric, plot_load_profiles
from optnet.report.lane_matrix import draw_lanes, lane_rows
from optnet.report.phases import busiest_by_phase, plot_phases
from optnet.report.point_tables import Simulated, method_of, write_tables
from optnet.report.search_plots import front_of, plot_convergence, plot_front
from optnet.report.stored_run import StoredRun
from optnet.report.twin_node import draw_node, node_rows
from optnet.simulator.point import Point

MOST_SIMULATED_HOSTS = 4096
MOST_DRAWN_SWITCHES = 4096
SHARES_OF_PEAK = np.array([0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1, 1.15])
PAIRS = "host pairs on the link"


class ReportFigure(NamedTuple):
    name: str  # of its files
    title: str
    caption: str  # or why it is missing
    is_drawn: bool


class ReportFigures:
    def __init__(self, run: StoredRun, folder: Path, jobs: int) -> None:
        self.run, self.folder, self.jobs = run, folder, jobs
        self._settings = CampaignSimulation(**run.campaign.tables["simulation"])
        self._seed = run.campaign.tables["seed"] + 1

    def __iter__(self) -> Iterator[ReportFigure]:
        run, design = self.run, self.run.design
        if len(run.leaders):
            yield self._try("convergence", "Convergence", self._convergence)
            if run.campaign.tables["search"]["pareto"]:
                yield self._try("front", "Pareto front", self._front)
        if design is not None and len(run.leaders):
            if design.twin_nodes:
                yield self._try("node", "The twin node", self._node)
            elif not design.adapts:
                yield self._try("lanes", "Lanes by pair", self._lanes)
            if not design.adapts and self._collectives:
                yield self._try("collectives", "Collectives, phase by phase", self._phases)
            yield self._try("fabric", "The fabric by load", self._fabric)
            if not design.adapts:
                yield self._try("loads", "Link loads", self._profiles)
            yield self._try("latency", "Latency against load", self._latency)

    def _try(self, name: str, title: str, draw: Callable[[Path], str]) -> ReportFigure:
        try:
            return ReportFigure(name, title, draw(self.folder / f"{name}.svg"), True)
        except InputError as error:
            return ReportFigure(name, title, f"Not drawn: {error}", False)

    @property
    def _design(self) -> Design:
        assert self.run.design is not None
        return self.run.design

    @property
    def _unit(self) -> str:
        is_mixed = (self._design.fabric.channel_rates != 1).any()
        unit = PAIRS if self._traffic[0] == "uniform" else "traffic on the link"
        return f"{unit}, over its share of the usual rate" if is_mixed else unit

    @cached_property
    def _traffic(self) -> list[str]:
        """The campaign's traffic, that of its first objective first. Collectives have a figure of
        their own."""
        tables = self.run.campaign.tables
        rows = (row for row in tables["objective"] if row["name"] != SLOWDOWN.name)
        names = [name for row in rows for name in row["traffic"]]
        return list(
            filter(None, [*names, tables["problem"].get("traffic"), self._settings.traffic])
        )

    @cached_property
    def _collectives(self) -> list[str]:
        rows = (
            row for row in self.run.campaign.tables["objective"] if row["name"] == SLOWDOWN.name
        )
        usual = self.run.campaign.tables["problem"].get("traffic") or USUAL_COLLECTIVE
        return [name for row in rows for name in row["traffic"] or [usual]]

    def _workload(self, name: str, design: Design) -> Workload:
        return design.placing(Workload(name, self._settings.mapping, self.run.campaign.folder))

    def _loads(self, design: Design) -> Array:
        name, fabric = self._traffic[0], design.fabric
        demand = None if name == "uniform" else self._workload(name, design).demand_on(fabric)
        return design.loads_under(demand) / fabric.channel_rates

    def _phases(self, path: Path) -> str:
        name = self._collectives[0]
        flows = {
            label: busiest_by_phase(design, self._workload(name, design).phases_on(design.fabric))
            for label, design in self._designs.items()
            if not design.adapts
        }
        plot_phases(flows, path)
        rows = ((label, *row) for label, some in flows.items() for row in enumerate(some, 1))
        write_csv(path.with_suffix(".csv"), ("design", "phase", "flows"), rows)
        return f"Under {name}, on the whole fabric. Links to hosts are left out."

    @cached_property
    def _designs(self) -> dict[str, Design]:
        return {"optnet": self._design, **self.run.rivals}

    def _convergence(self, path: Path) -> str:
        plot_convergence(self.run, path)
        rows = (
            [n + 1, *values, self.run.usable[n]]
            for n, values in enumerate(self.run.values.tolist())
        )
        write_csv(path.with_suffix(".csv"), ["evaluation", *self.run.names, "within_limits"], rows)
        return "The search's own scores, for designs within the limits, in the order of ranking."

    def _front(self, path: Path) -> str:
        plot_front(self.run, path)
        rows = ([label, *values] for label, values in front_of(self.run).items())
        write_csv(path.with_suffix(".csv"), ["design", *self.run.names], rows)
        return "No member of the front beats another on every objective."

    def _node(self, path: Path) -> str:
        nodes = self._design.twin_nodes
        assert nodes is not None
        draw_node(nodes, path)
        write_csv(path.with_suffix(".csv"), ("in", "out", "routes"), node_rows(nodes))
        return "The width of a line is the number of routes between two ports."

    def _lanes(self, path: Path) -> str:
        draw_lanes(self._design, path)
        header = "source", "destination", "part", "lane"
        write_csv(path.with_suffix(".csv"), header, lane_rows(self._design))
        if self._design.routing.lane_rule.is_end_to_end:
            return "A pair keeps its lane from end to end. White: hosts of one switch."
        return "White: no such hop, or any lane."

    def _fabric(self, path: Path) -> str:
        design, fabric = self._design, self._design.fabric
        if not len(fabric.links) or fabric.switch_count > MOST_DRAWN_SWITCHES:
            raise InputError(f"only fabrics of 2 to {MOST_DRAWN_SWITCHES:,} switches are.")
        if design.adapts:
            busy = self._curves["optnet"][-2]
            loads = busy.lane_use.sum(axis=1)
            unit = f"simulated use at load {busy.offered:g}"
        else:
            loads, unit = self._loads(design), self._unit
        draw_fabric(fabric, loads, unit, path)
        channels = fabric.channels
        names = np.array(fabric.switch_names, object)
        rows = zip(
            names[channels.source], channels.port, names[channels.target], loads, strict=True
        )
        write_csv(path.with_suffix(".csv"), ("switch", "port", "to", "load"), rows)
        hottest = fabric.describe_channel(int(loads.argmax()))
        return f"{fabric}. Under {self._traffic[0]} traffic, the hottest link is {hottest}."

    def _profiles(self, path: Path) -> str:
        if not len(self._design.fabric.links):
            raise InputError("the fabric has no links.")
        loads = {name: self._loads(one) for name, one in self._designs.items() if not one.adapts}
        plot_load_profiles(loads, self._unit, path)
        rows = ((name, load) for name, values in loads.items() for load in np.sort(values)[::-1])
        write_csv(path.with_suffix(".csv"), ("design", "load"), rows)
        return f"Under {self._traffic[0]} traffic. A flat curve is a balanced routing."

    def _latency(self, path: Path) -> str:
        plot_latency(self._curves, path)
        rows = []
        for name, design in self._designs.items():
            method = method_of(design, self._simulated, self._seed)
            rows += [Simulated(name, design, point, method) for point in self._curves[name]]
        write_tables(rows, path.with_suffix(".csv"), None, None, None)
        return (
            f"Under {self._simulated.traffic} traffic. Simulated for this report on one seed, each "
            "design up to just past its own peak."
        )

    @cached_property
    def _simulated(self) -> CampaignSimulation:
        for name in self._traffic:
            given = self._workload(name, self._design).given_on(self._design.fabric)
            if not sets_its_pace(given, has_load=True):
                return self._settings.model_copy(update={"traffic": name})
        raise InputError("the campaign's traffic is a trace, which sets its own pace.")

    @cached_property
    def _curves(self) -> dict[str, list[Point]]:
        if self._design.fabric.host_count > MOST_SIMULATED_HOSTS:
            raise InputError(
                f"past {MOST_SIMULATED_HOSTS:,} hosts it is slow. Use optnet simulate."
            )
        settings, seed = self._simulated, self._seed

        def curve(design: Design) -> list[Point]:
            traffic = self._workload(settings.traffic, design).traffic_on(
                design.fabric, has_load=True
            )
            peak = peak_throughput(
                lambda load: next(sweep(design, traffic, [load], settings, seed, 1)).accepted
            )
            loads = np.unique(np.clip(SHARES_OF_PEAK * peak, 1e-4, 1).round(4)).tolist()
            return list(sweep(design, traffic, loads, settings, seed, self.jobs))

        return {name: curve(design) for name, design in self._designs.items()}
