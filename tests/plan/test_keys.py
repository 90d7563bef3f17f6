import pytest

import bayes_itr as bi
from bayes_itr.plan import read_plan

PLAN = """
data = "trial.csv"
treatment = "arm"
control = "placebo"
predictive = ["m*", "site"]
id = "id"

[outcome]
kind = "binary"
column = "cured"
event = "yes"
better = "higher"
"""


@pytest.fixture
def read(table, tmp_path):
    table.to_csv(tmp_path / "trial.csv", index=False)

    def read(text, encoding="utf-8"):
        (tmp_path / "plan.toml").write_text(text, encoding)
        return read_plan(tmp_path / "plan.toml")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_plan_gives_the_same_study_as_python(read, make_study, encoding):
    cured = bi.Binary("cured", event="yes", better="higher")
    study = make_study(outcome=cured, predictive=["marker", "site"], prognostic=[], id="id")
    planned = read(PLAN.replace('"higher"', '"Higher"'), encoding).study
    assert (planned.fingerprint, planned.question) == (study.fingerprint, study.question)


def test_a_plan_states_design_method_and_reference_methods(read):
    plan = read(
        'threshold = { "drug A" = 0.1, "drug B" = 0 }\ncompare = ["glm", { kind = "a_learning", penalty = "scad" }]'
        + PLAN
        + '[design]\nprobabilities = { placebo = 0.33, "drug A" = 0.33, "drug B" = 0.33 }\n'
        + '[method]\nprior = { kind = "normal", scale = 2 }\nprognostic_prior = "horseshoe"\ndraws = 700'
    )
    assert plan.method == bi.GLM(bi.Normal(2), prognostic_prior=bi.Horseshoe(), basis="flexible", draws=700)
    assert plan.compare == [bi.frequentist.GLM(), bi.frequentist.ALearning("scad")]
    assert plan.study.question.threshold == [0.1, 0, 0]
    assert plan.study.probabilities == pytest.approx(1 / 3)


def test_a_plan_states_a_cohort_and_the_rules_from_scores(read):
    plan = read(
        """compare = [
            { kind = "value_search", estimator = "IPWE" }, { kind = "weighted_classifier", classifier = "SVM" },
            "virtual_twins", { kind = "outcome_weighted", kernel = "rbf" }, { kind = "boosting", rounds = 50 },
        ]"""
        + PLAN
        + '[design]\nkind = "Observational"\nconfounders = ["AGE", "s*r"]\nuse = "Matching"'
    )
    assert plan.study.design == bi.Observational(["AGE", "s*r"], use="matching")
    assert plan.study.covariates.names == ["marker", "site", "age", "smoker"]
    assert plan.compare == [
        bi.frequentist.ValueSearch("ipwe"),
        bi.frequentist.WeightedClassifier("svm"),
        bi.frequentist.VirtualTwins(),
        bi.frequentist.OutcomeWeighted("rbf"),
        bi.frequentist.Boosting(rounds=50),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAN.replace("predictive", "predictve"), "unknown key 'predictve'. Did you mean 'predictive'"),
        (PLAN.replace("better", "beter"), r"under \[outcome\], unknown key 'beter'. Did you mean 'better'"),
        (PLAN + "seed = 1", "'seed'. Move it above"),
        (PLAN.replace('control = "placebo"', ""), "'control' is missing"),
        (PLAN.replace('better = "higher"', ""), "'outcome.better' is missing"),
        (PLAN.replace('event = "yes"', ""), "'event' is missing"),
        (PLAN.replace("binary", "continuous"), "'event' does not apply to Continuous"),
        (PLAN.replace('"arm"', "arm"), "not a valid TOML plan.*line 3"),
        (PLAN.replace("trial.csv", "other.csv"), "other.csv: there is no such file"),
        ('dataset = "actg175"' + PLAN, "not both"),
        ('design = "observational"' + PLAN, "confounders = .* go together"),
        (PLAN + '[design]\nconfounders = ["age"]', "go together"),
        ('confounders = ["age"]' + PLAN, r"Move it under \[design\]"),
        (PLAN + '[design]\nuse = "matching"', "'use' does not apply to Randomized"),
        ('compare = ["virtual_twin"]' + PLAN, "Did you mean 'virtual_twins'"),
        ('compare = [{ kind = "boosting", depth = 2 }]' + PLAN, "'depth' does not apply to Boosting"),
        ("threshold = true" + PLAN, "threshold must be a finite number"),
        ("seed = -1" + PLAN, "'seed'"),
    ],
)
def test_a_faulty_plan_is_refused_with_its_cause(read, text, message):
    with pytest.raises(bi.InputError, match=message):
        read(text)


SURVIVAL = PLAN.replace(
    '"binary"\ncolumn = "cured"', '"survival"\ntime = "Years"\nstatus = "status"\nhorizon = 3'
).replace('"yes"', '"died"')


def test_a_plan_states_a_survival_outcome_and_its_methods(read):
    plan = read(
        'compare = ["cox", { kind = "a_learning", variant = "Geng" }]'
        + SURVIVAL
        + '[method]\nkind = "AFT"\ndistribution = "Weibull"'
    )
    assert plan.study.outcome == bi.Survival("years", "status", event="died", horizon=3, better="higher")
    assert (plan.method, plan.compare) == (
        bi.AFT("weibull"),
        [bi.frequentist.Cox(), bi.frequentist.ALearning(variant="geng")],
    )
    assert read(SURVIVAL + '[method]\nlink = "odds"').method == bi.FlexibleSurvival(link="odds", basis="flexible")
    assert read(SURVIVAL + '[method]\nbasis = "linear"').method == bi.FlexibleSurvival()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SURVIVAL.replace("horizon = 3\n", ""), "'horizon' is missing"),
        ("horizon = 3" + SURVIVAL, r"Move it under \[outcome\]"),
        (SURVIVAL + 'column = "cured"', "'column' does not apply to Survival"),
        (SURVIVAL + '[method]\nkind = "cox"\nscale = "shared"', "'scale' does not apply to Cox"),
    ],
    ids=["no horizon", "misplaced", "column", "scale"],
)
def test_a_faulty_survival_plan_names_the_key(read, text, message):
    with pytest.raises(bi.InputError, match=message):
        read(text)
