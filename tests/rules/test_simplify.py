import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_itr as bi
from bayes_itr.rules.short.scores import Score

QUICK = bi.GLM(draws=400)
pytestmark = pytest.mark.filterwarnings("ignore:No short rule")


def by_hand(text, patient):
    """The arm that a reader of the printed rule would give, in exact decimal arithmetic."""
    lines = [line for line in text.splitlines() if not line.startswith("[...]")]
    filled = dict(patient)
    if lines[-1].startswith("Where missing: "):
        fills = dict(pair.split(" = ") for pair in lines.pop().removeprefix("Where missing: ").split(", "))
        filled |= {name: value for name, value in fills.items() if pd.isna(patient[name])}

    def number(part):
        if part.startswith("["):
            return holds(part[1:-1])
        value = filled.get(part, part)
        return value if isinstance(value, bool) else Fraction(str(value))

    def total(formula):
        parts = re.sub("^-", "-1 × ", formula).replace(" - ", " + -1 × ").split(" + ")
        return sum(np.prod([Fraction(number(factor)) for factor in part.split(" × ")]) for part in parts)

    def holds(condition):
        if found := re.fullmatch("(.+) ([≤>]) (.+)", condition):
            return (total(found[1]) > Fraction(found[3])) == (found[2] == ">")
        name, negated, level = re.fullmatch("(.+) is (not )?(.+)", condition).groups()
        if level in ("missing", "recorded"):
            return pd.isna(patient[name]) == (level == "missing")
        return (str(filled[name]) == level) != bool(negated)

    if lines[0].startswith("Give the arm of highest score"):
        return max((line.split(": ") for line in lines[1:]), key=lambda pair: total(pair[1]))[0]
    for line in lines[:-1]:
        arm, conditions = re.fullmatch("Give (.+) if (.+)", line).groups()
        if all(map(holds, conditions.split(" and "))):
            return arm
    return re.fullmatch("(?:Otherwise give|Give) (.+?)(?: to everyone)?", lines[-1])[1]


def check_as_printed(short, patients, seed=0):
    """Also with gaps that the study never had, and with no other columns."""
    some = patients[short.covariates].head(60)
    gaps = np.random.default_rng(seed).random(some.shape) < 0.3
    some = pd.concat([some, some.astype(object).mask(gaps)], ignore_index=True)
    rows = some.to_dict("records") or [{}] * len(some)
    assert short.recommend(some).arm.astype(str).tolist() == [by_hand(str(short), row) for row in rows]


@pytest.mark.parametrize(
    ("effect", "first_line"),
    [
        (lambda x: np.where(x.x2 > 0.5, 1, -1), "Give 1 if x2 > 0.5"),
        # Neither half of any one cut would choose the other arm.
        (lambda x: np.where((x.x2 > 0) & (x.x4 > 0.5), 0.4, -1), "Give 1 if x. > 0(.5)? and x. > 0(.5)?"),
        (lambda x: np.where(x.x3.abs() < 0.5, -0.3, 1), "Give 0 if x3 [>≤] -?0.5 and x3 [>≤] -?0.5"),
        (lambda x: np.where((x.x1 > 0) & (x.x2 > 0) & (x.x3 > 0), 0.4, -1), "Give 1 if x. > 0 and x. > 0 and x. > 0"),
        (lambda x: np.where((x.x1.abs() < 1) & (x.x2.abs() < 1), 1, -1), "Give 1 if( x[12] [>≤] -?1( and)?){4}"),
        (lambda x: x.x1 * x.x2, "Give . if x[12] ≤ 0 and x[12] [>≤] 0"),
        (lambda x: x.x1 + 2 * x.x2 - 2 * x.x3 - 1, r"Give 1 if x1 \+ 2 × x2 - 2 × x3 > 1"),
    ],
    ids=["step", "corner", "U", "corner of three", "box", "product", "line"],
)
def test_it_finds_the_shape_among_a_thousand_markers(known_fit, effect, first_line):
    fit = known_fit(effect, covariates=1000)
    short = fit.simplify(0.95)
    assert re.fullmatch(first_line, str(short).splitlines()[0]), short
    assert short.kept >= 0.95
    check_as_printed(short, fit.study.data)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from(["tree", "score"]), st.sampled_from([1e-7, 1, 1e6]))
def test_any_printed_rule_is_the_rule_applied_and_keeps_what_it_says(known_fit, seed, n_others, form, unit):
    rng, n = np.random.default_rng(seed), 150
    table = pd.DataFrame(
        {
            "dose": [float(f"{one * unit:.2g}") for one in rng.normal(size=n)],
            "nodes": np.where(rng.random(n) < 0.2, np.nan, rng.poisson(3, n)),
            "site": rng.choice(["north", "south", "west", None], n),
            "smoker": rng.random(n) < 0.3,
        }
    )

    def effect(slopes):
        return lambda x: slopes @ [x.dose / unit, x.nodes.fillna(9) / 3 - 1, x.site == 1, x.site.isna(), x.smoker]

    fit = known_fit(*map(effect, rng.normal(size=(n_others, 5))), covariates=table, seed=seed)
    short = fit.simplify(form=form, threshold=0.1)
    check_as_printed(short, table, seed)
    net = fit.predict().to_numpy() - [0, *[0.1] * n_others]
    gain, own = (one.mean() - net.mean(axis=0).max() for one in (net.max(1), net[range(n), short.recommend().arm]))
    assert own == pytest.approx(short.kept * gain, abs=1e-9)
    assert short.kept >= 0.9 or short.notes


def test_a_tie_on_paper_is_a_tie():
    score = Score(None, np.arange(2), np.array([[0, 0], [1.0, 1.0]]), np.array([0, 0.6]))
    assert score.choose(np.array([[0.2, 0.2], [0.4, 0.400001]])).tolist() == [0, 1]


def test_it_has_the_posterior_of_what_it_gives_up(table, make_study, outcome):
    fit = bi.fit(make_study(outcome=outcome, threshold={"drug A": 0.02, "drug B": 0.01}), seed=1).thinned(400)
    short = fit.simplify()
    assert "marker" in short.covariates
    check_as_printed(short, table)
    for against in ("best_arm", "random", "drug B"):
        assert np.allclose(fit.theta(against) - short.theta(against), short.loss())
    full, own, loss = short.summary()["mean"]
    assert own / full == pytest.approx(short.kept, abs=0.01)
    assert 0 < loss < 0.11 * full
    assert short.gains().loc["best_arm", "mean"] == own


def test_one_arm_for_everyone_needs_no_column_and_gives_up_nothing(known_fit):
    short = known_fit(lambda x: 10 + x.x1).simplify()
    assert (str(short), short.covariates, short.kept) == ("Give 1 to everyone", [], 1)
    assert short.recommend(pd.DataFrame(index=["new"])).arm.tolist() == [1]
    assert (short.theta() == 0).all() and (short.loss() == 0).all()


def test_it_warns_when_no_short_rule_keeps_enough_and_refuses_bad_options(known_fit):
    fit = known_fit(lambda x: x.sum(axis=1), covariates=30)
    with pytest.warns(UserWarning, match="keeps 90% of the gain"):
        short = fit.simplify(longest=3)
    assert len(short.covariates) == 3
    calls = {
        "at most 1": lambda: fit.simplify(90),
        "form must": lambda: fit.simplify(form="list"),
        "longest": lambda: bi.Simplified(longest=50),
        "Bayesian method": lambda: bi.Simplified(bi.frequentist.GLM()),
        "as it is printed": lambda: short.recommend(threshold=1),
        "cannot rank": lambda: short.recommend(capacity={1: 0.2}),
        "no column": lambda: short.recommend(pd.DataFrame({"age": [1]})),
    }
    for message, call in calls.items():
        with pytest.raises(bi.InputError, match=message):
            call()


def test_in_a_cohort_overlap_is_flagged_and_flagged_patients_take_up_places():
    odds = [lambda x: np.where(x.x1 > 0.8, -30, 0.5 * x.x3)]
    trial = bi.simulate.trial(800, 3, effects=[lambda x: 0.5 + x.x2], confounding=odds, seed=1)
    study = trial.study()
    short = bi.fit(study, bi.Simplified(QUICK), seed=1)
    assert short.covariates == ["x2"]
    check_as_printed(short, trial.data)
    flagged = short.recommend().no_overlap
    assert flagged.sum() == len(study) - len(study.comparable) > 100
    assert short.recommend(trial.data).no_overlap.equals(flagged)
    assert short.recommend(trial.data[["x2"]]).no_overlap.isna().all()
    assert short.full.recommend(capacity={1: 0.25}).arm.sum() == 200
    assert short.full.theta(capacity={1: 0.25}).quantile(0.025) > 0


def test_a_real_gain_of_the_short_rule_is_confirmed_within_the_study_and_in_another():
    study, other = (bi.simulate.trial(400, 3, effects=[lambda x: x.x2], seed=seed) for seed in (1, 2))
    study, linear = study.study(), bi.GLM(basis="linear")
    assert bi.validate(study, bi.Simplified(linear), seed=1).confirmed
    table = bi.compare(study, {"full": linear, "short": bi.Simplified(linear)}, seed=1).table
    assert table.agreement["short"] > 0.9
    short = bi.fit(study, linear, seed=1).simplify()
    lower, upper = bi.validate_external(short, other.study()).theta.loc["best_arm", ["lower", "upper"]]
    assert 0 < lower < other.gain(short.recommend(other.data).arm) < upper
    narrow = bi.Study(
        study.data[["arm", "y", "x2"]], outcome=study.outcome, treatment="arm", control=0, predictive="x2"
    )
    for same in (study, narrow):
        with pytest.raises(bi.InputError, match="cannot test it"):
            bi.validate_external(short, same)


def test_a_short_rule_takes_the_studys_missing_codes_for_missing():
    study = bi.simulate.trial(300, 2, effects=[lambda x: 2 + 2 * x.x2], seed=1).study()
    study.covariates.missing_codes["*"] = [-9]
    rule = bi.fit(study, seed=1).simplify().recommend(pd.DataFrame({"x1": 0, "x2": [-9, -8, np.nan]}))
    assert (rule.arm.tolist(), rule.imputed.tolist()) == ([1, 0, 1], [True, False, True])
