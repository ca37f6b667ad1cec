"""The one sentence that a report opens with."""

from collections.abc import Mapping

from optnet.campaign.run_folder.campaign import StoredGoal
from optnet.campaign.search.measuring import Figures

SIMULATED = ("completion-time", "throughput", "total-throughput", "latency")
ADAPTIVE = "adaptive"  # it needs other switches, so it is told apart
# By objective: what is spoken of, and its verb with the words for less and for more
_WORDS = {
    "completion-time": ("a simulated {traffic}", "takes {:.0%} {} time", "less", "more"),
    "slowdown": ("{a_traffic}, counted from the tables,", "takes {:.0%} {} time", "less", "more"),
    "throughput": ("the simulated network", "sustains {:.0%} {} traffic", "less", "more"),
    "total-throughput": ("the simulated network", "delivers {:.0%} {} traffic", "less", "more"),
    "latency": ("a simulated packet", "takes {:.0%} {} time", "less", "more"),
    "bandwidth": ("a flow among random others", "gets {:.0%} {} bandwidth", "less", "more"),
    "max-load": ("the busiest link", "carries {:.0%} {} traffic", "less", "more"),
    "hop-bytes": ("the traffic", "crosses {:.0%} {} links", "fewer", "more"),
    "lanes": ("the routing", "needs {:.0%} {} lanes", "fewer", "more"),
    "mean-distance": ("the mean way between switches", "is {:.0%} {}", "shorter", "longer"),
}
_TRAFFIC = {"shift": "all-to-all", "training": "training step", "halo": "halo exchange"}


def leading_figure(ours: Figures, goals: Mapping[str, StoredGoal], first: str) -> str:
    """The label of a simulated figure, if there is one."""
    simulated = (label for label in ours.objectives if goals[label].objective in SIMULATED)
    return first if goals[first].objective in SIMULATED else next(simulated, first)


def summary_of(
    ours: Figures, baselines: Mapping[str, Figures], goals: Mapping[str, StoredGoal], first: str
) -> str:
    """Against the strongest baseline."""
    label = leading_figure(ours, goals, first)
    rivals = {name: one for name, one in baselines.items() if label in one.objectives}
    sign = 1 if goals[label].direction == "min" else -1
    fixed = [name for name in rivals if name != ADAPTIVE] or list(rivals)
    if not fixed or label not in ours.objectives:
        return ""
    strongest = min(fixed, key=lambda name: sign * rivals[name].objectives[label])
    subject, *words = _WORDS.get(
        goals[label].objective, ("{label}", "is {:.0%} {}", "lower", "higher")
    )
    traffic = _traffic_of(goals[label])
    article = "an" if traffic[0] in "aeiou" else "a"
    subject = subject.format(traffic=traffic, a_traffic=f"{article} {traffic}", label=label)
    said = [
        f"{_change(ours, rivals[name], label, *words)} with {name}"
        for name in dict.fromkeys([strongest, *rivals.keys() & {ADAPTIVE}])
    ]
    said[0] += ", the strongest baseline" * (len(fixed) > 1)
    return f"With this design, {subject} {', and '.join(said)}."


def _traffic_of(goal: StoredGoal) -> str:
    name = goal.traffic[0].partition(":")[0] if len(goal.traffic) == 1 else "collective"
    return _TRAFFIC.get(name, f"run of {name}" if "." in name else name)


def _change(ours: Figures, theirs: Figures, label: str, verb: str, less: str, more: str) -> str:
    value, other = ours.objectives[label], theirs.objectives[label]
    noise = ours.intervals.get(label, 0) + theirs.intervals.get(label, 0)
    if abs(value - other) <= max(noise, 0.005 * abs(other)):
        return "is no different than"
    way = less if value < other else more
    if not other:  # no share of nothing can be given
        return f"{verb.replace('{:.0%} ', '').format(way)} than"
    return f"{verb.format(abs(value / other - 1), way)} than"
