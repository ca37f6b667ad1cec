"""The expected gain in hypervolume, against moocore's hypervolume of drawn points."""

import moocore
import numpy as np
import pytest

import optnet as api
from optnet.searches.improvement import FAR_BELOW, Boxes


@pytest.mark.parametrize("objectives", [2, 3, 4])
def test_the_expected_volume_is_the_mean_gain_of_drawn_points(objectives):
    rng = np.random.default_rng(objectives)
    front, reference = rng.random((7, objectives)), np.full(objectives, 1.1)
    boxes = Boxes(np.full((1, objectives), FAR_BELOW), reference[None])
    for member in front:
        boxes = boxes.without_those_beaten_by(member)
    mean, deviation = rng.random(objectives) / 2, 0.05 + rng.random(objectives) / 5
    before = moocore.hypervolume(front, ref=reference)
    drawn = rng.normal(mean, deviation, (4000, objectives))
    gains = [moocore.hypervolume([*front, one], ref=reference) - before for one in drawn]
    (expected,) = boxes.expected_volume(mean[:, None], deviation[:, None] ** 2)
    assert expected == pytest.approx(np.mean(gains), abs=4 * np.std(gains) / len(gains) ** 0.5)


def test_a_front_with_a_closed_form_is_nearly_filled():
    """The front is f2 = 1 - sqrt(f1), which leaves 2/3 of the unit square above it."""
    second = "(1 + 3 * (y + z)) * (1 - sqrt(x / (1 + 3 * (y + z))))"
    unit = {"from": 0.0, "to": 1.0}
    result = api.run_campaign(
        {
            "problem": {"kind": "parameters", "parameters": dict.fromkeys("xyz", unit)},
            "search": {"evaluations": 40, "pareto": True},
            "objective": [{"formula": one, "reference": 1} for one in ("x", second)],
        },
        jobs=1,
    )
    assert 0.6 < result.front.hypervolume < 2 / 3
