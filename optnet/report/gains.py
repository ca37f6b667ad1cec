"""A result's stored comparisons in words: what it gains and loses against the baselines."""

import math
from collections.abc import Collection, Mapping, Sequence

from optnet.campaign.run_folder.campaign import StoredCampaign, StoredGoal
from optnet.campaign.run_folder.result import CampaignResult
from optnet.helpers.comparison import Comparison, Comparisons
from optnet.helpers.quantities import number

OUTCOMES = ("better", "level", "worse")
# How to speak of each simulated objective, with the times first. `change` is such as "20% less".
_SIMULATED = {
    "step-time": "A simulated {traffic} takes {change} time",
    "completion-time": "A simulated {traffic} takes {change} time",
    "latency": "A simulated packet takes {change} time",
    "throughput": "The simulated network sustains {change} traffic",
    "total-throughput": "The simulated network delivers {change} traffic",
}
_TRAFFIC = {"shift": "all-to-all", "training": "training step", "halo": "halo exchange"}


def opening_sentence(result: CampaignResult, campaign: StoredCampaign) -> str:
    """Sum up how the result compares. This is empty if there is nothing to compare it with.

    The first sentence gives the objectives in their order, up to the first that is not level,
    against the first of `ranked_rivals`. A simulated figure follows, and then every other figure
    in which that rival is better. Last comes the strongest baseline that keeps the same rules, if
    it is not that rival and beats the result, or if that rival breaks the rules.
    """
    if result.is_in_use or result.winning_baseline in result.in_use:
        return ""
    if not any(campaign.ranked[0] in compared for compared in result.comparisons.values()):
        return ""  # An interrupted run may not have measured its first objective.
    rivals = ranked_rivals(result, campaign)
    if not rivals or rivals[0] == result.winning_baseline:
        has_others = result.comparisons and not result.winning_baseline
        return "No baseline keeps the same rules as the result." if has_others else ""
    rival = rivals[0]
    subject = "front/0" if result.front else "the result"
    compared = result.comparisons[rival]
    told = _deciding_labels(compared, campaign.ranked)
    said = [_standing(result, rival, subject, {label: compared[label] for label in told})]

    label = simulated_figure(compared, campaign)
    if label and label not in told:
        said.append(_simulated_sentence(result, rivals, label, campaign))
        told.append(label)
    losses = [
        _in_words(label, one)
        for label, one in compared.items()
        if one.outcome == "worse" and label not in told
    ]
    if losses:
        said.append(f"Against {rival}, it is {_listed(losses)}.")

    strongest = next(iter(_within_the_rules(result, campaign)), rival)
    if strongest not in (rival, result.winning_baseline):
        compared = result.comparisons[strongest]
        deciding = {one: compared[one] for one in _deciding_labels(compared, campaign.ranked)}
        is_beaten = any(one.outcome == "worse" for one in deciding.values())
        if is_beaten or rival in result.outside_the_limits:
            said.append(_standing(result, strongest, "it", deciding))
    return " ".join(said)


def ranked_rivals(result: CampaignResult, campaign: StoredCampaign) -> list[str]:
    """Name the baselines that the result is fairly held against: those in use, and then those that
    keep the same rules. Each group is ranked by the objectives alone, with the strongest first."""
    by_strength = _by_strength(result.comparisons, campaign, campaign.ranked)
    in_use = [name for name in by_strength if name in result.in_use]
    return list(dict.fromkeys(in_use + _within_the_rules(result, campaign)))


def simulated_figure(labels: Collection[str], campaign: StoredCampaign) -> str | None:
    """Pick the chief simulated figure among `labels`: an objective if one is simulated, else a
    time, and else a throughput. Return None if none is simulated."""
    kinds = list(_SIMULATED)
    simulated = [label for label in labels if campaign.goals[label].objective in kinds]
    simulated.sort(key=lambda label: kinds.index(campaign.goals[label].objective))
    objectives = [label for label in campaign.ranked if label in simulated]
    return next(iter(objectives + simulated), None)


def sentences_on_member(result: CampaignResult, campaign: StoredCampaign, member: int) -> list[str]:
    """Say how the front's member with that number compares in all objectives: with each baseline
    in use, and with each that keeps the same rules and is the strongest in some objective."""
    assert result.front is not None
    comparisons = result.front.comparisons[member]
    rivals = [name for name in comparisons if name in result.in_use]
    for label in campaign.ranked:
        by_strength = _by_strength(comparisons, campaign, [label, *campaign.ranked])
        rivals += [name for name in by_strength if name not in result.outside_the_limits][:1]
    said = []
    for name in dict.fromkeys(rivals):
        compared = comparisons[name]
        parts = [
            _in_words(label, compared[label]) for label in campaign.ranked if label in compared
        ]
        if parts:
            said.append(f"Against {name}, it is {_listed(parts)}.")
    return said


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


def _by_strength(
    comparisons: Comparisons, campaign: StoredCampaign, labels: Sequence[str]
) -> list[str]:
    """Rank the baselines that have the first of the figures `labels`, with the strongest first.
    Each later figure breaks the ties of those before it."""

    def cost(name: str, label: str) -> float:
        """A baseline's value of a figure, with the sign that makes less better."""
        if label not in comparisons[name]:
            return math.inf
        value = comparisons[name][label].theirs
        return -value if campaign.goals[label].direction == "max" else value

    measured = [name for name, by_label in comparisons.items() if labels[0] in by_label]
    return sorted(measured, key=lambda name: [cost(name, label) for label in labels])


def _within_the_rules(result: CampaignResult, campaign: StoredCampaign) -> list[str]:
    """Name the baselines that keep the result's rules, from the strongest in the objectives."""
    by_strength = _by_strength(result.comparisons, campaign, campaign.ranked)
    return [name for name in by_strength if name not in result.outside_the_limits]


def _deciding_labels(compared: Mapping[str, Comparison], ranked: Sequence[str]) -> list[str]:
    """The objectives in their order, up to and with the first in which the two designs differ."""
    labels = []
    for label in ranked:
        if label in compared:
            labels.append(label)
            if compared[label].outcome != "level":
                break
    return labels


def _standing(
    result: CampaignResult, rival: str, subject: str, compared: Mapping[str, Comparison]
) -> str:
    """The sentence that says what `rival` is, and how `subject` stands to it in these figures."""
    if rival not in result.in_use:
        role = "the strongest baseline that keeps the same rules"
    elif rival in result.given_loops:
        role = "in use, but it can deadlock"
    elif rival in result.outside_the_limits:
        role = "in use, but not held to the same rules"
    else:
        role = "in use"
    parts = [_in_words(label, one) for label, one in compared.items()]
    return f"Against {rival} ({role}), {subject} is {_listed(parts)}."


def _in_words(label: str, comparison: Comparison) -> str:
    """One comparison as a phrase, such as "12% better in max-load (28 against 32)"."""
    ours, theirs = number(comparison.ours), number(comparison.theirs)
    if comparison.outcome != "level":
        return f"{_by_share(comparison, comparison.outcome)} in {label} ({ours} against {theirs})"
    if ours == theirs:
        return f"level in {label} ({ours})"
    return f"level in {label} ({ours} against {theirs}, within the noise)"


def _simulated_sentence(
    result: CampaignResult, rivals: Sequence[str], label: str, campaign: StoredCampaign
) -> str:
    """Tell the simulated figure `label` against the first of `rivals`, and also against the best of
    them in that figure, if that is another and beats the result."""
    goal = campaign.goals[label]
    rival = rivals[0]
    comparison = result.comparisons[rival][label]
    wording = _SIMULATED[goal.objective]
    clause = wording.format(traffic=_traffic_in_words(goal), change=_change(comparison, goal))
    sentence = f"{clause} {'as' if comparison.outcome == 'level' else 'than'} with {rival}"
    by_strength = _by_strength(result.comparisons, campaign, [label])
    best = next(name for name in by_strength if name in rivals)
    if best != rival and result.comparisons[best][label].outcome == "worse":
        sentence += f", and {_change(result.comparisons[best][label], goal)} than with {best}"
    alike = [one for one in campaign.goals.values() if one.objective == goal.objective]
    return f"{sentence} ({label})." if len(alike) > 1 else f"{sentence}."


def _traffic_in_words(goal: StoredGoal) -> str:
    """A noun for a goal's traffic, such as "all-to-all" or "run of app.goal"."""
    names = {traffic.partition(":")[0] for traffic in goal.traffic}
    name = names.pop() if len(names) == 1 else "collective"
    return _TRAFFIC.get(name, f"run of {name}" if "." in name else name)


def _change(comparison: Comparison, goal: StoredGoal) -> str:
    """How the result's value differs from the rival's, such as "20% less" or "about as much"."""
    if comparison.outcome == "level":
        return "about as much"
    is_more = (goal.direction == "max") == (comparison.outcome == "better")
    return _by_share(comparison, "more" if is_more else "less")


def _by_share(comparison: Comparison, word: str) -> str:
    """Put the difference, as a share of the rival's value, before a word such as "better"."""
    if not comparison.theirs:  # No share of nothing can be given.
        return word
    share = abs(comparison.gain / comparison.theirs)
    return f"under 1% {word}" if share < 0.01 else f"{share:.0%} {word}"


def _listed(parts: Sequence[str]) -> str:
    """Join phrases as "a, b, and c"."""
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])}, and {parts[-1]}"
