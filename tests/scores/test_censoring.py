import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_itr as bi
from bayes_itr.scores import observed
from bayes_itr.scores.censoring import Censoring
from bayes_itr.scores.kaplan_meier import KaplanMeier


def test_restricted_means_and_their_errors_match_r(actg175_survival):
    found = [curve.restricted_mean(900) for curve in observed.kaplan_meier_by_arm(actg175_survival)]
    r = [(763.6573, 10.32949), (840.1277, 6.931589), (837.8795, 7.292811), (824.788, 7.607974)]
    assert np.allclose(found, r, rtol=1e-6)


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1, max_size=25), st.floats(0.1, 1))
def test_without_covariates_the_weighted_mean_is_kaplan_meiers_whatever_ties(patients, share):
    time, seen = (np.array(part) for part in zip(*patients, strict=True))
    horizon, given_as = np.ceil(share * time.max()), (np.zeros((0, len(time))), np.zeros(len(time), int), time, seen)
    weights, curve = Censoring.learn(*given_as, horizon).weights(*given_as), KaplanMeier(time, seen)
    cut = np.minimum(time, horizon)
    assert weights.mean() == pytest.approx(1)
    assert np.mean(weights * cut) == pytest.approx(curve.restricted_mean(horizon)[0])
    assert np.cov(cut, aweights=weights, ddof=0) == pytest.approx(curve.restricted_sd(horizon) ** 2, abs=1e-9)


def test_a_covariate_that_predicts_censoring_is_found_and_removes_the_bias():
    options = {"baseline": lambda x: x.x1, "censoring": 0.5, "dropout": lambda x: 0.8 * x.x1 * x.arm, "horizon": 1.5}
    trial = bi.simulate.trial(20_000, kind="survival", seed=1, **options)
    study, truth = trial.study(), trial.expected().mean(axis=0)
    model = Censoring.learn(study.encoding.transform(study.values)[1:], study.arm, study.y, study.seen, 1.5)
    assert [arm.score.terms.tolist() for arm in model.arms] == [[], [0]]
    assert model.arms[1].score.slopes[0] == pytest.approx(0.8, abs=0.05)
    cut, weights = observed.weighted_outcomes(study)
    assert np.bincount(study.arm, weights * cut) / np.bincount(study.arm, weights) == pytest.approx(truth, abs=0.015)
    assert observed.arm_means(study)[1] < truth[1] - 0.04
