"""The plots of a report, each saved as SVG with its data as CSV."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from optnet.campaign.read.settings import CampaignSimulation
from optnet.campaign.run_folder.history import History
from optnet.campaign.run_folder.result import baseline_folder
from optnet.designs.design import Design
from optnet.designs.simulating import set_up
from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import write_csv
from optnet.helpers.quantities import number
from optnet.problems.exhibits import Picture
from optnet.report.curves import plot_latency
from optnet.report.design_plots import (
    MOST_GROUPS,
    busiest_by_phase,
    draw_lanes,
    lane_rows,
    plot_bars,
    plot_designs,
    plot_load_profiles,
    plot_phases,
)
from optnet.report.exhibits import write_picture
from optnet.report.fabric_map import draw_fabric, switch_labels
from optnet.report.gains import ranked_rivals, simulated_figure
from optnet.report.latency_curves import LatencyCurves, simulating_curves
from optnet.report.point_tables import Simulated, method_of, write_tables
from optnet.report.run_traffic import PlottedTraffic, RunTraffic
from optnet.report.search_plots import (
    front_of,
    plot_convergence,
    plot_front,
    plot_parameters,
    plotted_parameters,
    with_unit,
)
from optnet.report.stored_run import BY_RATE, StoredRun, has_mixed_rates
from optnet.routing.base import RoutingAbility
from optnet.routing.congestion import job_slowdowns
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.model import Traffic

MOST_SIMULATED_HOSTS = 4096
MOST_DRAWN_SWITCHES = 4096
PLOT_NAMES = (
    *("result", "convergence", "front", "parameters", "placement", "lanes"),
    *("job-slowdowns", "collectives", "fabric", "loads", "latency"),
)
PAIRS = "host pairs on the link"


class ReportPlot(NamedTuple):
    """One plot as the page lists it."""

    name: str  # of its files
    title: str
    caption: str  # or why it is missing
    is_drawn: bool


class ReportPlots:
    """The plots of one run. Each `_plot` method draws one, writes its data beside it as CSV, and
    returns its caption. It raises an InputError if the run does not allow that plot.

    Use it in a `with` block, at whose start the simulations begin that some plots need.
    """

    def __init__(
        self, run: StoredRun, jobs: int, names_all: bool, pictures: Sequence[Picture] = ()
    ) -> None:
        """Unless it `names_all` hosts and switches, the data has only the names that are drawn.

        `pictures` are the problem's own.
        """
        self.run = run
        self._jobs = jobs
        self._names_all = names_all
        self._pictures = pictures
        self._traffic = RunTraffic(run)
        self._seed = run.campaign.tables["seed"] + 1
        self._simulations = ExitStack()
        self._curves_or_refusal: Callable[[], LatencyCurves] | InputError | None = None

    def __enter__(self) -> Self:
        if self._has_usable_design:
            try:
                self._curves_or_refusal = self._simulations.enter_context(self._simulating_curves())
            except InputError as refusal:
                self._curves_or_refusal = refusal
        return self

    def __exit__(self, *_: object) -> None:
        self._simulations.close()

    def drawn_into(self, folder: Path) -> Iterator[ReportPlot]:
        """Draw each plot that suits the run, and yield it. One that fails says why instead."""
        for name, title, draw in self._wanted():
            try:
                yield ReportPlot(name, title, draw(folder / f"{name}.svg"), is_drawn=True)
            except InputError as error:
                yield ReportPlot(name, title, f"Not drawn: {error}", is_drawn=False)

    def _wanted(self) -> Iterator[tuple[str, str, Callable[[Path], str]]]:
        """Yield the name, the title and the drawing method of each plot that suits the run."""
        run = self.run
        if run.result and run.result.best and run.result.baselines:
            yield "result", "Beside the baselines", self._plot_result
        if len(run.leaders):
            yield "convergence", "Convergence", self._plot_convergence
            if run.campaign.tables["search"]["pareto"]:
                yield "front", "Pareto front", self._plot_front
            if plotted_parameters(run):
                yield "parameters", "Objectives by parameter", self._plot_parameters
        if self._has_usable_design:
            design = self._design
            has_tables = design.routing.can(RoutingAbility.TABLES)
            collectives = self._traffic.collectives if has_tables else []
            if design.placement is not None:
                yield "placement", "How far the traffic goes", self._plot_distances
            elif self._pictures:
                for picture in self._pictures:
                    yield picture.name, picture.title, partial(write_picture, picture)
            elif has_tables and design.tables.lane_rule.lane_count > 1:
                yield "lanes", "Lanes by pair", self._plot_lanes
            if any(one.allocations for one in collectives):
                yield "job-slowdowns", "Job by job", self._plot_jobs
            if collectives:
                yield "collectives", "Collectives, phase by phase", self._plot_phases
            yield "fabric", "The fabric by load", self._plot_fabric
            if design.routing.can(RoutingAbility.LOADS):
                yield "loads", "Link loads", self._plot_load_profiles
            yield "latency", "Latency against load", self._plot_latency

    @property
    def _has_usable_design(self) -> bool:
        """Whether the run has saved a design that keeps the limits."""
        run = self.run
        if run.design is None:
            return False
        return len(run.leaders) > 0 or (run.result is not None and run.result.best is not None)

    def _wait_for_curves(self) -> LatencyCurves:
        """Return the simulated latency curves, or raise an InputError that says why not."""
        assert self._curves_or_refusal is not None
        if isinstance(self._curves_or_refusal, InputError):
            raise self._curves_or_refusal
        return self._curves_or_refusal()

    @property
    def _design(self) -> Design:
        """The run's best design, which must exist."""
        assert self.run.design is not None
        return self.run.design

    @property
    def _load_unit(self) -> str:
        """What the load of a link counts, in words for an axis."""
        unit = PAIRS if self._traffic.of_loads.name == "uniform" else "traffic on the link"
        return unit + BY_RATE if has_mixed_rates(self._design) else unit

    def _plot_phases(self, path: Path) -> str:
        """Draw, for each design, the flows on the busiest link in each phase of the run's
        collective."""
        traffic = self._traffic.collectives[0]._replace(allocations="")
        flows = {
            label: busiest_by_phase(
                one.tables, self._traffic.workload(traffic, one).phases_on(one.fabric)
            )
            for label, one in self._designs_with(RoutingAbility.TABLES)
        }
        plot_phases(flows, path)
        rows = ((label, *row) for label, some in flows.items() for row in enumerate(some, 1))
        write_csv(path.with_suffix(".csv"), ("design", "phase", "flows"), rows)
        return f"Under {traffic.name}, on the whole fabric. Links to hosts are left out."

    def _plot_jobs(self, path: Path) -> str:
        """Draw each job's slowdown under each design."""
        traffic = next(one for one in self._traffic.collectives if one.allocations)
        fabric = self._design.fabric
        workload = self._traffic.workload(traffic, self._design)
        if not (jobs := workload.jobs_on(fabric)):
            raise InputError("no job has two hosts or more.")
        hosts = np.array([len(ranks) for ranks in jobs.values()])
        order = np.argsort(-hosts, kind="stable")
        slowdowns = {
            label: job_slowdowns(one.tables, workload.phases_on(fabric))[order]
            for label, one in self._designs_with(RoutingAbility.TABLES)
        }
        names = np.array(list(jobs), object)[order].tolist()
        plot_bars(slowdowns, names, "job, the largest first", "slowdown, times the ideal", path)
        rows = zip(names, hosts[order], *slowdowns.values(), strict=True)
        write_csv(path.with_suffix(".csv"), ("job", "hosts", *slowdowns), rows)
        caption = f"All jobs of {traffic.allocations} run {traffic.name} at once. Lower is better."
        if len(names) > MOST_GROUPS:
            caption += f" The largest {MOST_GROUPS} are drawn."
        return caption

    def _plot_distances(self, path: Path) -> str:
        """Draw, for each placement, the share of the traffic that crosses each number of links."""
        name = self._traffic.of_loads.name
        hops = {}
        self._design.routing.require(RoutingAbility.LOADS)
        for label, one in self._designs_with(RoutingAbility.LOADS):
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

    def _designs_with(self, ability: RoutingAbility) -> list[tuple[str, Design]]:
        """Those designs whose routing has that ability, with their names."""
        return [(label, one) for label, one in self._designs.items() if one.routing.can(ability)]

    @cached_property
    def _designs(self) -> dict[str, Design]:
        """The best design, and then the baselines, by the names that the plots give them."""
        won = self.run.result.winning_baseline if self.run.result else None
        return {won or "optnet": self._design} | self.run.rivals

    def _plot_result(self, path: Path) -> str:
        """Draw a bar for each design, of its chief simulated figure or else its first objective."""
        run = self.run
        table = run.table
        assert run.result and run.result.best
        label = simulated_figure(run.result.best.objectives, run.campaign) or run.names[0]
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

    def _plot_convergence(self, path: Path) -> str:
        """Draw each evaluation's objectives, and the best so far."""
        plot_convergence(self.run, path)
        rows = (
            [n + 1, *values, self.run.usable[n]]
            for n, values in enumerate(self.run.values.tolist())
        )
        write_csv(path.with_suffix(".csv"), ["evaluation", *self.run.names, "within_limits"], rows)
        return "The search's own scores, for designs within the limits, in the order of ranking."

    def _plot_front(self, path: Path) -> str:
        """Draw the Pareto front among the other evaluations and the baselines."""
        plot_front(self.run, path)
        rows = ([label, *values] for label, values in front_of(self.run).items())
        write_csv(path.with_suffix(".csv"), ["design", *self.run.names], rows)
        caption = "No member of the front beats another on every objective."
        if len(self.run.names) > 2:
            caption += " The plot has the first two, and the table all."
        return caption

    def _plot_parameters(self, path: Path) -> str:
        """Draw each objective against each parameter."""
        plot_parameters(self.run, path)
        history = History(self.run.folder, self.run.names)
        write_csv(path.with_suffix(".csv"), history.columns[:-1], (r[:-1] for r in history.rows()))
        return (
            "The search's own scores, for combinations within the limits. It tries more where they "
            "are good, and the other parameters vary too."
        )

    def _plot_lanes(self, path: Path) -> str:
        """Draw the lane that each pair of hosts takes."""
        draw_lanes(self._design.tables, path)
        header = "source", "destination", "part", "lane"
        write_csv(path.with_suffix(".csv"), header, lane_rows(self._design.tables, self._names_all))
        if self._design.tables.lane_rule.is_end_to_end:
            return "A pair keeps its lane from end to end. White: hosts of one switch."
        return "White: no such hop, or any lane."

    def _plot_fabric(self, path: Path) -> str:
        """Draw the fabric with its links coloured by load. The load is simulated where it cannot be
        counted."""
        design = self._design
        fabric = design.fabric
        if not len(fabric.links) or fabric.switch_count > MOST_DRAWN_SWITCHES:
            raise InputError(f"only fabrics of 2 to {MOST_DRAWN_SWITCHES:,} switches are.")
        if not design.routing.can(RoutingAbility.LOADS):
            busy = next(iter(self._wait_for_curves().points.values()))[-2]
            loads = busy.lane_use.sum(axis=1)
            unit = f"simulated use at load {busy.offered:g}"
        else:
            loads = self._traffic.loads(design)
            unit = self._load_unit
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
        caption = (
            f"{fabric}. Under {self._traffic.of_loads.name} traffic, the highest load is "
            f"{number(loads.max())}. {which}, marked in green: "
            f"{fabric.describe_channel(int(loads.argmax()))}."
        )
        if len(ringed):
            caption += " Blue rings mark the switches that have ranks."
        return caption

    def _plot_load_profiles(self, path: Path) -> str:
        """Draw each design's link loads, sorted from the highest down."""
        if not len(self._design.fabric.links):
            raise InputError("the fabric has no links.")
        loads = {
            name: self._traffic.loads(one) for name, one in self._designs_with(RoutingAbility.LOADS)
        }
        plot_load_profiles(loads, self._load_unit, path)
        rows = ((name, load) for name, values in loads.items() for load in np.sort(values)[::-1])
        write_csv(path.with_suffix(".csv"), ("design", "load"), rows)
        return f"Under {self._traffic.of_loads.name} traffic. A flat curve is a balanced routing."

    def _plot_latency(self, path: Path) -> str:
        """Draw each design's latency and accepted load against the offered load."""
        curves = self._wait_for_curves()
        # Each design keeps the place, and so the colour, that it has in the other plots.
        drawn = {name: curves.points[name] for name in self._designs if name in curves.points}
        plot_latency(drawn, path)
        rows = []
        for name, points in drawn.items():
            design = self._designs[name]
            method = method_of(set_up(design, self._simulation_settings), self._seed)
            rows += [Simulated(name, design, point, method) for point in points]
        write_tables(rows, path.with_suffix(".csv"), None, None, None)
        traffic = f"Under {self._simulation_settings.traffic} traffic"
        if self._design.routing.can(RoutingAbility.TABLES) and self._design.tables.paths > 1:
            traffic += ", on the base LIDs alone"
        caption = (
            f"{traffic}. Simulated for this report on one seed. The loads range from a tenth of "
            "the highest throughput that was found for each design to a little beyond it."
        )
        left_out = (f"{name} is left out: {reason}" for name, reason in curves.left_out.items())
        return " ".join([caption, *left_out, *self._sentences_on_saved_time(curves)])

    def _sentences_on_saved_time(self, curves: LatencyCurves) -> list[str]:
        """Say which points and curves were left out to save time, and how to simulate them."""
        said = []
        if curves.has_few_points:
            said.append(
                "To save time, each curve has fewer points than usual. For others, give --load "
                f"to `{self._simulate_command(self._design, Path())}`."
            )
        for name in curves.too_slow:
            folder = baseline_folder(Path(), list(self.run.table.baselines).index(name))
            command = self._simulate_command(self._designs[name], folder)
            said.append(f"To save time, {name} is left out. For its curve, run `{command}`.")
        return said

    def _simulate_command(self, design: Design, inside_run: Path) -> str:
        """The command that simulates `design`, which lies in that folder of the run, with the
        settings of the curves."""
        folder = self.run.folder.resolve().name / inside_run
        words = ["optnet", "simulate", str(folder)]
        usual = SimulationSettings()
        for key in SimulationSettings.model_fields:
            value = getattr(self._simulation_settings, key)
            if value == getattr(usual, key) or key in design.hardware:
                continue
            flag = key.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                words += [f"--{flag}", Path(str(value)).name]  # The page names no folders.
        return shlex.join(words)

    @cached_property
    def _simulation_settings(self) -> CampaignSimulation:
        """The campaign's settings, with a traffic that can be offered at any load."""
        settings = self._traffic.with_a_pattern(self._design)
        # Naming the cycles keeps a run from being lengthened.
        return settings.model_copy(update={"cycles": settings.cycles})

    def _simulating_curves(self) -> AbstractContextManager[Callable[[], LatencyCurves]]:
        """Start to simulate the latency curves, or raise an InputError that says why not."""
        if self._design.fabric.host_count > MOST_SIMULATED_HOSTS:
            raise InputError(
                f"past {MOST_SIMULATED_HOSTS:,} hosts it is slow. Use optnet simulate."
            )
        settings = self._simulation_settings
        pattern = PlottedTraffic(settings.traffic, settings.mapping)

        def traffic_for(design: Design) -> Traffic:
            return self._traffic.workload(pattern, design).traffic_on(design.fabric, has_load=True)

        # If not all curves fit, those of the result and of its chief rival matter most.
        result = self.run.result
        rivals = ranked_rivals(result, self.run.campaign) if result else []
        names = [next(iter(self._designs)), *rivals, *self._designs]
        designs = {name: self._designs[name] for name in names if name in self._designs}
        return simulating_curves(designs, traffic_for, settings, self._seed, self._jobs)
