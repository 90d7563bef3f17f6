import numpy as np
import pytest

import bayes_itr as bi
from bayes_itr.bayes.models import default_model


def test_effects_are_changes_in_benefit_on_the_outcomes_scale(table, make_study, outcome):
    table["site"] = np.where(table.marker + np.resize([-2, 0, 2], len(table)) > 7, "far", table.site)
    fit = bi.fit(make_study(outcome=outcome), default_model(outcome)(bi.Normal(1)), seed=1)
    found = fit.modifiers()
    step = table.marker.std(ddof=0) / 2
    moves = {
        "marker": (table.marker + step, table.marker - step),
        "smoker": (True, False),
        "site": found.per["site"].split(" vs "),
    }
    assert found.index[0] == "marker"
    for name, ends in moves.items():
        after, before = (fit.benefit(table.assign(**{name: end})).sel(arm=found.arm[name]) for end in ends)
        draws = (after - before).mean("patient")
        direct = [draws.mean(), *draws.quantile([0.025, 0.975])]
        assert np.allclose(found.loc[name, ["effect", "lower", "upper"]].tolist(), direct, atol=0.15 * draws.std())


def test_a_lower_outcome_turns_the_sign():
    trial = bi.simulate.trial(2000, 3, seed=1)
    fit = bi.fit(trial.study(outcome=bi.Continuous("y", better="lower")), seed=1)
    assert fit.modifiers().effect["x2"] == pytest.approx(-0.5, abs=0.1)
    assert fit.modifiers(matters=1).probability.max() == 0


def test_correlated_markers_are_one_strong_group_and_not_several_weak_ones():
    rng = np.random.default_rng(0)
    markers = bi.simulate.trial(500, 100, seed=1).data.filter(like="x")
    twins = {f"t{k}": sign * markers.x2 + 0.05 * rng.normal(size=500) for k, sign in enumerate([1, -1, 1, 1])}
    trial = bi.simulate.trial(covariates=markers.assign(**twins), effects=[lambda x: 0.7 * x.x2], seed=2)
    fit = bi.fit(trial.study(), seed=1)
    found = fit.modifiers()
    assert (fit.coefficients().lower.filter(regex=":(t|x2$)") < 0).all()
    assert set(found.index[:5]) == {"x2", *twins}
    assert found.group[:5].nunique() == 1
    assert (found.probability[:5] > 0.99).all()
    assert np.allclose(found.effect[["x2", "t0", "t1"]], [0.7, 0.7, -0.7], atol=0.2)
    assert found.probability[5:].max() < 0.5


@pytest.mark.parametrize("kind", ["continuous", "binary"])
def test_true_modifiers_lead_among_many_correlated_markers(kind):
    effects = [lambda x: 2 * x.x100 - 1.5 * x.x300]
    trial = bi.simulate.trial(600, 500, kind=kind, effects=effects, correlation=0.9, seed=1)
    found = bi.fit(trial.study(), seed=1).modifiers()
    assert {found.group["x100"], found.group["x300"]} == set(found.group.unique()[:2])


def test_pure_noise_gives_no_modifier_and_no_gain():
    fit = bi.fit(bi.simulate.trial(300, 1000, baseline=0, effects=[0], correlation=0.8, seed=1).study(), seed=1)
    assert fit.modifiers().probability.max() < 0.5
    assert not fit.suggests_gain


def test_being_missing_is_reported_when_it_is_what_changes_the_benefit():
    trial = bi.simulate.trial(1500, 3, effects=[lambda x: np.where(x.index % 3, 1, -1)], seed=1)
    trial.data.loc[::3, "x3"] = np.nan
    leading = bi.fit(trial.study(), seed=1).modifiers().iloc[0]
    assert (leading.name, leading.per) == ("x3", "missing vs recorded")
    assert leading.effect == pytest.approx(-2, abs=0.3)


def test_a_copy_of_a_covariate_does_not_halve_its_effect():
    trial = bi.simulate.trial(2000, 3, effects=[lambda x: x.x2 + (x.x3 > 0.5) - 1.0 * (x.x3 < -0.5)], seed=1)
    grade = np.digitize(trial.data.x3, [-0.5, 0.5])
    trial.data[["twice", "code", "word"]] = np.column_stack([2 * trial.data.x2, grade, grade])
    study = trial.study(predictive=["x2", "twice", "code", "word"], categorical=["code", "word"])
    fit = bi.fit(study, seed=1)
    found = fit.modifiers().loc[["x2", "twice", "code", "word"]]
    assert np.allclose(found.effect, [1, 1, 2, 2], atol=0.3)
    assert found.group.nunique() == 2
    for table in (fit.coefficients(), bi.fit(study, bi.frequentist.GLM()).coefficients()):
        assert table.estimate["arm[1]:x2"] == pytest.approx(1, abs=0.15)
        assert not table.index.str.contains("twice|word").any()


def test_correlated_covariates_with_clear_opposite_effects_do_not_cancel():
    trial = bi.simulate.trial(600, 2, effects=[lambda x: 1.8 * x.x1 - 2 * x.x2], correlation=0.9, seed=1)
    assert np.allclose(bi.fit(trial.study(), seed=1).modifiers().effect[["x1", "x2"]], [1.8, -2], atol=0.5)
