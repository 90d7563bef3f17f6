"""The default model follows cut-offs, curves and pairs, and loses little where lines will do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_itr as bi
from bayes_itr.bayes.basis.basis import expanded
from bayes_itr.bayes.convergence import sample_until_converged
from bayes_itr.bayes.models import default_method

FLEXIBLE = bi.GLM(basis="flexible")
SHAPES = {
    "cut-off": lambda x: 1.2 * (x.x2 > 0.4) - 0.5,
    "U": lambda x: 0.6 * (x.x2**2 - 1),
    "subgroup": lambda x: 1.6 * ((x.x2 > 0) & (x.x3 < 0.3)) - 0.6,
    "product": lambda x: 0.8 * x.x2 * x.x3,
}


def regret(fit, trial, new):
    truth = trial.expected(new)
    chosen = fit.thinned(100).predict(new).to_numpy().argmax(axis=1)
    return (truth.max(axis=1) - truth[np.arange(len(new)), chosen]).sum() / np.ptp(truth, axis=1).sum()


def quick_regret(method, seed, **options):
    trial = bi.simulate.trial(seed=seed, **options)
    new = bi.simulate.trial(1000, len(trial.covariates), seed=0).data
    return regret(method.refit(trial.study(), seed), trial, new)


@pytest.mark.parametrize("shape", SHAPES)
def test_regret_is_a_fraction_of_a_straight_lines(shape):
    flexible, linear = (
        np.mean([quick_regret(method, seed, patients=700, effects=[SHAPES[shape]]) for seed in range(4)])
        for method in (FLEXIBLE, bi.GLM())
    )
    assert flexible < 0.04
    assert flexible < linear / 4


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"kind": "binary", "patients": 2500}, FLEXIBLE),
        ({"kind": "survival", "patients": 800}, bi.FlexibleSurvival(basis="flexible")),
        ({"kind": "survival", "patients": 800, "distribution": "weibull"}, bi.Cox(basis="flexible")),
        ({"kind": "survival", "patients": 800}, bi.AFT(basis="flexible")),
        ({"covariates": 1000, "patients": 600}, FLEXIBLE),
    ],
)
def test_a_u_shape_is_found_under_every_likelihood_and_among_many_markers(options, method):
    assert quick_regret(method, 1, effects=[SHAPES["U"]], **options) < 0.05


def test_a_subgroup_of_a_number_and_a_level_is_found():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"age": rng.normal(size=600), "site": rng.choice(["north", "south", "west"], 600)})
    effect = [lambda x: 2.5 * ((x.age > 0) & (x.site != "west")) - 1]
    trial = bi.simulate.trial(covariates=table, effects=effect, seed=2)
    terms = bi.fit(trial.study(), seed=1).coefficients().estimate
    corners = terms.filter(regex=r"^arm\[1\]:\(age > .*\):\(not site\[west\]\)")
    assert corners.sum() == pytest.approx(2.5, abs=0.5)


def test_a_straight_effect_loses_next_to_nothing():
    flexible, linear = (np.mean([quick_regret(one, seed) for seed in range(12)]) for one in (FLEXIBLE, bi.GLM()))
    assert flexible < linear + 0.01


def test_many_small_effects_do_better_than_under_a_plain_horseshoe():
    options = {"covariates": 15, "effects": [lambda x: 0.2 * x.sum(axis=1)]}
    flexible, linear = (
        np.mean([quick_regret(one, seed, **options) for seed in range(8)]) for one in (FLEXIBLE, bi.GLM())
    )
    assert flexible < 0.8 * linear


def test_searching_for_terms_makes_no_gain_out_of_noise():
    trials = (bi.simulate.trial(baseline=lambda x: abs(x.x1), effects=[0], seed=seed) for seed in range(40))
    assert sum(FLEXIBLE.refit(trial.study(), 1).suggests_gain for trial in trials) <= 1


def test_chains_that_cannot_pass_between_rivals_fall_back_on_the_likeliest(monkeypatch, tmp_path):
    def only_with_few_terms(sampler, posterior, *arguments):
        if len(posterior.basis.terms) > 3:
            raise bi.ConvergenceError
        return sample_until_converged(sampler, posterior, *arguments)

    monkeypatch.setattr("bayes_itr.bayes.method.sample_until_converged", only_with_few_terms)
    trial = bi.simulate.trial(700, effects=[SHAPES["subgroup"]], seed=1)
    fit = bi.fit(trial.study(), seed=1)
    assert "only the likeliest were kept" in fit.notes[-1]
    assert regret(fit, trial, trial.data) < 0.05
    fit.thinned(100).save(tmp_path / "fit.nc")
    for study in (None, fit.study):
        assert bi.load(tmp_path / "fit.nc", study).thinned(10).notes == fit.notes


@pytest.fixture(scope="module")
def curved():
    """Benefit is U-shaped in age and straight in a dose that has outliers. Weight bends the outcome alone."""
    rng, n = np.random.default_rng(1), 1500
    table = pd.DataFrame({"age": rng.normal(60, 10, n), "dose": rng.normal(5, 2, n), "weight": rng.normal(70, 9, n)})
    trial = bi.simulate.trial(
        covariates=table,
        baseline=lambda x: 1.0 * (x.weight > 75),
        effects=[lambda x: (x.age - 60) ** 2 / 150 - 0.6 + 0.2 * (x.dose - 5)],
        seed=1,
    )
    trial.data.loc[:2, "dose"] = 9999
    return bi.fit(trial.study(predictive=["age", "dose"], prognostic=["weight"], numeric=["dose"]), seed=1)


def test_a_slope_is_in_own_units_and_is_not_set_by_outliers(curved):
    assert curved.coefficients().estimate["arm[1]:dose"] == pytest.approx(0.2, abs=0.06)
    assert "'dose'" in curved.notes[0]


def test_a_prognostic_covariate_bends_the_outcome_and_never_the_benefit(curved):
    patients = pd.DataFrame({"age": 60, "dose": 5, "weight": [73, 77]})
    assert curved.predict(patients).diff().iloc[1].tolist() == pytest.approx([1, 1], abs=0.2)
    assert np.ptp(curved.recommend(patients).benefit) < 1e-9


def test_modifiers_show_a_u_shape_though_its_trend_is_flat(curved):
    age = curved.modifiers().loc["age"]
    assert age.probability > 0.99
    assert " vs " in age.per
    assert abs(age.effect) == pytest.approx(12.8**2 / 150, abs=0.25)
    assert curved.modifiers().effect["dose"] == pytest.approx(0.2 * 2, abs=0.12)


def test_slopes_are_the_trend_of_the_whole_fitted_benefit():
    trial = bi.simulate.trial(800, 3, effects=[SHAPES["cut-off"]], seed=1)
    fit, x = bi.fit(trial.study(predictive=["x2"], prognostic=["x1"]), seed=1), trial.data.x2
    line = np.polyfit(x, fit.recommend().benefit, 1)
    assert fit.coefficients().estimate[["arm[1]:x2", "arm[1]"]].tolist() == pytest.approx(line, abs=1e-3)


def test_a_skewed_marker_acts_through_its_logarithm():
    table = bi.datasets.load("gbsg2")[["age", "pnodes", "progrec"]]
    trial = bi.simulate.trial(covariates=table, effects=[lambda x: 0.35 * (np.log1p(x.progrec) - 3)], seed=1)
    flexible, linear = (regret(one.refit(trial.study(), 1), trial, table) for one in (FLEXIBLE, bi.GLM()))
    assert flexible < min(0.02, linear / 3)


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.integers(24, 120), st.sampled_from(["continuous", "binary", "survival"]))
def test_any_awkward_table_gives_finite_columns_that_do_not_depend_on_the_other_patients(seed, n, kind):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "skewed": rng.lognormal(0, 2, n),
            "zeros": rng.exponential(size=n) * (rng.random(n) < rng.random()),
            "few": rng.integers(3, size=n),
            "gaps": np.where(rng.random(n) < 0.2, np.nan, -rng.exponential(size=n)),
            "site": rng.choice(list("abc"), n),
        }
    )
    trial = bi.simulate.trial(
        covariates=table, kind=kind, baseline=0, effects=[lambda x: 3.0 * (x.skewed > 1)], horizon=0.3, seed=seed
    )
    try:
        study = trial.study()
    except bi.InputError:
        return
    posterior = default_method(study.outcome).posterior(study)
    columns = study.encoding.transform(study.values)
    assert np.isfinite(posterior.columns).all()
    assert np.allclose(expanded(columns[:, :1], None, posterior.basis), posterior.columns[:, :1], atol=1e-3)
    assert np.isfinite(expanded(1e6 * columns, None, posterior.basis)).all()


def test_an_extreme_value_of_a_two_valued_covariate_is_not_extrapolated():
    rng = np.random.default_rng(1)
    covariates = pd.DataFrame({"x": rng.normal(size=200), "code": rng.integers(0, 2, 200)})
    trial = bi.simulate.trial(covariates=covariates, effects=[lambda x: x.x + x.code], seed=1)
    fit = bi.fit(trial.study(), seed=1)
    with pytest.warns(bi.CovariateWarning):
        benefits = fit.recommend(pd.DataFrame({"x": 0.0, "code": [2, 4711]})).benefit
    assert benefits[1] == pytest.approx(benefits[0])
