"""The comparisons of a `result.json` of format 4 or earlier, which stored none.

Such a result kept no values by seed, so they cannot be paired now. The two intervals are added
instead, which errs towards "level". Two comparisons were stored paired, and are taken as they are:
the result's `gain`, and the time of adaptive routing.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from optnet.helpers.comparison import Comparison, Comparisons, compare, comparisons_to_json

_ADAPTIVE, _BESIDE_ADAPTIVE = "adaptive", "beside-adaptive"
Json = dict[str, Any]


def with_comparisons(result: Json, campaign: Json) -> Json:
    """Add the comparisons to a result. `campaign` is its `campaign.json`, already migrated."""
    raised = {label for label, goal in campaign["goals"].items() if goal["direction"] == "max"}
    of_best = _unpaired(result["best"], result, raised)
    _take_stored_pairings(of_best, result)
    facts = [_with_outcome(fact, of_best, result, campaign) for fact in result["facts"]]
    outside = _outside_the_limits(of_best, result["gain"], raised)
    outside += _breaking_the_rules(result, campaign["campaign"])
    added = {
        "comparisons": comparisons_to_json(of_best),
        "outside_the_limits": list(dict.fromkeys(outside)),
        "in_use": [name for name in result["baselines"] if _was_in_use(name, campaign)],
        "facts": facts,
    }
    if front := result["front"]:
        others = [_unpaired(member, result, raised) for member in front["members"][1:]]
        added["front"] = front | {
            "comparisons": [comparisons_to_json(one) for one in (of_best, *others)]
        }
    return result | added


def _unpaired(ours: Json | None, result: Json, raised: set[str]) -> Comparisons:
    """Compare the stored figures `ours` with each baseline of `result`, by means and intervals."""
    comparisons: Comparisons = {}
    if ours is None or ours["problem"]:
        return comparisons
    for name, theirs in result["baselines"].items():
        their_intervals = result["baseline_intervals"][name]
        for label, value in ours["objectives"].items():
            if label in theirs:
                of_means = compare(value, theirs[label], higher_is_better=label in raised)
                interval = ours["intervals"].get(label, 0) + their_intervals.get(label, 0)
                comparisons.setdefault(name, {})[label] = replace(of_means, interval=interval)
    return comparisons


def _take_stored_pairings(comparisons: Comparisons, result: Json) -> None:
    """Put the gains that the result stored paired in place of the unpaired ones."""

    def put(name: str, label: str, gain: float, interval: float) -> None:
        if unpaired := comparisons.get(name, {}).get(label):
            comparisons[name][label] = Comparison(unpaired.ours, unpaired.theirs, gain, interval)

    for fact in result["facts"]:
        if fact["kind"] == _BESIDE_ADAPTIVE:
            ours = result["best"]["objectives"][fact["label"]]
            put(_ADAPTIVE, fact["label"], (fact["ratio"] - 1) * ours, fact["interval"] * ours)
    if gain := result["gain"]:
        put(gain["baseline"], gain["objective"], gain["mean"], gain["interval"])


def _with_outcome(fact: Json, comparisons: Comparisons, result: Json, campaign: Json) -> Json:
    """Bring the fact about adaptive routing up to date, and return any other as it is.

    Every problem used to have that fact. Those that no longer do keep its sentence.
    """
    if fact["kind"] != _BESIDE_ADAPTIVE:
        return fact
    comparison = comparisons.get(_ADAPTIVE, {}).get(fact["label"])
    if comparison and campaign["campaign"]["problem"]["kind"] == "lash-layers":
        return fact | {"outcome": comparison.outcome}
    said = (line for line in result["outputs"] if line.startswith("Adaptive routing is"))
    return {"kind": "remark", "text": " ".join(said)}


def _outside_the_limits(comparisons: Comparisons, gain: Json | None, raised: set[str]) -> list[str]:
    """Name the baselines that are known to lie outside the limits.

    Those are adaptive routing, and any baseline that is stronger than the one named by `gain`.
    """
    outside = [name for name in comparisons if name == _ADAPTIVE]
    if gain is None or gain["baseline"] not in comparisons:
        return outside
    label = gain["objective"]
    sign = -1 if label in raised else 1
    costs = {name: sign * one[label].theirs for name, one in comparisons.items() if label in one}
    stronger = [name for name, cost in costs.items() if cost < costs[gain["baseline"]]]
    return list(dict.fromkeys(outside + stronger))


def _breaking_the_rules(result: Json, tables: Json) -> list[str]:
    """Name the baselines whose stored figures show that they can deadlock, break a constraint, have
    more lanes than were allowed, or detour where the result might not."""
    problem = tables["problem"]
    limits = [
        (row.get("label") or row["name"], row.get("at_least"), row.get("at_most"))
        for row in tables.get("constraint", [])
    ]
    if problem["kind"] == "lash-layers":
        limits.append(("lanes", None, problem.get("lanes")))
        if not problem.get("detours") and result["best"]:
            limits.append(("stretch", None, result["best"]["objectives"].get("stretch")))
    breaking = [name for name in result["baselines"] if name in result.get("given_loops", {})]
    for name, figures in result["baselines"].items():
        for label, at_least, at_most in limits:
            if label not in figures:
                continue
            is_too_low = at_least is not None and figures[label] < at_least
            if is_too_low or (at_most is not None and figures[label] > at_most):
                breaking.append(name)
    return breaking


def _was_in_use(name: str, campaign: Json) -> bool:
    """Whether a baseline was the start of a repair or of a search of parameters, or was read from
    a file or a folder."""
    if name == "previous, mended":
        return True
    if name == "start" and campaign["campaign"]["problem"]["kind"] == "parameters":
        return True
    path = os.path.relpath(Path(campaign["folder"], name), campaign["folder"])
    return any(one == path or one.startswith(path + os.sep) for one in campaign["inputs"])
