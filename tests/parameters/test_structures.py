"""Every kind of parameter against its definition, and the model of its limits against a sieve."""

import random
from collections import Counter
from itertools import combinations, permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError
from optnet.parameters.combinations import Combinations
from optnet.parameters.declarations import declared_parameter
from optnet.parameters.formulas import Formula


def every_value(table):
    """All values of a declaration, by its definition in the manual."""
    if "count" in table:
        single = {key: value for key, value in table.items() if key != "count"}
        return [list(values) for values in product(every_value(single), repeat=table["count"])]
    if "permutation" in table:
        return [list(order) for order in permutations(range(table["permutation"]))]
    if "subset" in table:
        return [list(chosen) for chosen in combinations(range(table["of"]), table["subset"])]
    if "matching" in table:
        orders = every_value({"permutation": table["matching"]})
        return [one for one in orders if all(one[to] == n != to for n, to in enumerate(one))]
    return table.get("choices") or list(range(table["from"], table["to"] + 1))


def is_a_value(table, value):
    if "count" in table:
        single = {key: item for key, item in table.items() if key != "count"}
        return len(value) == table["count"] and all(is_a_value(single, one) for one in value)
    if "permutation" in table:
        return sorted(value) == list(range(table["permutation"]))
    if "subset" in table:
        is_sorted = value == sorted(set(value) & set(range(table["of"])))
        return is_sorted and len(value) == table["subset"]
    if "matching" in table:
        return len(value) == table["matching"] and all(
            value[b] == a != b for a, b in enumerate(value)
        )
    return value in every_value(table)


def space_of(tables, *limits):
    space = Combinations({name: declared_parameter(one, str) for name, one in tables.items()})
    space.set_limits(map(Formula, limits))
    return space


SMALL = [
    {"permutation": 1},
    {"permutation": 4},
    {"subset": 2, "of": 5},
    {"subset": 3, "of": 3},
    {"matching": 2},
    {"matching": 6},
    {"from": -1, "to": 1, "count": 3},
    {"choices": ["a", "b"], "count": 3},
    {"matching": 4, "count": 2},
    {"subset": 1, "of": 3, "count": 2},
]
singles = st.one_of(
    st.builds(dict, permutation=st.integers(1, 12)),
    st.builds(dict, matching=st.integers(1, 8).map(lambda pairs: 2 * pairs)),
    st.integers(1, 12).flatmap(lambda n: st.builds(dict, subset=st.integers(1, n), of=st.just(n))),
    st.integers(0, 9).map(lambda last: {"from": 0, "to": last}),
    st.just({"choices": ["a", "b", "c"]}),
)
declarations = singles | st.builds(lambda one, n: one | {"count": n}, singles, st.integers(1, 4))


@pytest.mark.parametrize("table", SMALL, ids=str)
def test_listing_and_drawing_reach_each_value_evenly(table):
    space, expected = space_of({"x": table}), sorted(every_value(table))
    assert sorted(space.values(row)["x"] for row in space.every_row()) == expected
    assert [space.values(space.row_of({"x": one}))["x"] for one in expected] == expected
    drawn = Counter(map(bytes, space.samples(300 * len(expected), np.random.default_rng(1))))
    assert len(drawn) == len(expected) and min(drawn.values()) > 230


@pytest.mark.parametrize("table", SMALL, ids=str)
def test_the_solvers_variables_have_the_same_values(table):
    space = space_of({"x": table})
    found = [space.values(row)["x"] for row in space.model.all_solutions(1000)]
    assert sorted(found) == sorted(every_value(table))


@given(st.lists(declarations, min_size=1, max_size=3), st.integers(0, 99), st.booleans())
def test_no_operator_leaves_its_kind(listed, seed, keeps_sums):
    tables = {f"p{number}": table for number, table in enumerate(listed)}
    space = space_of(tables, *(["p0 == p0"] if keeps_sums else []))
    rng = np.random.default_rng(seed)
    random.seed(seed)
    rows = space.samples(12, rng)
    near = space.neighbours(rows, rng)
    children = [space.child_within(a, b, rng) for a, b in zip(rows, rows[::-1], strict=True)]
    solved = space.model.nearest(near[0], None, rng)
    for row in (
        space.middle,
        *rows,
        *near,
        *children,
        space.neighbour_within(rows[0], rng),
        solved,
    ):
        assert space.holds(row)
        assert all(is_a_value(tables[name], value) for name, value in space.values(row).items())
    assert space.count < 30 or (near != rows).any(axis=1).mean() > 0.5


def test_a_child_of_matchings_has_only_its_parents_pairs():
    space, rng = space_of({"x": {"matching": 20}}), np.random.default_rng(1)
    mother, father = space.samples(2, rng)
    children = np.array([space.child_within(mother, father, rng) for _ in range(20)])
    assert ((children == mother) | (children == father)).all()


TABLES = {
    "order": {"permutation": 3},
    "chosen": {"subset": 2, "of": 4},
    "weight": {"from": 0, "to": 2, "count": 3},
    "a": {"from": -2, "to": 3},
    "b": {"choices": [0.5, 2, 3]},
}


@pytest.mark.parametrize(
    "limit",
    [
        "sum(weight) == 4 and order[0] < order[-1]",
        "sum(weight[1:]) >= weight[0] + a",
        "3 in chosen and 0 not in chosen",
        "(1 in chosen) + (2 in chosen) <= 1 - a",
        "sum(chosen) == a + 2",
        "max(weight) - min(weight) == 1",
        "a * b == 1 or a * a == 9",
        "a * b * weight[2] == 3",
        "abs(a - b) ** 2 <= weight[0]",
        "(a + 2) // b == 1 and (a + 2) % b > 0",
        "min(a, b, order[1]) == 0.5",
        "a // 2 == -1",
        "chosen[0] == order[order[0]]",
    ],
)
def test_a_limit_keeps_the_rows_that_python_does(limit, monkeypatch):
    every = (
        dict(zip(TABLES, one, strict=True)) for one in product(*map(every_value, TABLES.values()))
    )
    code = compile(limit, "limit", "eval")
    expected = {str(values) for values in every if eval(code, {}, values)}
    space = space_of(TABLES, limit)
    assert expected and {str(space.values(row)) for row in space.every_row()} == expected
    if not any(part in limit for part in (" or ", "a // 2", "chosen[0]")):  # These need a table.
        monkeypatch.setattr("optnet.parameters.model.MOST_TABULATED", 0)
    assert {str(space.values(row)) for row in space.model.all_solutions(20_000)} == expected


@pytest.mark.parametrize(
    ("tables", "limit"),
    [
        ({"a": {"from": 1, "to": 4096}, "b": {"from": 1, "to": 4096}}, "a * b == 8192"),
        ({"a": {"from": 0.0, "to": 1.0}, "b": {"from": 0.0, "to": 1.0}}, "a + 2 * b == 1"),
        ({"w": {"from": 0, "to": 999, "count": 20}}, "sum(w) == 1234 and w[0] == w[1] + 7"),
        ({"s": {"subset": 6, "of": 60}}, "sum(s) == 40 and 9 in s"),
        ({"p": {"permutation": 30}}, "p[0] == 7 and p[1] == 3 and sum(p[2:6]) == 100"),
        ({"m": {"matching": 30}}, "m[0] == 17 and m[1] == 20 and m[2] == 29"),
    ],
)
def test_every_operator_meets_a_limit_that_no_draw_hits(tables, limit):
    space, rng = space_of(tables, limit), np.random.default_rng(1)
    mother, father = space.samples(2, rng)
    near = [space.neighbour_within(mother, rng) for _ in range(4)]
    for row in (mother, father, *near, space.child_within(mother, father, rng)):
        assert Formula(limit).value(space.values(row))
    assert all((row != mother).any() for row in near)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"matching": 7}, "Give 8"),
        ({"subset": 9, "of": 4}, "Swap"),
        ({"subset": 2}, "missing"),
        ({"permutaton": 4}, "Did you mean 'permutation'"),
        ({"permutation": 4, "from": 1}, "unknown key"),
        ({"permutation": 4000, "count": 2}, "limit of 4,096"),
        ({"from": 0, "to": 1, "count": 0}, "count"),
    ],
)
def test_a_bad_declaration_is_refused(table, words):
    with pytest.raises(InputError, match=words):
        declared_parameter(table, lambda *keys: ".".join(keys))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x + 1", r"x is a list. Write x\[0\]"),
        ("x[3]", "from 0 to 2"),
        ("x[0.5]", "whole numbers"),
        ("sum(n)", "n is no list"),
        ("1 in n", "n is no list"),
    ],
)
def test_a_list_that_is_misused_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        Formula(text).value({"x": [2, 0, 1], "n": 1})
