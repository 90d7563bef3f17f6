"""The rules from scores, and boosting, in their papers' scenarios and by their definitions."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayes_itr as bi
from bayes_itr.frequentist import Boosting, OutcomeWeighted, ValueSearch, VirtualTwins, WeightedClassifier
from bayes_itr.scores import contrasts

SCENARIOS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "published.py"))


def test_value_search_beats_the_wrong_regression_in_zhangs_scenario():
    methods = {"ipwe": ValueSearch("ipwe"), "aipwe": ValueSearch("aipwe")}
    values = [SCENARIOS["zhang"](seed, methods) for seed in range(20)]
    ipwe, aipwe, regression = np.mean([list(one.values()) for one in values], axis=0)
    assert ipwe > 3.62 and aipwe > 3.65 and regression < 3.45


def test_value_search_reaches_the_highest_estimate_of_any_linear_rule():
    study = bi.simulate.trial(300, 2, effects=[lambda x: np.sin(3 * x.x1) + 0.3 * x.x2], seed=1).study()
    contrast = np.diff(contrasts.weighted(study).by_arm)[:, 0]
    rules = np.random.default_rng(1).standard_normal((20_000, 3)) @ study.encoding.transform(study.values) > 0
    assert contrast @ bi.fit(study, ValueSearch("ipwe"), seed=1).choices() >= 0.98 * (rules @ contrast).max()


def test_virtual_twins_finds_fosters_subgroup():
    trial = SCENARIOS["foster_trial"](6000, seed=1)
    fit = bi.fit(trial.study(threshold=0.1), VirtualTwins(), seed=1)
    rule, inside = fit.recommend(), (trial.data.x1 > 0) & (trial.data.x2 < 0)
    assert np.mean(rule.arm == inside) > 0.9
    assert rule.benefit[inside].mean() == pytest.approx(0.199, abs=0.06)


def test_a_classifier_gets_the_contrasts_sign_and_size_also_inside_a_pipeline():
    study = bi.simulate.trial(300, 3, seed=1).study(threshold=0.2)
    x, contrast = study.encoding.transform(study.values)[1:].T, np.diff(contrasts.weighted(study).by_arm)[:, 0] - 0.2
    expected = LogisticRegression().fit(x, contrast > 0, np.abs(contrast) / np.abs(contrast).mean()).predict(x)
    for classifier in (LogisticRegression(), make_pipeline(FunctionTransformer(), LogisticRegression())):
        fit = bi.fit(study, WeightedClassifier(classifier, "ipwe"), seed=1)
        assert fit.choices().tolist() == expected.tolist() and not fit.notes


def test_boosting_follows_kangs_recipe():
    trial = bi.simulate.trial(2000, 2, kind="binary", seed=1)
    x, arm, weights, rounds = (
        sm.add_constant(trial.data[["x1", "x2"]].to_numpy()),
        trial.data[["arm"]].to_numpy(),
        np.ones(2000),
        [],
    )
    for _ in range(3):
        model = sm.GLM(trial.data.y, np.hstack([x, arm * x]), sm.families.Binomial(), var_weights=weights).fit()
        risks = [model.predict(np.hstack([x, a * x])) for a in (0, 1)]
        rounds.append(risks[1] - risks[0])
        weights = np.minimum(np.abs(rounds[-1] - 0.03) ** (-1 / 3), 5)
    fit = bi.fit(trial.study(threshold=0.03), Boosting(rounds=3, most_weight=5))
    assert fit.benefit().values[:, 0] == pytest.approx(np.mean(rounds, axis=0), abs=1e-3)
    assert np.abs(rounds[0] - np.mean(rounds, axis=0)).max() > 3e-3


def test_a_classifier_is_confirmed_on_a_real_gain_and_not_on_confounding():
    options = {"baseline": lambda x: 2 * x.x1, "confounding": [lambda x: x.x1], "seed": 1}
    for effect, is_real in ((lambda x: x.x2, True), (0, False)):
        study = bi.simulate.trial(500, 3, effects=[effect], **options).study()
        assert bi.validate(study, WeightedClassifier(), seed=1).confirmed == is_real


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ValueSearch("dr"), "estimator must be one of"),
        (lambda: ValueSearch("ipwe", outcome_model=LinearRegression()), "uses no outcome_model"),
        (ValueSearch, "up to 100 coefficients, and this rule has 151"),
        (Boosting, "302 coefficients for 200 patients"),
        (lambda: Boosting("logistic"), "needs a Binary outcome"),
        (lambda: WeightedClassifier(LinearRegression()), "scikit-learn classifier"),
        (lambda: WeightedClassifier(LogisticRegression), "scikit-learn classifier"),
        (lambda: WeightedClassifier(contrast=RandomForestRegressor()), "goes under outcome_model"),
        (lambda: WeightedClassifier(contrast=OutcomeWeighted()), "gives no benefits"),
        (lambda: WeightedClassifier("svm", depth=2), "depth serves only"),
        (lambda: VirtualTwins(depth=0), "depth must be"),
    ],
)
def test_what_a_method_cannot_do_gets_a_clear_error(make, message):
    with pytest.raises(bi.InputError, match=message):
        bi.fit(bi.simulate.trial(200, 150, seed=1).study(), make(), seed=1)


def test_a_wide_svm_has_the_slopes_that_all_its_columns_give(monkeypatch):
    study = bi.simulate.trial(60, 90, effects=[lambda x: 2 * x.x2], seed=1).study()
    new = bi.simulate.trial(300, 90, seed=2).data
    rotated = bi.fit(study, bi.frequentist.OutcomeWeighted(), seed=1).recommend(new).arm
    monkeypatch.setattr(np.linalg, "qr", lambda columns: (np.eye(len(columns)), columns))
    assert (bi.fit(study, bi.frequentist.OutcomeWeighted(), seed=1).recommend(new).arm == rotated).mean() > 0.99
