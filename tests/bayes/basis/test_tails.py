"""Extreme outcomes do not drive the default rule, which stays a rule about the mean."""

import numpy as np
import pymc as pm
import pytest

import bayes_itr as bi

FLEXIBLE = bi.GLM(basis="flexible")


def with_noise(noise, seed, patients=500, **options):
    trial = bi.simulate.trial(patients, noise=0, seed=seed, **options)
    trial.data["y"] += noise(np.random.default_rng([seed, 1]), trial.data)
    return trial


def test_normal_outcomes_are_left_as_they_are():
    studies = [bi.simulate.trial(seed=seed).study() for seed in range(10)]
    assert all(np.array_equal(FLEXIBLE.posterior(study).y, study.y) for study in studies)


@pytest.mark.parametrize("typed", [50, -1e6])
def test_one_mistyped_outcome_leaves_the_rule_and_counts_in_the_means(typed):
    trial = bi.simulate.trial(seed=1)
    clean = bi.fit(trial.study(), seed=1).recommend()
    trial.data.loc[trial.data.x5.idxmax(), "y"] = typed
    fit = bi.fit(trial.study(), seed=1)
    assert (fit.recommend().arm == clean.arm).mean() > 0.96
    assert fit.arm_means()["mean"].mean() == pytest.approx(trial.data.y.mean(), rel=0.06, abs=0.02)
    assert "For 1 patient the outcome" in fit.notes[0]


def test_the_terms_are_searched_for_once_and_a_loaded_fit_finds_the_same_held_outcomes(monkeypatch, tmp_path):
    fit = bi.fit(with_noise(lambda rng, data: rng.standard_t(2, len(data)), 1).study(), seed=1)
    fit.save(tmp_path / "fit.nc")
    held = bi.load(tmp_path / "fit.nc", fit.study).observed[0]
    assert not np.array_equal(held, fit.study.y)
    monkeypatch.setattr("bayes_itr.bayes.method.find_basis", None)
    assert np.array_equal(fit.thinned(100).observed[0], held)
    assert bi.check_model(fit).priors.notna().all(axis=None)


def test_heavy_tails_cost_less_than_under_a_normal_likelihood():
    def gain(method, seed):
        trial = with_noise(lambda rng, data: rng.standard_t(1.8, len(data)), seed, patients=1000)
        return trial.gain(method.refit(trial.study(), seed).choices())

    flexible, linear = (np.mean([gain(one, seed) for seed in range(10)]) for one in (FLEXIBLE, bi.GLM()))
    assert flexible > max(0.1, linear + 0.02)


def test_an_arm_that_wins_through_rare_large_outcomes_is_chosen_though_its_median_loses():
    def noise(rng, data):
        return rng.normal(size=len(data)) + 30 * data.arm * (rng.random(len(data)) < 0.03)

    trial = with_noise(noise, 1, patients=1000, effects=[-0.4])
    fit, observed = bi.fit(trial.study(), seed=1), trial.data.groupby("arm").y.agg(["mean", "sem"])
    assert (fit.recommend().arm == 1).all()
    means = fit.arm_means()
    assert means["mean"].tolist() == pytest.approx(observed["mean"].tolist(), abs=0.08)
    assert (means.upper - means.lower)[1] == pytest.approx(3.92 * observed["sem"][1], rel=0.3)


def test_pymc_samples_a_model_with_held_outcomes_and_further_terms(uncompiled):
    trial = with_noise(lambda rng, data: rng.standard_t(2, len(data)), 1, effects=[lambda x: 3 * (x.x2 > 0)])
    fit = bi.fit(trial.study(predictive=["x2", "x3"], prognostic=["x1"]), seed=1)
    with fit.model:
        trace = pm.sample(500, step=bi.BlockStep(), tune=200, chains=1, random_seed=1, progressbar=False)
    steps = [tree["posterior"]["predictive_step"].sum("predictive_step_term") for tree in (trace, fit.idata)]
    assert steps[0].mean().item() == pytest.approx(steps[1].mean().item(), abs=0.03)
    assert trace["posterior"]["excess"].std().item() == pytest.approx(1, abs=0.1)
