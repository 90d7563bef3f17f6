import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_itr as bi
from bayes_itr.scores.bounds import Bounds

RISK = bi.Binary("y", event=1, better="lower")


@given(st.integers(-300, 300), st.integers(1, 300), st.sampled_from([1, 2.5]))
def test_an_estimate_is_unchanged_or_nan_and_its_interval_is_intersected(percent, margin_percent, horizon):
    estimate = percent / 100
    lower = (percent - margin_percent) / 100
    upper = (percent + margin_percent) / 100
    bounds = Bounds.for_difference(bi.Survival("time", "status", event=1, horizon=horizon, better="higher"))
    table = pd.DataFrame({"estimate": [estimate], "lower": [lower], "upper": [upper]})
    expected_estimate = estimate if abs(estimate) <= horizon else np.nan
    is_disjoint = lower >= horizon or upper <= -horizon
    expected_limits = [np.nan, np.nan] if is_disjoint else [max(lower, -horizon), min(upper, horizon)]
    np.testing.assert_array_equal(
        bounds.restrict_table(table, "estimate").iloc[0], [expected_estimate, *expected_limits]
    )


def test_rounding_error_at_a_bound_is_not_masked():
    np.testing.assert_array_equal(Bounds.for_mean(RISK).mask_estimates([1 + 1e-15, -1e-15, 1.001]), [1, 0, np.nan])


def test_thresholds_extend_the_range_in_the_worse_direction():
    assert Bounds.for_mean(RISK, [0, 0.1]) == pytest.approx((0, 1.1))
    assert Bounds.for_mean(bi.Binary("y", event=1, better="higher"), [0, 0.1]) == pytest.approx((-0.1, 1))
    assert Bounds.for_difference(RISK, [0, 0.1]) == pytest.approx((-1.1, 1.1))


def test_a_continuous_outcome_is_unbounded():
    outcome = bi.Continuous("y", better="higher")
    for bounds in (Bounds.for_mean(outcome), Bounds.for_difference(outcome)):
        assert bounds.mask_estimates([-1e30, 1e30]).tolist() == [-1e30, 1e30]
