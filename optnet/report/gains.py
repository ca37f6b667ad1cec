"""A result's stored comparisons in words: what it gains and loses against the baselines."""

from collections.abc import Mapping
from typing import NamedTuple

from optnet.campaign.run_folder.campaign import StoredCampaign, StoredGoal
from optnet.campaign.run_folder.result import CampaignResult
from optnet.campaign.search.measuring import Figures
from optnet.helpers.comparison import Comparison, Comparisons
from optnet.helpers.quantities import number

SIMULATED = ("completion-time", "throughput", "total-throughput", "latency")
OUTCOMES = ("better", "level", "worse")


class Wording(NamedTuple):
    """How to speak of a change in one objective."""

    subject: str
    predicate: str  # with {} where the change goes, such as "20% less"
    less: str = "less"
    more: str = "more"


_WORDINGS = {
    "completion-time": Wording("a simulated {traffic}", "takes {} time"),
    "slowdown": Wording("{a_traffic}, counted from the tables,", "takes {} time"),
    "throughput": Wording("the simulated network", "sustains {} traffic"),
    "total-throughput": Wording("the simulated network", "delivers {} traffic"),
    "latency": Wording("a simulated packet", "takes {} time"),
    "bandwidth": Wording("a flow among random others", "gets {} bandwidth"),
    "max-load": Wording("the busiest link", "carries {} traffic"),
    "hop-bytes": Wording("the traffic", "crosses {} links", "fewer"),
    "lanes": Wording("the routing", "needs {} lanes", "fewer"),
    "mean-distance": Wording("the mean way between switches", "is {}", "shorter", "longer"),
}
_ANY_OTHER = Wording("{label}", "is {}", "lower", "higher")
_TRAFFIC = {"shift": "all-to-all", "training": "training step", "halo": "halo exchange"}


def leading_figure(ours: Figures, goals: Mapping[str, StoredGoal], first: str) -> str:
    """The label of the figure that a report leads with. That is the first objective, `first`,
    unless that is only counted and the design has a simulated figure too."""
    if goals[first].objective in SIMULATED:
        return first
    simulated = (label for label in ours.objectives if goals[label].objective in SIMULATED)
    return next(simulated, first)


def opening_sentence(result: CampaignResult, campaign: StoredCampaign) -> str:
    """Say how the result compares in its leading figure. This is empty if there is nothing to
    compare, or if a baseline is the result."""
    if result.best is None or result.winning_baseline:
        return ""
    label = leading_figure(result.best, campaign.goals, campaign.ranked[0])
    return _sentence(result, result.comparisons, label, campaign.goals[label])


def sentences_on_member(result: CampaignResult, campaign: StoredCampaign, member: int) -> list[str]:
    """Say how the front's member with that number compares, in a sentence for each objective."""
    assert result.front is not None
    comparisons = result.front.comparisons[member]
    said = (_sentence(result, comparisons, one, campaign.goals[one]) for one in campaign.ranked)
    return [sentence for sentence in said if sentence]


def gains_and_losses(result: CampaignResult) -> dict[str, dict[str, list[str]]]:
    """For each baseline, list the figures in which the result is better, level and worse."""
    listed: dict[str, dict[str, list[str]]] = {}
    for name, by_label in result.comparisons.items():
        if name == result.winning_baseline or result.best is None:
            continue
        by_outcome: dict[str, list[str]] = {outcome: [] for outcome in OUTCOMES}
        for label, comparison in by_label.items():
            ours = number(comparison.ours, result.best.intervals.get(label))
            theirs = number(comparison.theirs, result.baselines[name].intervals.get(label))
            text = f"{label} {ours} against {theirs}"
            if comparison.interval:
                # The two intervals may overlap although the gain is clear, so its own is given.
                text += f" (a gain of {number(comparison.gain, comparison.interval)})"
            by_outcome[comparison.outcome].append(text)
        listed[name] = {outcome: texts for outcome, texts in by_outcome.items() if texts}
    return listed


def _sentence(
    result: CampaignResult, comparisons: Comparisons, label: str, goal: StoredGoal
) -> str:
    """Tell one figure against the strongest baseline within the limits, and then against the
    strongest outside them. This is empty if no baseline has the figure."""
    compared = {name: one[label] for name, one in comparisons.items() if label in one}
    if not compared:
        return ""
    is_raised = goal.direction == "max"
    strongest_first = sorted(compared, key=lambda name: compared[name].theirs, reverse=is_raised)
    within = [name for name in strongest_first if name not in result.outside_the_limits]
    outside = [name for name in strongest_first if name in result.outside_the_limits]
    wording = _WORDINGS.get(goal.objective, _ANY_OTHER)
    said = [
        f"{_change(compared[name], wording, is_raised)} than with {name}"
        for name in (*within[:1], *outside[:1])
    ]
    if len(within or outside) > 1:
        said[0] += ", the strongest baseline"
        if within and outside:
            said[0] += " within the limits"
    traffic = _traffic_in_words(goal)
    article = "an" if traffic[0] in "aeiou" else "a"
    subject = wording.subject.format(traffic=traffic, a_traffic=f"{article} {traffic}", label=label)
    return f"With this design, {subject} {', and '.join(said)}."


def _traffic_in_words(goal: StoredGoal) -> str:
    """A noun for a goal's traffic, such as "all-to-all" or "run of app.goal"."""
    name = goal.traffic[0].partition(":")[0] if len(goal.traffic) == 1 else "collective"
    return _TRAFFIC.get(name, f"run of {name}" if "." in name else name)


def _change(comparison: Comparison, wording: Wording, is_raised: bool) -> str:
    """The predicate for one comparison, such as "takes 20% less time" or "is no different"."""
    if comparison.outcome == "level":
        return "is no different"
    is_more = is_raised == (comparison.outcome == "better")
    way = wording.more if is_more else wording.less
    if not comparison.theirs:  # No share of nothing can be given.
        return wording.predicate.format(way)
    share = abs(comparison.gain / comparison.theirs)
    if share < 0.01:
        return wording.predicate.format(f"under 1% {way}")
    return wording.predicate.format(f"{share:.0%} {way}")
