import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import bayes_itr as bi
from bayes_itr.bayes.clock import Clock
from bayes_itr.bayes.links import LINKS
from bayes_itr.rules.curves import Curves, RestrictedMean
from bayes_itr.rules.families import FAMILIES
from bayes_itr.scores.observed import kaplan_meier_by_arm

MODELS = [bi.FlexibleSurvival(), bi.Cox(), bi.AFT("lognormal"), bi.AFT("weibull"), bi.AFT("loglogistic")]
EVERY_MODEL = pytest.mark.parametrize("method", MODELS, ids=lambda one: getattr(one, "distribution", one.kind))
CROSSING = {
    "distribution": "weibull",
    "baseline": lambda x: x.x1,
    "effects": [0.2],
    "noise": [0.6, 1.3],
    "horizon": 1.5,
}


def survival_trial(patients, covariates=3, **options):
    return bi.simulate.trial(patients, covariates, **{"kind": "survival", "seed": 1} | options)


def gaps_from_kaplan_meier(fit):
    means, errors = np.transpose([curve.restricted_mean(fit.horizon) for curve in kaplan_meier_by_arm(fit.study)])
    return abs(fit.arm_means()["mean"] - means) / errors


@pytest.mark.parametrize("name", ["cox", "weibull", "lognormal", "loglogistic"])
def test_wide_priors_and_a_shared_scale_agree_with_r(r_survival, name):
    study, r = r_survival[0], r_survival[1][name]
    method = bi.Cox(bi.Normal(10)) if name == "cox" else bi.AFT(name, scale="shared", prior=bi.Normal(10))
    ours = bi.fit(study, method, seed=1).coefficients().loc[r.index]
    assert (abs(ours.estimate - r.estimate) < (0.25 if name == "cox" else 0.15) * r.se).all()
    assert np.allclose(ours.se, r.se, rtol=0.1)


def test_without_censoring_the_log_normal_model_is_the_normal_glm_of_log_time():
    trial = survival_trial(400, censoring=0, noise=[0.8, 1.2])
    trial.data["log_y"] = np.log(trial.data.y)
    glm = bi.fit(trial.study(outcome=bi.Continuous("log_y", better="higher")), bi.GLM(), seed=1).coefficients()
    aft = bi.fit(trial.study(), bi.AFT("log-normal"), seed=1).coefficients()
    assert (abs(aft.estimate - glm.estimate) < 0.1 * glm.se).all()
    assert np.allclose(aft.se, glm.se, rtol=0.1)


@pytest.mark.parametrize(
    "method", [*MODELS[:3], bi.frequentist.Cox(), bi.frequentist.AFT(), bi.frequentist.ALearning()]
)
def test_days_in_place_of_years_only_rescale_the_results(method):
    years = survival_trial(200)
    days = replace(years, data=years.data.assign(y=years.data.y * 365.25), horizon=365.25)
    first, second = (bi.fit(trial.study(), method, seed=1) for trial in (years, days))
    assert np.allclose(first.benefit() * 365.25, second.benefit(), atol=1e-3)


@pytest.mark.parametrize("name", ["colon", pytest.param("actg175", marks=pytest.mark.long)])
def test_the_default_is_within_an_error_of_kaplan_meier_on_real_trials(name, actg175_survival):
    covariates = ["sex", "age", "obstruct", "perfor", "adhere", "nodes", "differ", "extent", "surg", "node4"]
    outcome = bi.Survival("time", "status", event=1, horizon=5 * 365.25, better="higher")
    colon = bi.Study(bi.datasets.load("colon"), outcome=outcome, treatment="rx", control="Obs", predictive=covariates)
    assert gaps_from_kaplan_meier(bi.fit(colon if name == "colon" else actg175_survival, seed=1)).max() < 1


@pytest.mark.parametrize(
    "options",
    [pytest.param({"censoring": 0.2}, marks=pytest.mark.long), CROSSING | {"censoring": 0.7}],
    ids=["straight", "crossing"],
)
def test_a_large_trial_finds_the_true_rule_and_means(options):
    trial = survival_trial(4000, **options)
    fit, truth = bi.fit(trial.study(), bi.FlexibleSurvival(draws=400), seed=1), trial.expected()
    assert trial.gain(fit.recommend().arm) > 0.9 * trial.gain(truth.argmax(axis=1))
    assert fit.suggests_gain
    means = fit.arm_means()
    assert (abs(means["mean"] - truth.mean(axis=0)) < 0.75 * (means.upper - means.lower)).all()


def test_only_a_scale_for_each_arm_lets_curves_cross():
    study, patient = survival_trial(1000, **CROSSING).study(), pd.DataFrame({"x1": [0], "x2": [0], "x3": [0]})
    for scale, signs in [("by_arm", 2), ("shared", 1)]:
        curves = bi.fit(study, bi.AFT("weibull", scale=scale), seed=1).survival(patient, [0.2, 2])
        assert len(set(np.sign(curves.diff("arm").mean(["chain", "draw"])).values.ravel())) == signs


@pytest.mark.parametrize("rounding", [np.ceil, np.floor])
def test_heavy_ties_and_times_of_0_are_taken_as_recorded(rounding):
    trial = survival_trial(800, baseline=0, effects=[0.3], distribution="weibull", horizon=3)
    trial.data["y"] = rounding(trial.data.y)
    fit = bi.fit(trial.study(), seed=1)
    assert gaps_from_kaplan_meier(fit).max() < 0.5
    observed = [curve.at(np.array([0, 0.5, 1])) for curve in kaplan_meier_by_arm(fit.study)]
    assert np.allclose(
        fit.survival(trial.data[:50], [0, 0.5, 1]).mean(["chain", "draw", "patient"]), observed, atol=0.02
    )


@EVERY_MODEL
def test_times_of_0_and_an_arm_without_events_work(method):
    trial = survival_trial(150)
    trial.data.loc[:9, "y"] = 0
    trial.data.loc[trial.data.arm == 1, "event"] = 0
    fit = bi.fit(trial.study(), method, seed=1)
    assert fit.best_arm == 1
    assert 0.95 < fit.arm_means().loc[1, "mean"] <= 1
    assert "Events at time 0" in fit.study.notes[0]


@EVERY_MODEL
def test_curves_fall_from_1_and_enclose_the_restricted_mean(method):
    trial = survival_trial(150, effects=[0.2, -0.2], horizon=2)
    fit, times = bi.fit(trial.study(), method, seed=1).thinned(40), np.linspace(0, 1, 401) ** 2 * 2
    curves = fit.survival(trial.data[:4], times=times)
    assert curves.dims == ("chain", "draw", "patient", "arm", "time")
    assert (curves.isel(time=0) == 1).all()
    assert (curves.diff("time") <= 0).all()
    assert np.allclose(curves.integrate("time"), fit.expected(trial.data[:4]), atol=3e-4)
    if not method.stops_at_horizon:
        assert np.allclose(curves[..., :201].integrate("time"), fit.at_horizon(0.5).expected(trial.data[:4]), atol=1e-4)
    assert fit.survival(trial.data[:1], [2, 2.1, 1e6]).extrapolated.values.tolist() == [
        False,
        method.stops_at_horizon,
        True,
    ]


@given(st.floats(-8, 8), st.floats(0.03, 5), st.floats(0.01, 50))
def test_the_tabulated_restricted_mean_is_the_log_normals_closed_form(mean, sd, horizon):
    class LogNormal(Curves):
        def baseline(self, times):
            return np.log(times)[None, :, None] / sd

    z = (np.log(horizon) - mean) / sd
    exact = np.exp(mean + sd**2 / 2 + special.log_ndtr(z - sd)) + horizon * special.ndtr(-z)
    found = RestrictedMean(LogNormal(FAMILIES["normal"], np.array([[-1 / sd]])), horizon)(np.full((1, 1, 1), mean))
    assert found.item() == pytest.approx(exact, abs=(2e-3 if sd < 0.3 else 2e-4) * horizon)


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.sampled_from(list(FAMILIES)), st.floats(0, 1))
def test_a_clock_rises_and_its_inverse_finds_each_event(seed, family, tied):
    rng = np.random.default_rng(seed)
    time, seen = rng.lognormal(size=80), rng.random(80) < 0.7
    time = np.where(rng.random(80) < tied, time.round(), time)
    clock = Clock.bending(time, seen, FAMILIES[family])
    slopes, events = rng.lognormal(size=len(clock.knots)), np.unique(time[seen])
    z = clock.offset + slopes @ clock.rises(clock.position(events))
    assert (np.diff(z) > 0).all()
    assert np.allclose(clock.time_at(z - 1e-9, np.tile(slopes, (len(z), 1))), events, rtol=1e-4)


@EVERY_MODEL
def test_the_likelihood_is_the_curves_own_and_stays_finite_far_in_the_tail(method, uncompiled):
    trial = survival_trial(100)
    fit = bi.fit(trial.study(), method, seed=1)
    first = fit.idata.isel(chain=[0], draw=[0])
    ours = pm.compute_log_likelihood(first, model=fit.model, progressbar=False)["log_likelihood"]["outcome"].values[
        0, 0
    ]
    y, events = method.observed(fit.study)
    for row, (time, arm, seen) in enumerate(zip(y[:8], trial.data.arm, events, strict=False)):
        near = fit.survival(trial.data[row : row + 1], [time, time * (1 + 1e-6)]).values[0, 0, 0, int(arm)]
        assert ours[row] == pytest.approx(np.log(-np.diff(near)[0] / (1e-6 * time) if seen else near[0]), abs=1e-4)
    both = fit.model.compile_fn([fit.model.logp(), fit.model.dlogp()], inputs=fit.model.value_vars)
    for far in (-2000.0, 2000.0):
        assert all(np.isfinite(part).all() for part in both(fit.model.initial_point() | {"intercept": np.array(far)}))


def test_nuts_gives_the_block_samplers_arm_means():
    study = survival_trial(120).study()
    nuts, block = (bi.fit(study, bi.AFT(prior=bi.Normal(1), sampler=name), seed=1) for name in ("nuts", "block"))
    assert np.allclose(nuts.arm_means(), block.arm_means(), atol=0.01)


def test_a_wide_censored_study_finds_its_modifier():
    trial = survival_trial(400, 600, effects=[lambda x: 1.2 * x.x7], censoring=0.5)
    fit = bi.fit(trial.study(), seed=1)
    assert (fit.diagnostics.sampler, fit.modifiers().index[0], fit.suggests_gain) == ("block", "x7", True)


def test_a_shorter_time_can_be_the_better_one():
    trial = survival_trial(400)
    sooner = bi.Survival("y", "event", event=1, horizon=1, better="lower")
    fits = bi.fit(trial.study(), seed=1), bi.fit(trial.study(outcome=sooner), seed=1)
    assert np.allclose(fits[0].benefit(), -fits[1].benefit())


def test_scoring_takes_no_more_memory_for_more_patients():
    fit, peaks = bi.fit(survival_trial(200).study(), seed=1), []
    for count in (300, 3000):
        patients = survival_trial(count).data
        tracemalloc.start()
        assert fit.predict(patients).shape == (count, 2)
        assert len(fit.recommend(patients)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 5e6
    with pytest.raises(bi.InputError, match="fewer patients or times"):
        fit.survival(patients, np.arange(300))


@EVERY_MODEL
def test_a_loaded_fit_gives_the_same_curves_and_knows_its_follow_up(method, tmp_path):
    trial = survival_trial(120)
    fit = bi.fit(trial.study(), method, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = bi.load(tmp_path / "fit.nc")
    assert (type(loaded), loaded.method) == (type(fit), method)
    assert loaded.survival(trial.data[:3], [0.5, 1]).equals(fit.survival(trial.data[:3], [0.5, 1]))
    loaded = bi.load(tmp_path / "fit.nc", study=fit.study if method.stops_at_horizon else None)
    assert (
        loaded.at_horizon(2)
        .recommend(trial.data)
        .equals(bi.fit(replace(trial, horizon=2).study(), method, seed=1).recommend())
    )
    with pytest.raises(bi.InputError, match="largest usable horizon"):
        loaded.at_horizon(1000)
    with pytest.raises(bi.InputError, match="differ in the horizon"):
        bi.load(tmp_path / "fit.nc", study=replace(trial, horizon=2).study())


def changing_effect(patients, early, late, change_at):
    """A marker whose log hazard ratio of treatment is ±early, then ±late. The horizon is 1."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"arm": rng.integers(2, size=patients), "marker": rng.choice([-1, 1], patients)})
    first, second = (0.6 * np.exp(size * data.arm * data.marker) for size in (early, late))
    spent = rng.exponential(size=patients)
    time = np.where(spent < first * change_at, spent / first, change_at + (spent - first * change_at) / second)
    outcome = bi.Survival("y", "event", event=True, horizon=1, better="higher")
    data = data.assign(y=np.minimum(time, 4), event=time < 4)
    return bi.Study(data, outcome=outcome, treatment="arm", control=0, predictive=["marker"])


def test_what_happens_after_the_horizon_does_not_move_the_default_rule():
    null, late = (bi.fit(changing_effect(2000, 0, size, 1), seed=1) for size in (0, 1))
    assert late.recommend().equals(null.recommend())
    assert not late.suggests_gain
    assert late.at_horizon(3).suggests_gain


def test_no_gain_is_suggested_when_the_observed_times_contradict_the_model():
    # Harm early and help late: fewer events by the horizon, but no more time without one.
    fit = bi.fit(changing_effect(6000, 0.5, -1.5, 0.4), bi.FlexibleSurvival(draws=400), seed=1)
    assert fit.gains().loc["best_arm", "lower"] > 0
    assert not fit.suggests_gain


@pytest.mark.parametrize(
    ("distribution", "link"), [("weibull", "hazards"), ("lognormal", "probit"), ("loglogistic", "odds")]
)
def test_the_link_follows_the_data(distribution, link):
    study = survival_trial(6000, baseline=lambda x: 1.5 * x.x1, distribution=distribution, horizon=2).study()
    assert bi.FlexibleSurvival().likelihood(study).clock.family == LINKS[link].name


def test_a_strong_covariate_and_a_plateau_with_a_late_event_leave_the_means_at_kaplan_meiers():
    strong = survival_trial(3000, baseline=lambda x: 1.3 * x.x1, distribution="weibull", censoring=0)
    cured = survival_trial(3000, baseline=-1, effects=[0], noise=0.5, distribution="weibull", censoring=0, horizon=5)
    cured.data.loc[::2, ["y", "event"]] = 8, 0
    cured.data.loc[1, "y"] = 4.5
    for trial in (strong, cured):
        fit = bi.fit(trial.study(), bi.FlexibleSurvival(draws=400), seed=1)
        for arm, curve in enumerate(kaplan_meier_by_arm(fit.study)):
            mean, error = curve.restricted_mean(trial.horizon)
            assert fit.thinned(100).predict()[arm][trial.data.arm == arm].mean() == pytest.approx(mean, abs=0.4 * error)
