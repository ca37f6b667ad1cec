"""The one comparison, against SciPy's tests of means."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from optnet.helpers.comparison import compare


@given(st.integers(0, 10**6), st.integers(2, 12), st.floats(-2, 2), st.booleans())
def test_series_are_judged_as_by_the_paired_t_test(seed, count, shift, higher_is_better):
    rng = np.random.default_rng(seed)
    shared_luck = rng.normal(100, 30, count)
    ours = shared_luck + rng.normal(shift, 1, count)
    theirs = shared_luck + rng.normal(0, 1, count)
    found = compare(ours.tolist(), theirs.tolist(), higher_is_better=higher_is_better)
    test = stats.ttest_rel(ours, theirs) if higher_is_better else stats.ttest_rel(theirs, ours)
    ends = found.gain - found.interval, found.gain + found.interval
    assert ends == pytest.approx(tuple(test.confidence_interval()))
    expected = "better" if test.statistic > 0 else "worse"
    assert found.outcome == (expected if test.pvalue < 0.05 else "level")
    mirrored = compare(theirs.tolist(), ours.tolist(), higher_is_better=higher_is_better)
    assert (mirrored.gain, mirrored.interval) == pytest.approx((-found.gain, found.interval))


def test_an_exact_value_meets_a_series_as_in_the_test_of_one_mean():
    theirs = [9.0, 11.5, 10.0, 12.0]
    found = compare(7, theirs, higher_is_better=False)
    low, high = stats.ttest_1samp(theirs, 7).confidence_interval()
    assert (found.theirs - found.interval, found.theirs + found.interval) == pytest.approx(
        (low, high)
    )
    assert found.outcome == "better"
    assert compare(theirs, 7, higher_is_better=False).outcome == "worse"


def test_seeds_that_only_one_side_has_do_not_enter_the_gain():
    found = compare([1, 2, 3, 50, 60, 70], [2, 3, 4], higher_is_better=False)
    assert (found.gain, found.interval, found.ours) == (1, 0, 31)


def test_rounding_is_no_gain_but_whole_numbers_are_exact():
    assert compare(0.3, 0.1 + 0.2, higher_is_better=False).outcome == "level"
    assert compare(10**12, 10**12 + 1, higher_is_better=False).outcome == "better"


def test_a_gain_within_the_resolution_is_level_however_steady():
    ours, theirs = [1.01] * 5, [1.0] * 5
    assert compare(ours, theirs, higher_is_better=True).outcome == "better"
    assert compare(ours, theirs, higher_is_better=True, resolution=0.02).outcome == "level"
