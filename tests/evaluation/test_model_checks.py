import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayes_itr as bi


def test_a_true_model_passes_and_its_log_likelihood_is_pymcs(table, make_study, outcome, uncompiled):
    table.loc[table.years < 0.3, "years"] = 0.3  # a tie, so that the curves have a step
    fit = bi.fit(make_study(outcome=outcome), seed=1)
    checks = bi.check_model(fit, patients=300)
    assert checks.misfits == []
    with fit.model:
        theirs = pm.compute_log_likelihood(fit.thinned(1000).idata, progressbar=False)["log_likelihood"]["outcome"]
    ours = checks.idata["log_likelihood"]["outcome"]
    np.testing.assert_allclose(ours, theirs.sel(patient=ours.patient), rtol=1e-4, atol=1e-4)
    assert checks.loo.elpd == pytest.approx(az.loo(checks.idata).elpd, rel=1e-3)


@pytest.mark.parametrize("kind", ["continuous", pytest.param("binary", marks=pytest.mark.long), "survival"])
def test_a_curved_baseline_is_found(kind):
    trial = bi.simulate.trial(800, 2, kind=kind, baseline=lambda x: 1.5 * x.x1 + x.x1**2 - 1, effects=[0], seed=1)
    straight = bi.FlexibleSurvival() if kind == "survival" else bi.GLM()
    misfits = [bi.check_model(bi.fit(trial.study(), method, seed=1)).misfits for method in (straight, None)]
    assert "mean in the second quarter by prediction" in misfits[0]
    assert misfits[1] == []


def test_noise_in_a_wide_study_is_no_misfit_and_a_looser_prior_leaves_room_for_more_gain():
    fit = bi.fit(bi.simulate.trial(150, 200, effects=[0.3], seed=1).study(), seed=1)
    checks = bi.check_model(fit)
    assert checks.misfits == []
    assert checks.priors.attainable_gain.is_monotonic_increasing
    assert checks.priors.loc["stated", "mean"] == fit.gains().loc["best_arm", "mean"]
    assert checks.gain_still_possible == checks.priors.attainable_gain["looser"]


def test_patients_who_share_their_covariates_are_no_misfit():
    trial = bi.simulate.trial(300, 2, baseline=lambda x: x.x1 > 0, effects=[0], seed=1)
    trial.data["x1"] = trial.data.x1 > 0
    trial.data.sort_values("y", inplace=True)
    assert bi.check_model(bi.fit(trial.study(predictive=["x1"]), seed=1)).misfits == []


def test_a_patient_censored_at_once_is_left_out_of_loo_alone():
    trial = bi.simulate.trial(60, 2, kind="survival", seed=1)
    trial.data.loc[0, ["y", "event"]] = 0
    checks = bi.check_model(bi.fit(trial.study(), bi.AFT(), seed=1))
    assert (checks.loo.n_data_points, checks.idata["log_likelihood"].sizes["patient"]) == (59, 60)
