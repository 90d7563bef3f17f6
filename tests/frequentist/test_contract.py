"""Every method, Bayesian or not, through the same contract."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import bayes_itr as bi
from bayes_itr import frequentist

PRINTED = {
    "a_learning": frequentist.ALearning(),
    "ipwe": frequentist.ValueSearch("ipwe"),
    "aipwe": frequentist.ValueSearch("aipwe"),
    "tree": frequentist.WeightedClassifier("tree"),
    "svm": frequentist.WeightedClassifier("svm", "regression"),
    "own_tree": frequentist.WeightedClassifier(DecisionTreeClassifier(max_depth=2), frequentist.ALearning()),
    "own_logistic": frequentist.WeightedClassifier(LogisticRegression()),
    "virtual_twins": frequentist.VirtualTwins(),
    "outcome_weighted": frequentist.OutcomeWeighted(),
    "boosting": frequentist.Boosting(rounds=30),
}
GENERAL = PRINTED | {
    "bayesian": None,
    "adaboost": frequentist.WeightedClassifier("adaboost"),
    "no_weights": frequentist.WeightedClassifier(KNeighborsClassifier(45)),
    "kernel": frequentist.OutcomeWeighted("rbf"),
    "boosted_trees": frequentist.Boosting("tree", rounds=30),
}
SURVIVAL_ONLY = {"cox": frequentist.Cox(), "aft": frequentist.AFT()}
METHODS = GENERAL | SURVIVAL_ONLY | {"glm": frequentist.GLM()}
MARKERS = ["x1", "x2", "site"]


def simulated(kind="continuous", arms=2, patients=400, seed=1, **options):
    """Arm 1 helps above x2 = 50 and harms below. Arm 2 does the opposite, and then control wins in the middle."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal([0, 50, 0], [1, 10, 1], (patients, 3)).round(2), columns=["x1", "x2", "x3"])
    x["site"] = rng.choice(["north", "south", "west"], patients)
    slope = 0.3 if kind == "binary" else 0.15
    effects = [lambda x: slope * (x.x2 - 50 - 3 * (arms - 2)), lambda x: slope * (47 - x.x2)][: arms - 1]
    return bi.simulate.trial(covariates=x, kind=kind, effects=effects, horizon=3, seed=seed, **options)


def study_of(trial, **options):
    return trial.study(**{"predictive": MARKERS, "prognostic": ["x3"]} | options)


def share_of_gain(trial, arms, patients):
    return trial.gain(arms, patients) / trial.gain(trial.expected(patients).argmax(axis=1), patients)


NEW = simulated(patients=1000, seed=2).data.drop(columns=["arm", "y"]).set_axis([f"p{i}" for i in range(1000)])


@pytest.fixture(scope="module", params=METHODS)
def case(request):
    method = METHODS[request.param]
    trial = simulated("survival" if request.param in SURVIVAL_ONLY else "continuous")
    fit = bi.fit(study_of(trial), method, seed=1)
    return trial, method, fit, fit.recommend(NEW)


def test_the_contract(case):
    """One test a method, so that each is fitted once however the tests are shared out."""
    for check in (direction, labels, threshold, seed, new_patients):
        check(*case)


def same(ours, theirs, method):
    # A sampler's draws differ when arms change places.
    assert np.mean(np.asarray(ours) == np.asarray(theirs)) >= (0.98 if method is None else 1)


def direction(trial, method, fit, rule):
    assert share_of_gain(trial, rule.arm, NEW) > 0.7
    if trial.kind == "survival":
        lower = bi.Survival("y", "event", event=1, horizon=3, better="lower")
    else:
        lower = bi.Continuous("y", better="lower")
        # In another unit and from another zero.
        mirrored = study_of(replace(trial, data=trial.data.assign(y=100 - 8 * trial.data.y)), outcome=lower)
        same(bi.fit(mirrored, method, seed=1).recommend(NEW).arm, rule.arm, method)
    opposite = bi.fit(study_of(trial, outcome=lower), method, seed=1).recommend(NEW).arm
    assert np.mean(opposite != rule.arm) > 0.9


def labels(trial, method, fit, rule):
    names = {0: "usual", 1: "new"}
    renamed = replace(trial, data=trial.data.assign(arm=trial.data.arm.map(names)))
    same(bi.fit(study_of(renamed, control="usual"), method, seed=1).recommend(NEW).arm, rule.arm.map(names), method)


def threshold(trial, method, fit, rule):
    costly = bi.fit(study_of(trial, threshold=0.7), method, seed=1).recommend(NEW)
    assert costly.equals(fit.recommend(NEW, threshold={1: 0.7}))
    worth = np.diff(trial.expected(NEW))[:, 0] > 0.7
    assert np.mean(costly.arm == worth) > 0.8
    assert costly.arm.mean() < rule.arm.mean() - 0.05
    assert not fit.recommend(NEW, threshold=2.99 if trial.kind == "survival" else 100).arm.any()
    if "benefit" in costly:
        assert costly.arm.tolist() == (costly.benefit > 0.7).tolist()


def seed(trial, method, fit, rule):
    np.random.seed(5)
    # After other thresholds too, which must leave the fit as it was.
    assert fit.recommend(NEW).equals(rule)
    assert bi.fit(study_of(trial), method, seed=1).recommend(NEW).equals(rule)


def new_patients(trial, method, fit, rule):
    assert rule.index.equals(NEW.index)
    assert fit.recommend().equals(fit.recommend(trial.data))
    assert not rule[["imputed", "no_overlap"]].any(axis=None)
    for rows in ([7], [900, 3, 3], []):
        pd.testing.assert_frame_equal(fit.recommend(NEW.iloc[rows, ::-1]), rule.iloc[rows])
    odd = fit.recommend(NEW[:2].assign(x1=[np.nan, 0], x2=[50, 500]))
    assert (odd.imputed.tolist(), odd.outside_range.tolist()) == ([True, False], [False, True])
    with pytest.raises(bi.InputError, match="no column 'x2'"):
        fit.recommend(NEW.drop(columns="x2"))
    assert hasattr(fit, "benefit") == ("benefit" in rule)


@pytest.mark.parametrize("name", GENERAL)
@pytest.mark.parametrize(("kind", "arms"), [("binary", 2), ("survival", 3)])
def test_each_finds_the_rule_in_a_cohort_of_any_outcome_and_arms(name, kind, arms):
    confounding = [lambda x: 0.8 * x.x1, lambda x: -0.8 * x.x1][: arms - 1]
    trial = simulated(kind, arms, 450 * arms, baseline=lambda x: x.x1, confounding=confounding)
    method = bi.FlexibleSurvival(link="probit") if (name, kind) == ("bayesian", "survival") else GENERAL[name]
    assert share_of_gain(trial, bi.fit(study_of(trial), method, seed=1).recommend(NEW).arm, NEW) > 0.6


def by_hand(text, patient):
    """The printed rule, as a reader would apply it."""
    lines = text.splitlines()
    filled = dict(re.findall(r"(\S+) = ([^,]+)", lines.pop())) if lines[-1].startswith("Where missing") else {}

    def number(term):
        if found := re.fullmatch(r"missing\((\w+)\)", term):
            return float(pd.isna(patient[found[1]]))
        name, _, level = term.rstrip("]").partition("[")
        return float(filled[term] if pd.isna(patient[name]) else patient[name] == level if level else patient[name])

    def score(formula):
        constant, *parts = formula.split()
        terms = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        return float(constant) + sum(float(sign + slope) * number(term) for sign, slope, term in terms)

    def holds(condition):
        name, sign, value = condition.strip("()").removesuffix(" or is missing").replace("is not", "≠").split()
        if pd.isna(own := patient[name]):
            return "missing" in condition
        if sign in "≤>":
            return (own > float(value)) == (sign == ">")
        return value == "recorded" or (own == value) == (sign == "is")

    if found := re.fullmatch(r"Give (\d) if (.*) > 0, and else (\d)", lines[0]):
        return int(found[1 if score(found[2]) > 0 else 3])
    if leaves := re.findall(r"Give (\d) if (.*)", text):
        (arm,) = [arm for arm, conditions in leaves if all(map(holds, conditions.split(" and ")))]
        return int(arm)
    scores = {0: 0} | {int(arm): score(formula) for arm, formula in re.findall(r"(\d)(?: over 0)?: (.*)", text)}
    return max(scores, key=scores.get)


@pytest.mark.parametrize("name", PRINTED)
@pytest.mark.parametrize("arms", [2, 3])
def test_the_printed_rule_is_the_one_applied(name, arms):
    trial, patients = simulated(arms=arms), NEW[:300].copy()
    for table in (trial.data, patients):
        table.loc[table.index[::9], "x2"] = table.loc[table.index[::11], "site"] = np.nan
    fit = bi.fit(study_of(trial), PRINTED[name], seed=1)
    text, applied = str(fit), fit.recommend(patients).arm
    assert "x2" in text and "x3" not in text
    assert [by_hand(text, patient) for _, patient in patients.iterrows()] == applied.tolist()


def test_a_formula_has_digits_enough_for_a_time_stamp():
    trial = simulated()
    trial.data["x2"] += 1.7e9
    fit = bi.fit(study_of(trial), frequentist.ValueSearch(), seed=1)
    assert [by_hand(str(fit), patient) for _, patient in trial.data.iterrows()] == fit.recommend().arm.tolist()


@pytest.mark.parametrize("name", [name for name in GENERAL if name != "bayesian"])
def test_each_copes_with_an_arm_without_events_and_with_no_markers(name):
    trial = simulated("binary", patients=120)
    trial.data["y"] *= trial.data.arm == 0
    for predictive in (MARKERS, []):
        assert bi.fit(study_of(trial, predictive=predictive), GENERAL[name], seed=1).recommend().arm.mean() < 0.5
