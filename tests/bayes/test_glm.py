import arviz as az
import joblib
import numpy as np
import pymc as pm
import pytest

import bayes_itr as bi
from bayes_itr.scores.observed import outcome_sd


@pytest.mark.parametrize(
    ("model", "sampler"),
    [
        ("linear", "auto"),
        ("logistic", "auto"),
        ("logistic", "nuts"),
        pytest.param("linear", "nuts", marks=pytest.mark.long),
    ],
)
def test_wide_priors_agree_with_r(r_reference, model, sampler):
    study, reference = r_reference[model == "logistic"]
    found = bi.fit(study, bi.GLM(bi.Normal(10), sampler=sampler), seed=1).coefficients().loc[reference.index]
    assert (abs(found.estimate - reference.estimate) < 0.15 * reference.se).all()
    assert np.allclose(found.se, reference.se, rtol=0.06)


def test_all_coefficients_agree_with_least_squares(make_study):
    study = make_study()
    ours, twin = (bi.fit(study, m, seed=1).coefficients() for m in (bi.GLM(bi.Normal(10)), bi.frequentist.GLM()))
    assert ours.index.equals(twin.index)
    assert (abs(ours.estimate - twin.estimate) < 0.15 * twin.se).all()


def test_interactions_are_shrunk_and_arm_effects_are_not():
    study = bi.simulate.trial(400, 20, effects=[0.3], seed=1).study()
    ours, twin = (bi.fit(study, method, seed=1).coefficients() for method in (None, bi.frequentist.GLM()))
    interactions = ours.index.str.contains(":")
    assert ours.estimate[interactions].abs().median() < 0.25 * twin.estimate[interactions].abs().median()
    tight = bi.fit(study, bi.GLM(bi.Normal(1e-4)), seed=1)
    raw = study.y[study.arm == 1].mean() - study.y[study.arm == 0].mean()
    assert tight.benefit().mean().item() == pytest.approx(raw, abs=0.01)


def test_the_prior_treats_all_arms_alike():
    study = bi.simulate.trial(100, 2, effects=[0, 0, 0], seed=1).study()
    fit = bi.fit(study, bi.GLM(bi.Normal(0.7)), seed=1)
    slopes = pm.draw(fit.model["predictive"], 20_000, random_seed=1)[..., 0] @ fit.layout.coding.T
    differences = [np.std(slopes[:, a] - slopes[:, b]) for a in range(4) for b in range(a)]
    assert np.allclose(differences, 0.7, rtol=0.03)


def test_the_model_and_draws_work_with_pymc_and_arviz(make_study, outcome):
    study = make_study(outcome=outcome)
    fit = bi.fit(study, seed=1)
    with fit.model:
        pm.compute_log_likelihood(fit.idata, progressbar=False)
        replicated = pm.sample_posterior_predictive(fit.idata, random_seed=1, progressbar=False)
    # PyMC's predictions, from the free variables, are the ones that the rule uses.
    ours = fit.expected().mean(("chain", "draw")).values[np.arange(len(study)), study.arm]
    theirs = np.minimum(replicated.posterior_predictive.outcome, getattr(outcome, "horizon", np.inf))
    assert np.allclose(theirs.mean(("chain", "draw")), ours, atol=0.08 * outcome_sd(study))
    assert 5 < az.loo(fit.idata).p < (30 if outcome.kind == "survival" else 20)
    assert az.summary(fit.idata, var_names="predictive", round_to="none").r_hat.max() < 1.01


def test_a_seed_gives_one_result_on_any_number_of_workers(make_study, outcome, monkeypatch):
    study = make_study(outcome=outcome)
    first = bi.fit(study)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    assert bi.fit(study, seed=first.seed).theta().equals(first.theta())
    assert not bi.fit(study, seed=first.seed + 1).theta().equals(first.theta())


@pytest.mark.parametrize("prior", [bi.Horseshoe(), bi.Normal(10)], ids=repr)
def test_separation_does_not_break_a_fit(prior):
    trial = bi.simulate.trial(300, 4, kind="binary", seed=1)
    trial.data["y"] = (trial.data.x1 > 0) * 1
    risk = bi.fit(trial.study(), bi.GLM(prior), seed=1).expected().mean(("chain", "draw", "arm"))
    assert np.mean((risk.values > 0.5) == trial.data.y) > 0.97


def test_a_study_without_covariates_compares_the_arms(table, make_study):
    means = bi.fit(make_study(predictive=[], prognostic=[]), seed=1).arm_means()["mean"]
    assert np.allclose(means, table.groupby("arm").score.mean(), atol=0.05)


@pytest.mark.parametrize(
    "make",
    [
        lambda: bi.GLM(prior="horseshoe"),
        lambda: bi.GLM(sampler="gibbs"),
        lambda: bi.GLM(draws=0),
        lambda: bi.GLM(chains=1.5),
        lambda: bi.Normal(0),
        lambda: bi.Horseshoe(expected=-1),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(bi.InputError, match="must be"):
        make()


def test_each_arm_has_its_own_noise():
    trial = bi.simulate.trial(1200, 2, baseline=0, effects=[0], allocation=[0.25, 0.75], seed=1)
    trial.data["y"] *= 2 - trial.data.arm
    means = bi.fit(trial.study(), seed=1).arm_means()
    assert np.allclose((means.upper - means.lower) / 3.92, trial.data.groupby("arm").y.sem(), rtol=0.07)


def test_an_outcome_without_noise_is_recovered():
    trial = bi.simulate.trial(200, 3, noise=0, seed=1)
    assert np.allclose(bi.fit(trial.study(), seed=1).expected().mean(("chain", "draw")), trial.expected(), atol=1e-3)


@pytest.mark.parametrize("basis", ["linear", "flexible"])
def test_a_new_likelihood_is_not_taken_for_a_known_one(basis, monkeypatch):
    monkeypatch.setattr("bayes_itr.bayes.likelihoods.Logistic.kind", "probit")
    with pytest.raises(NotImplementedError, match="probit"):
        bi.fit(bi.simulate.trial(60, 2, kind="binary", seed=1).study(), bi.GLM(basis=basis), seed=1)
