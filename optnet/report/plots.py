"""The plots of a report, each saved as SVG with its data as CSV."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.campaign.read.settings import CampaignSimulation
from optnet.campaign.run_folder.history import History
from optnet.designs.design import Design
from optnet.designs.simulating import sweep
from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import write_csv
from optnet.helpers.quantities import number
from optnet.problems.exhibits import Picture
from optnet.report.bars import MOST_GROUPS, plot_bars, plot_designs
from optnet.report.curves import plot_latency
from optnet.report.exhibits import write_picture
from optnet.report.fabric_map import draw_fabric, plot_load_profiles, switch_labels
from optnet.report.gains import leading_figure
from optnet.report.lane_matrix import draw_lanes, lane_rows
from optnet.report.parameter_plots import plot_parameters
from optnet.report.phases import busiest_by_phase, plot_phases
from optnet.report.point_tables import Simulated, method_of, write_tables
from optnet.report.run_traffic import PlottedTraffic, RunTraffic
from optnet.report.search_plots import front_of, plot_convergence, plot_front, with_unit
from optnet.report.stored_run import BY_RATE, StoredRun, has_mixed_rates
from optnet.routing.base import RoutingAbility
from optnet.routing.congestion import job_slowdowns
from optnet.simulator.point import Point
from optnet.simulator.saturation import peak_throughput

MOST_SIMULATED_HOSTS = 4096
MOST_DRAWN_SWITCHES = 4096
SHARES_OF_PEAK = np.array([0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1, 1.15])
PLOT_NAMES = (
    *("result", "convergence", "front", "parameters", "placement", "lanes"),
    *("job-slowdowns", "collectives", "fabric", "loads", "latency"),
)
PAIRS = "host pairs on the link"


class ReportPlot(NamedTuple):
    name: str  # of its files
    title: str
    caption: str  # or why it is missing
    is_drawn: bool


class ReportPlots:
    def __init__(
        self,
        run: StoredRun,
        folder: Path,
        jobs: int,
        names_all: bool,
        pictures: Sequence[Picture] = (),
    ) -> None:
        """Unless it `names_all` hosts and switches, the data has only the names that are drawn."""
        self.run, self.folder, self.jobs, self._names_all = run, folder, jobs, names_all
        self._pictures = pictures  # the problem's own
        self._traffic = RunTraffic(run)
        self._seed = run.campaign.tables["seed"] + 1

    def __iter__(self) -> Iterator[ReportPlot]:
        run, design = self.run, self.run.design
        if run.result and run.result.best and run.result.baselines:
            yield self._try("result", "Beside the baselines", self._result)
        if len(run.leaders):
            yield self._try("convergence", "Convergence", self._convergence)
            if run.campaign.tables["search"]["pareto"]:
                yield self._try("front", "Pareto front", self._front)
            if any(run.parameters):
                yield self._try("parameters", "Objectives by parameter", self._parameters)
        if design is not None and len(run.leaders):
            has_tables = design.routing.can(RoutingAbility.TABLES)
            collectives = self._traffic.collectives if has_tables else []
            if design.placement is not None:
                yield self._try("placement", "How far the traffic goes", self._distances)
            elif self._pictures:
                for picture in self._pictures:
                    yield self._try(picture.name, picture.title, partial(write_picture, picture))
            elif has_tables and design.tables.lane_rule.lane_count > 1:
                yield self._try("lanes", "Lanes by pair", self._lanes)
            if any(one.allocations for one in collectives):
                yield self._try("job-slowdowns", "Job by job", self._jobs)
            if collectives:
                yield self._try("collectives", "Collectives, phase by phase", self._phases)
            yield self._try("fabric", "The fabric by load", self._fabric)
            if design.routing.can(RoutingAbility.LOADS):
                yield self._try("loads", "Link loads", self._profiles)
            yield self._try("latency", "Latency against load", self._latency)

    def _try(self, name: str, title: str, draw: Callable[[Path], str]) -> ReportPlot:
        try:
            return ReportPlot(name, title, draw(self.folder / f"{name}.svg"), True)
        except InputError as error:
            return ReportPlot(name, title, f"Not drawn: {error}", False)

    @property
    def _design(self) -> Design:
        assert self.run.design is not None
        return self.run.design

    @property
    def _unit(self) -> str:
        unit = PAIRS if self._traffic.of_loads.name == "uniform" else "traffic on the link"
        return unit + BY_RATE * has_mixed_rates(self._design)

    def _phases(self, path: Path) -> str:
        traffic = self._traffic.collectives[0]._replace(allocations="")
        flows = {
            label: busiest_by_phase(
                one.tables, self._traffic.workload(traffic, one).phases_on(one.fabric)
            )
            for label, one in self._having(RoutingAbility.TABLES)
        }
        plot_phases(flows, path)
        rows = ((label, *row) for label, some in flows.items() for row in enumerate(some, 1))
        write_csv(path.with_suffix(".csv"), ("design", "phase", "flows"), rows)
        return f"Under {traffic.name}, on the whole fabric. Links to hosts are left out."

    def _jobs(self, path: Path) -> str:
        traffic = next(one for one in self._traffic.collectives if one.allocations)
        fabric = self._design.fabric
        workload = self._traffic.workload(traffic, self._design)
        if not (jobs := workload.jobs_on(fabric)):
            raise InputError("no job has two hosts or more.")
        hosts = np.array([len(ranks) for ranks in jobs.values()])
        order = np.argsort(-hosts, kind="stable")
        slowdowns = {
            label: job_slowdowns(one.tables, workload.phases_on(fabric))[order]
            for label, one in self._having(RoutingAbility.TABLES)
        }
        names = np.array(list(jobs), object)[order].tolist()
        plot_bars(slowdowns, names, "job, the largest first", "slowdown, times the ideal", path)
        rows = zip(names, hosts[order], *slowdowns.values(), strict=True)
        write_csv(path.with_suffix(".csv"), ("job", "hosts", *slowdowns), rows)
        return f"All jobs of {traffic.allocations} run {traffic.name} at once. Lower is better." + (
            f" The largest {MOST_GROUPS} are drawn." * (len(names) > MOST_GROUPS)
        )

    def _distances(self, path: Path) -> str:
        name = self._traffic.of_loads.name
        hops = {}
        self._design.routing.require(RoutingAbility.LOADS)
        for label, one in self._having(RoutingAbility.LOADS):
            workload = self._traffic.workload(self._traffic.of_loads, one)
            flows = workload.matrix_on(one.fabric, self._traffic.settings.flit_bytes)
            links = one.routing.route_lengths[
                flows.destination, one.fabric.host_switch[flows.source]
            ]
            hops[label] = (
                100 * np.bincount(links.round().astype(int), flows.weight) / flows.weight.sum()
            )
        lengths = range(max(map(len, hops.values())))
        shares = {label: np.pad(one, (0, len(lengths) - len(one))) for label, one in hops.items()}
        plot_bars(shares, lengths, "links crossed between switches", "traffic (%)", path)
        rows = zip(lengths, *shares.values(), strict=True)
        write_csv(path.with_suffix(".csv"), ("links", *shares), rows)
        return f"Under {name}. A good placement keeps its traffic to the left."

    def _having(self, ability: RoutingAbility) -> list[tuple[str, Design]]:
        return [(label, one) for label, one in self._designs.items() if one.routing.can(ability)]

    @cached_property
    def _designs(self) -> dict[str, Design]:
        won = self.run.result.winning_baseline if self.run.result else None
        return {won or "optnet": self._design} | self.run.rivals

    def _result(self, path: Path) -> str:
        run, table = self.run, self.run.table
        assert run.result and run.result.best
        label = leading_figure(run.result.best, run.campaign.goals, run.campaign.ranked[0])
        is_raised = run.campaign.goals[label].direction == "max"
        figures = {
            name: (one.objectives[label], one.intervals.get(label, 0))
            for name, one in {**table.found, **table.baselines}.items()
            if label in one.objectives
        }
        if not figures:
            raise InputError(f"no design has been measured on {label}.")
        figures = dict(sorted(figures.items(), key=lambda row: row[1], reverse=is_raised))
        plot_designs(figures, table.found, with_unit(label, run), path)
        rows = ((name, *pair) for name, pair in figures.items())
        write_csv(path.with_suffix(".csv"), ("design", label, "interval"), rows)
        return f"{'Higher' if is_raised else 'Lower'} is better."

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
        shown = " The plot has the first two, and the table all." * (len(self.run.names) > 2)
        return f"No member of the front beats another on every objective.{shown}"

    def _parameters(self, path: Path) -> str:
        plot_parameters(self.run, path)
        history = History(self.run.folder, self.run.names)
        write_csv(path.with_suffix(".csv"), history.columns[:-1], (r[:-1] for r in history.rows()))
        return (
            "The search's own scores, for combinations within the limits. It tries more where they "
            "are good, and the other parameters vary too."
        )

    def _lanes(self, path: Path) -> str:
        draw_lanes(self._design.tables, path)
        header = "source", "destination", "part", "lane"
        write_csv(path.with_suffix(".csv"), header, lane_rows(self._design.tables, self._names_all))
        if self._design.tables.lane_rule.is_end_to_end:
            return "A pair keeps its lane from end to end. White: hosts of one switch."
        return "White: no such hop, or any lane."

    def _fabric(self, path: Path) -> str:
        design, fabric = self._design, self._design.fabric
        if not len(fabric.links) or fabric.switch_count > MOST_DRAWN_SWITCHES:
            raise InputError(f"only fabrics of 2 to {MOST_DRAWN_SWITCHES:,} switches are.")
        if not design.routing.can(RoutingAbility.LOADS):
            busy = next(iter(self._curves.values()))[-2]
            loads = busy.lane_use.sum(axis=1)
            unit = f"simulated use at load {busy.offered:g}"
        else:
            loads, unit = self._traffic.loads(design), self._unit
        ringed = () if design.placement is None else fabric.host_switch[design.placement]
        draw_fabric(fabric, loads, unit, path, ringed)
        channels = fabric.channels
        names = np.array(fabric.switch_names if self._names_all else switch_labels(fabric), object)
        rows = zip(
            names[channels.source], channels.port, names[channels.target], loads, strict=True
        )
        write_csv(path.with_suffix(".csv"), ("switch", "port", "to", "load"), rows)
        hottest = np.flatnonzero(np.isclose(loads, loads.max()))
        ties = len(np.unique(np.minimum(hottest, channels.reverse[hottest])))
        which = "One link has it" if ties == 1 else f"{ties:,} links tie for it, such as this one"
        return (
            f"{fabric}. Under {self._traffic.of_loads.name} traffic, the highest load is "
            f"{number(loads.max())}. {which}, marked in green: "
            f"{fabric.describe_channel(int(loads.argmax()))}."
            + " Blue rings mark the switches that have ranks."
            * bool(len(ringed))
        )

    def _profiles(self, path: Path) -> str:
        if not len(self._design.fabric.links):
            raise InputError("the fabric has no links.")
        loads = {name: self._traffic.loads(one) for name, one in self._having(RoutingAbility.LOADS)}
        plot_load_profiles(loads, self._unit, path)
        rows = ((name, load) for name, values in loads.items() for load in np.sort(values)[::-1])
        write_csv(path.with_suffix(".csv"), ("design", "load"), rows)
        return f"Under {self._traffic.of_loads.name} traffic. A flat curve is a balanced routing."

    def _latency(self, path: Path) -> str:
        plot_latency(self._curves, path)
        rows = []
        for name, design in self._designs.items():
            method = method_of(design, self._simulated, self._seed)
            rows += [Simulated(name, design, point, method) for point in self._curves[name]]
        write_tables(rows, path.with_suffix(".csv"), None, None, None)
        has_paths = (
            self._design.routing.can(RoutingAbility.TABLES) and self._design.tables.paths > 1
        )
        return (
            f"Under {self._simulated.traffic} traffic{', on the base LIDs alone' * has_paths}. "
            "Simulated for this report on one seed. The loads are a tenth to 1.15 times the "
            "highest throughput that was found for each design."
        )

    @cached_property
    def _simulated(self) -> CampaignSimulation:
        settings = self._traffic.with_a_pattern(self._design)
        return settings.model_copy(update={"cycles": settings.cycles})  # so no run is lengthened

    @cached_property
    def _curves(self) -> dict[str, list[Point]]:
        if self._design.fabric.host_count > MOST_SIMULATED_HOSTS:
            raise InputError(
                f"past {MOST_SIMULATED_HOSTS:,} hosts it is slow. Use optnet simulate."
            )
        settings, seed = self._simulated, self._seed
        pattern = PlottedTraffic(settings.traffic, settings.mapping)

        def curve(design: Design) -> list[Point]:
            traffic = self._traffic.workload(pattern, design).traffic_on(
                design.fabric, has_load=True
            )
            peak = peak_throughput(
                lambda load: next(sweep(design, traffic, [load], settings, seed, 1)).accepted
            )
            loads = np.unique(np.clip(SHARES_OF_PEAK * peak, 1e-4, 1).round(4)).tolist()
            return list(sweep(design, traffic, loads, settings, seed, self.jobs))

        return {name: curve(design) for name, design in self._designs.items()}
