import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_itr.study import disclosure
from bayes_itr.study.times import coarsen_follow_up, earliest_time

NUMBERS = st.one_of(st.integers(-3, 3).map(float), st.floats(-1e150, 1e150), st.floats(0, 100), st.just(np.nan))


def compute_bounds(values):
    rows = np.array([values], dtype=float)
    extremes = np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)
    lowest, highest = disclosure.coarsen_range(*extremes, *disclosure.find_inner_range(rows))
    return lowest.item(), highest.item()


@given(st.lists(st.tuples(NUMBERS, st.integers(1, 6)), min_size=1, max_size=20))
def test_a_bound_is_exact_if_five_share_it_and_else_strictly_outside(repeats):
    values = np.repeat(*map(np.array, zip(*repeats, strict=True)))
    lowest, highest = compute_bounds(values)
    recorded = values[~np.isnan(values)]
    if not len(recorded):
        assert np.isnan([lowest, highest]).all()
        return
    assert -np.inf < lowest <= recorded.min() and recorded.max() <= highest < np.inf
    assert (lowest == recorded.min()) == (np.sum(recorded == recorded.min()) >= 5)
    assert (highest == recorded.max()) == (np.sum(recorded == recorded.max()) >= 5)


@given(st.floats(100, 1e9))
def test_a_wide_interval_of_extremes_gives_the_same_bound(extreme):
    ages = np.linspace(30.5, 80.5, 200)
    bound = compute_bounds([*ages, extreme])[1]
    assert compute_bounds([*ages, bound - 0.01 * (bound - 80)])[1] == bound
    assert compute_bounds([*ages, bound - 0.2 * (bound - 80)])[1] == bound
    assert bound - 70 < 2 * (extreme - 70)


def test_the_lower_bound_of_a_skewed_positive_covariate_stays_positive():
    assert compute_bounds(np.geomspace(42, 2000, 300))[0] == 20


def test_smoothed_quantiles_hold_no_single_value_and_follow_the_units():
    values = np.random.default_rng(1).lognormal(size=200)
    levels = np.array([0, 0.01, 0.25, 0.9, 1])
    smoothed = disclosure.smooth_quantiles(values, levels)
    assert not np.isin(smoothed, values).any()
    assert smoothed[2:4] == pytest.approx(np.quantile(values, levels[2:4]), rel=0.05)
    assert disclosure.smooth_quantiles(7 - 3 * values, 1 - levels) == pytest.approx(7 - 3 * smoothed)
    assert disclosure.smooth_quantiles(np.repeat([0.1, 0.2, 9], [5, 5, 1]), [0, 0.4, 0.5]).tolist() == [0.1, 0.1, 0.2]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([5, 9, 7], {"a": [0], "b": [1], "c": [2]}),
        ([3, 9, 2], {"b": [1], "(2 other levels)": [0, 2]}),
        ([1, 9, 7], {"b": [1], "c or a rarer level": [2, 0]}),
        ([1, 9, 1], {"b or a rarer level": [1, 0, 2]}),
        ([1, 2, 1], {}),
    ],
)
def test_small_groups_are_pooled_until_the_pool_has_five(sizes, expected):
    groups = disclosure.pool_small_groups("abc", np.array(sizes))
    assert {label: indices.tolist() for label, indices in groups.items()} == expected


def test_times_are_exact_only_if_five_patients_share_them():
    time, arm = np.linspace(0.37, 531.7, 40), np.arange(40) % 2
    assert coarsen_follow_up(time, arm, 100) == 500
    assert coarsen_follow_up(np.minimum(time, 333), arm, 100) == 333
    assert 0.37 / 4 < earliest_time(time) < 0.37 / 2
    assert earliest_time(np.append(time, [0.37] * 4)) == 0.37 / 2
