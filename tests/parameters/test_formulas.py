"""Formulas are exact and lazy, whether they are scored, listed or solved."""

import math
from itertools import product

import pytest

from optnet import InputError, run_campaign
from optnet.parameters.formulas import Formula
from tests.problems.parameters.test_parameters import campaign

WINDOWS = {"window": [4, 8, "auto"]}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0 if window == 'auto' else window / 2", 0),
        ("window == 'auto' or window > 4", 1),
        ("window != 'auto' and window > 4", 0),
        ("'auto' != window < 9", 0),
        ("1 < 0 < window", 0),
        ("('auto' if 1 else 2) == window", 1),
        ("1000000000000 * 900 + 1", 900_000_000_000_001),
        ("1e12 * 3 + 1 > 3e12", 1),
        ("1e17 + 1 - 1e17", 1),
        ("0.1 + 0.2 - 0.3 == 0", 1),
        ("0.3 // 0.1 + floor(4.35 * 100)", 438),
        ("sqrt(2) ** 2 == 2", 1),
        ("min(1 / 0, 5)", 5),
        ("sqrt(-1) < 1 or sqrt(-1) >= 1", 0),
        ("-(1e299 * 1e299) * sqrt(2)", -math.inf),
    ],
)
def test_values(text, value):
    assert Formula(text).value({"window": "auto"}) == value


def test_a_branch_that_is_taken_still_refuses_a_text():
    with pytest.raises(InputError, match="window is text"):
        Formula("0 if window == 4 else window / 2").value({"window": "auto"})


@pytest.mark.parametrize("driver", ["bayesian", "exhaustive", "cpsat"])
def test_a_choice_may_be_a_text_or_a_number(driver):
    delay = "0 if window == 'auto' else window / 2"
    result = run_campaign(campaign(WINDOWS, delay, driver=driver), jobs=1)
    assert (result.status, result.best.objectives[delay], result.failed) == ("optimal", 0, 0)
    limit = "window != 'auto' and window > 4"
    result = run_campaign(campaign(WINDOWS, delay, limits=[limit], driver=driver), jobs=1)
    assert (result.status, result.best.parameters, result.failed) == ("optimal", {"window": 8}, 0)


@pytest.mark.parametrize("driver", ["exhaustive", "cpsat"])
def test_a_constraint_sees_a_choice_as_it_is_filled_in(driver):
    space = {"n": [1, 2, 3], "name": ["plain", "lanes={n}"]}
    result = run_campaign(campaign(space, "n", limits=["name == 'lanes=2'"], driver=driver), jobs=1)
    assert (result.status, result.best.parameters) == ("optimal", {"n": 2, "name": "lanes=2"})


def test_an_optimum_is_exact_beyond_the_digits_of_a_float():
    space = {"a": [100_000, 100_001], "b": {"from": 0, "to": 4}}
    result = run_campaign(campaign(space, "1e12 * a + abs(b - 1)", driver="exhaustive"), jobs=1)
    assert (result.status, result.best.parameters) == ("optimal", {"a": 100_000, "b": 1})


def test_cpsat_proves_the_true_price_of_links_in_bits_a_second():
    space = {name: {"from": 0, "to": 7} for name in ("ethernet", "fdr10", "fdr")}
    space |= {"panels": [4, 16], "hdr": {"from": 0, "to": 7}}
    price = "13*ethernet + 25*fdr10 + 18*fdr + 4*panels + 12*hdr"
    limits = [
        "10000000000*ethernet + 10312500000*fdr10 + 54545454545*fdr + 200000000000*hdr"
        " >= 1090000000000",
        "fdr10 + 2*fdr + 3*panels >= 30",
    ]
    rows = product(range(8), range(8), range(8), [4, 16], range(8))
    every = (dict(zip(space, row, strict=True)) for row in rows)
    least = min(eval(price, one) for one in every if eval(" and ".join(limits), one))
    tables = campaign(space, price, limits=limits, driver="cpsat", evaluations=6)
    result = run_campaign(tables, jobs=1)
    assert (result.status, result.best.objectives[price]) == ("optimal", least)
    assert result.bounds[price] == least == 136


def test_cpsat_keeps_its_solutions_when_it_has_nothing_to_minimise():
    space = {"a": {"from": 0, "to": 2}, "b": {"from": 0, "to": 7}, "c": [0, 7, 13]}
    limits = [
        "0*a + 7057154742*b + 150293997483*c != 1059115137124",
        "9*a + 18*b + 23*c >= 189",
        "-19*a + 3*b + 6*c != 27",
    ]
    tables = campaign(space, "sqrt(a * b)", limits=limits, driver="cpsat", evaluations=3)
    result = run_campaign(tables, jobs=1)
    assert (result.status, result.evaluations) == ("feasible", 3)


def test_a_model_that_has_to_round_keeps_every_solution():
    space = {"a": {"from": 0, "to": 10**9}, "b": {"from": 0, "to": 10**9}}
    limits = ["999999999989 * a + 0.001 * b == 999999999989 * 7 + 0.003"]
    tables = campaign(space, "a", limits=limits, driver="cpsat", evaluations=2)
    result = run_campaign(tables, jobs=1)
    assert result.status != "infeasible" and result.bounds["a"] <= 7


def test_cpsat_proves_a_highest_value_and_shows_no_lower_bound_for_it():
    space = {name: {"from": 0, "to": 999} for name in "ab"}
    tables = campaign(space, limits=["2 * a + 3 * b <= 1001"], driver="cpsat", evaluations=3)
    tables["objective"] = [{"name": "gain", "formula": "3 * a + 4 * b + 1", "direction": "max"}]
    result = run_campaign(tables, jobs=1)
    most = max(3 * a + 4 * ((1001 - 2 * a) // 3) + 1 for a in range(501))
    assert (result.status, result.best.objectives["gain"], result.bounds) == ("optimal", most, {})
