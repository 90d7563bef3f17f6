import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_generic

import bayes_itr as bi
from bayes_itr.evaluation.subgroups.factors import _factor
from bayes_itr.evaluation.subgroups.observed import Estimates, holm

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "markers.py"))


def test_correction_stops_false_interactions_and_keeps_a_real_one():
    none, real = (
        pd.DataFrame([BENCHMARK["tests"](seed, **options) for seed in range(trials)]).mean()
        for options, trials in zip(BENCHMARK["FACTORS"].values(), (60, 20), strict=False)
    )
    assert none.uncorrected > 0.5 and none.corrected <= 0.05 and real.the_first_factor >= 0.8


def test_shrunken_estimates_have_under_half_the_squared_error():
    found = pd.DataFrame([BENCHMARK["shrinkage"](seed) for seed in range(3)]).mean()
    assert found.shrunken_error < found.raw_error / 2 and found.band_covers_all == 1


def test_the_interaction_test_is_welchs_and_the_correction_holms():
    means, variances, sizes = np.array([0.1, 0.9, 0.4]), np.array([1, 2.0, 0.5]), np.array([20, 9, 40])
    expected = anova_generic(means, variances, sizes).pvalue
    assert Estimates(means, variances / sizes, sizes - 1).p_value() == pytest.approx(expected)
    p_values = [0.04, 0.001, 0.7, 0.03, 0.6]
    assert holm(np.array([np.nan, *p_values]))[1:] == pytest.approx(multipletests(p_values, method="holm")[1])


def test_estimates_are_the_subgroups_own_means(table, make_study, outcome):
    table.loc[1000:1040, "marker"] = np.nan
    fit = bi.fit(study := make_study(outcome=outcome), seed=1)
    found = bi.subgroups(fit, by={"Marker": [4, 6], "site": []})
    summary, benefit = found.summary(), fit.benefit().mean(["chain", "draw"]).to_pandas()
    overall = summary.loc["(all patients)"].droplevel(0)[["estimate", "lower", "upper"]]
    assert np.allclose(overall, fit.arm_benefits())
    scale = (overall.upper - overall.lower).mean()
    for level, own in {"≤ 4": table.marker <= 4, "> 6": table.marker > 6, "(missing)": table.marker.isna()}.items():
        row = summary.loc["marker", level, "drug A"]
        assert row.patients == own.sum()
        assert row.estimate == pytest.approx(benefit["drug A"][own].mean(), abs=0.02 * scale)
        if outcome.kind != "survival":
            means = pd.Series(study.y, table.index)[own].groupby(table.arm).mean()
            assert row.raw == pytest.approx(outcome.sign * (means["drug A"] - means["placebo"]))
    flagged = found.tests().flagged.groupby("factor").any()
    assert flagged["marker"] and not flagged["site"]


def test_the_band_holds_for_all_patients_at_once_and_follows_the_threshold():
    trial = bi.simulate.trial(800, 5, effects=[lambda x: x.x2], seed=1)
    fit = bi.fit(trial.study(threshold=0.5), seed=1)
    patients, draws = bi.subgroups(fit).patients(), fit.benefit().values[..., 0]
    inside = (patients.lower.values <= draws) & (draws <= patients.upper.values)
    assert inside.all(axis=2).mean() == pytest.approx(0.95, abs=0.002)
    true = trial.data.x2.groupby(patients.status)
    assert true.min()["benefit"] > 0.5 > true.max()["no_benefit"] and true.size().min() > 50


def test_raw_estimates_in_a_cohort_are_free_of_confounding():
    options = {"baseline": lambda x: 2 * x.x1, "effects": [0.5], "confounding": [lambda x: x.x1 * (x.x2 > 0)]}
    found = bi.subgroups(bi.fit(bi.simulate.trial(2000, 2, **options, seed=1).study(), seed=1), {"x2": 0})
    assert found.summary().raw.tolist() == pytest.approx([0.5] * 3, abs=0.15) and not found.tests().flagged.any()


def test_what_the_model_cannot_follow_is_flagged_and_noted():
    trial = bi.simulate.trial(900, 3, effects=[lambda x: np.abs(x.x2) + (x.x3 > 0)], seed=1)
    found = bi.subgroups(bi.fit(trial.study(predictive=["x1", "x2"]), bi.GLM(), seed=1), ["x*"])
    assert found.tests().flagged.tolist() == [False, True, True]
    assert "not told that 'x3'" in found.notes[0] and "varies with 'x2', 'x3' in a way" in found.notes[1]
    assert found.counts()["undecided"] == 900 and set(found.summary().status) == {"undecided"}
    labels = [label.get_text() for label in found.plot(most=6).axes[0].get_yticklabels()]
    assert labels[-2:] == ["x2", "x3"] and "x1" not in labels


def test_small_subgroups_with_rare_events_raise_no_false_flags():
    options = BENCHMARK["FACTORS"]["Factors split 90:10, risks of 1% and 10%"]
    assert not any(BENCHMARK["tests"](seed, **options)["corrected"] for seed in range(15))


def test_dropout_by_a_factor_that_is_no_covariate_does_not_bias_its_subgroups():
    options = {"baseline": lambda x: 1.0 * (x.x2 > 0), "effects": [0], "horizon": 3, "censoring": 0.4}
    trial = bi.simulate.trial(3000, 2, kind="survival", dropout=lambda x: 2 * x.arm * (x.x2 > 0), **options, seed=1)
    found = bi.subgroups(bi.fit(trial.study(predictive=["x1"]), seed=1).thinned(400), {"x2": 0}).summary()
    assert found.raw["x2"].tolist() == pytest.approx([0, 0], abs=0.15)


def test_odd_covariates_and_bad_requests(table, make_study):
    table = table.assign(same=1, empty=np.nan, rare=table.index == 1000)
    fit = bi.fit(make_study(table, predictive=["same", "empty", "rare"], prognostic=[]), seed=1)
    found = bi.subgroups(fit)
    assert found.tests().p_value.isna().all() and np.isnan(found.summary().raw["rare", "True", "drug A"])
    assert "too few to test" in [text.get_text() for text in found.plot().axes[0].texts]
    for by, message in [(["arm"], "is the treatment"), ({"site": [1]}, "categories"), ({"age": [500]}, "No patient")]:
        with pytest.raises(bi.InputError, match=message):
            bi.subgroups(fit, by)
    with pytest.raises(bi.InputError, match="needs a Bayesian fit"):
        bi.subgroups(fit.study)


@given(st.lists(st.floats(-1e9, 1e9, allow_subnormal=False) | st.sampled_from([0, 1]), min_size=6, max_size=60))
def test_a_subgroups_printed_limits_hold_exactly_its_patients(values):
    factor = _factor("x", None, values := np.array(values, dtype=float), [])
    for code, level in enumerate(factor.levels):
        holds = np.ones(len(values), dtype=bool)
        for *sign, limit in map(str.split, level.split(", ")):
            holds &= {"≤": np.less_equal, ">": np.greater, "": np.equal}["".join(sign)](values, float(limit))
        assert holds.any() and holds.tolist() == (factor.codes == code).tolist()
