import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_itr as bi


def with_cell(table, column, value, row=1007):
    changed = table.astype({column: object}) if isinstance(value, str) else table.copy()
    changed.loc[row, column] = value
    return changed


CURED = bi.Binary("cured", event="yes", better="higher")
REFUSALS = {
    "unknown column": (lambda t: t, {"predictive": ["markr"]}, "'markr'.*Did you mean 'marker'"),
    "empty pattern": (lambda t: t, {"predictive": ["gene_*"]}, r"No covariate matches 'gene_\*'"),
    "two columns of a name": (lambda t: t.rename(columns={"age": "marker"}), {"prognostic": []}, "more than one"),
    "repeated id": (lambda t: with_cell(t, "id", "P0000"), {"id": "id"}, "'P0000' in rows 1000, 1007"),
    "one arm": (lambda t: t[t.arm == "placebo"], {}, "one arm only"),
    "mistyped arm": (lambda t: with_cell(t, "arm", "plcebo"), {}, "'plcebo'.*row 1007"),
    "unknown control": (lambda t: t, {"control": "placeb"}, "Did you mean 'placebo'"),
    "constant outcome": (lambda t: t.assign(score=3.3), {}, "'score' is constant"),
    "missing outcome": (lambda t: with_cell(t, "score", np.nan), {}, "'score'.*row 1007.*missing_outcomes"),
    "missing arm": (lambda t: with_cell(t, "arm", " "), {}, "'arm'.*row 1007.*missing_outcomes"),
    "third value": (lambda t: with_cell(t, "cured", "unsure"), {"outcome": CURED}, "'unsure'.*row 1007.*nonevent"),
    "absent event": (lambda t: t.assign(cured=t.cured.map({"yes": 2, "no": 1})), {"outcome": CURED}, "'yes' is not"),
    "infinite covariate": (lambda t: with_cell(t, "marker", -np.inf), {}, "'marker' is infinite in row 1007"),
    "infinite outcome": (lambda t: with_cell(t, "score", np.inf), {}, "'score' is infinite in row 1007"),
    "text in numbers": (lambda t: with_cell(t, "marker", "<0.5"), {}, "'marker'.*'<0.5' in row 1007"),
    "text in a few numbers": (lambda t: with_cell(t.assign(age=t.age // 20), "age", "old"), {}, "'old' in row 1007"),
    "decimal commas": (lambda t: t.assign(age=np.where(t.smoker, "1,5", "2,5")), {}, "'age' should hold numbers"),
    "numbers with units": (lambda t: t.assign(age=t.age.astype(str) + " y"), {}, "'age' should hold numbers"),
    "padded codes": (lambda t: t.assign(age=np.where(t.smoker, "01", "02")), {}, "categorical="),
    "dates": (lambda t: t.assign(age=pd.Timestamp("2020-01-01")), {}, "'age' holds datetime"),
    "ids as levels": (lambda t: t, {"predictive": ["id"]}, "too many different values for categories"),
    "outcome as covariate": (lambda t: t, {"prognostic": ["score"]}, "'score' is the outcome"),
    "outcome in other units": (lambda t: t.assign(age=5 - t.score / 7), {}, "'age' is a copy of the outcome"),
    "outcome, rounded, with a gap": (
        lambda t: with_cell(t.assign(age=t.score.round(1)), "age", np.nan),
        {},
        "'age' is a copy of the outcome",
    ),
    "dose with a gap": (
        lambda t: with_cell(t.assign(age=t.age * (t.arm != "placebo")), "age", np.nan),
        {},
        "copy of the treatment",
    ),
    "recorded on treatment only": (lambda t: t.assign(age=t.age.where(t.arm != "placebo")), {}, "copy of the treatm"),
    "treatment as covariate": (lambda t: t, {"prognostic": ["arm"]}, "'arm' is the treatment"),
    "treated flag": (lambda t: t.assign(age=t.arm != "placebo"), {}, "'age' is a copy of the treatment"),
    "dose": (lambda t: t.assign(age=t.age * (t.arm != "placebo")), {}, "'age' is a copy of the treatment"),
    "not randomised": (lambda t: t.assign(age=t.age + 9 * (t.arm == "placebo")), {}, "'age'.*probabilities=.*Observ"),
    "threshold in percent": (lambda t: t, {"outcome": CURED, "threshold": 5}, "write 0.05"),
    "threshold for one arm": (lambda t: t, {"threshold": {"drug A": 1}}, "no value for 'drug B'"),
    "a column as control": (lambda t: t, {"control": np.array([0, 1])}, "not among the arms"),
    "lists in cells": (lambda t: t.assign(age=[[1]] * len(t)), {}, "'age' must hold one number"),
    "no patients": (lambda t: t[:0], {}, "no patient"),
}


@pytest.mark.parametrize(("change", "options", "message"), REFUSALS.values(), ids=REFUSALS)
def test_bad_input_is_refused_with_its_cause(table, make_study, change, options, message):
    with pytest.raises(bi.InputError, match=message):
        make_study(change(table), **options)


def test_direction_and_event_are_never_guessed():
    with pytest.raises(TypeError, match="better"):
        bi.Continuous("y")
    with pytest.raises(TypeError, match="event"):
        bi.Binary("y", better="lower")
    with pytest.raises(bi.InputError, match="'higher', 'lower'"):
        bi.Continuous("y", better="up")


def test_dropped_patients_are_counted_by_arm(table, make_study):
    table.loc[table.index[table.arm == "drug A"][:4], "score"] = np.nan
    table.loc[table.index[table.arm == "placebo"][:2], "arm"] = None
    study = make_study(table, missing_outcomes="drop")
    assert (len(study), study.dropped) == (444, {"drug A": 4, None: 2})


def test_several_codes_can_make_the_event(table, make_study):
    table["grade"] = np.resize(["complete", "partial", "none"], len(table))
    study = make_study(outcome=bi.Binary("grade", event=["complete", "partial"], nonevent="none", better="higher"))
    assert study.y.tolist() == (table.grade != "none").tolist()


def test_spellings_of_a_label_are_one_label_and_noted(table, make_study):
    messy = with_cell(with_cell(table, "arm", f" {table.arm[1007].upper()}"), "site", table.site[1007].title())
    study = make_study(messy.rename(columns={"marker": " Marker"}))
    assert np.array_equal(study.arm, make_study().arm)
    assert np.array_equal(study.values, make_study().values)
    assert len(study.notes) == 2


def test_genotypes_keep_their_case(table, make_study):
    study = make_study(table.assign(site=table.site.map({"north": "AA", "south": "Aa", "west": "aa"})))
    assert sorted(study.covariates.levels[2]) == ["AA", "Aa", "aa"]


def test_patterns_pass_over_the_outcome_arm_and_id(table, make_study):
    study = make_study(table.drop(columns=["cured", "years", "status"]), predictive=["s*"], prognostic=["*"], id="id")
    assert (study.covariates.names, study.covariates.n_predictive) == (["smoker", "site", "age", "marker"], 2)


def test_later_changes_to_the_table_do_not_reach_the_study(table, make_study):
    study = make_study()
    y, values = study.y.copy(), study.values.copy()
    table.loc[:, ["score", "marker"]] = 0.0
    assert np.array_equal(study.y, y)
    assert np.array_equal(study.values, values)


def test_randomised_trials_are_not_refused_for_rare_markers_and_unequal_arms():
    rng = np.random.default_rng(0)
    for seed in range(20):
        markers = pd.DataFrame(rng.random((300, 2000)) < 0.01).add_prefix("m")
        assert len(bi.simulate.trial(covariates=markers, allocation=[0.1, 0.9], seed=seed).study()) == 300


def test_many_small_imbalances_add_up_to_a_refusal():
    trial = bi.simulate.trial(1000, 30, seed=1)
    trial.data[trial.covariates] += 0.13 * trial.data[["arm"]].to_numpy()
    with pytest.raises(bi.InputError, match="clearly predict the arm"):
        trial.study()


CELLS = st.sampled_from([0, 1, 2.5, -3, 1e300, np.inf, np.nan, None, True, "", "a", "A ", "b", "1", "007", "1,5"])


@given(st.data())
def test_any_table_gives_finite_standardised_columns_or_an_input_error(data):
    table = pd.DataFrame({"arm": ["a", "b"] * 6, "y": np.arange(12.0) ** 2})
    for name in ("u", "v", data.draw(st.sampled_from(["w", "w", "w", "arm", "y"]))):
        cells = st.sampled_from(data.draw(st.lists(CELLS, min_size=1, max_size=4)))
        table[name] = data.draw(st.lists(cells, min_size=12, max_size=12))
    question = {"outcome": bi.Continuous("y", better="lower"), "treatment": "arm", "control": "a"}
    try:
        study = bi.Study(table, predictive=["u", "v"], **question)
    except bi.InputError as error:
        assert any(f"'{name}'" in str(error) for name in table)
        return
    columns = study.encoding.transform(study.covariates.read(table))[1:]
    assert len(study) == 12
    assert np.allclose(columns.mean(axis=1), 0)
    assert ((columns.std(axis=1) > 0) & (columns.std(axis=1) < 1 + 1e-9)).all()


def test_a_covariate_recorded_for_two_patients_is_no_copy_of_the_treatment(table, make_study):
    table["rare"] = table.drop_duplicates("arm").marker[:2]
    assert make_study(prognostic=["rare"]).missing == {"rare": 448}


@pytest.mark.filterwarnings("error")
def test_any_pandas_type_of_the_same_values_gives_the_same_study(table, make_study):
    table = table.assign(arm=table.arm.map({"placebo": 0.1, "drug A": 0.2, "drug B": 0.3}), site=pd.qcut(table.age, 3))
    table.loc[1000, "marker"] = np.nan
    typed = table.astype({"arm": "float32", "smoker": "boolean", "age": "Int64"})
    typed["marker"] = pd.arrays.FloatingArray(table.marker.to_numpy(), np.zeros(len(table), bool))
    plain, other = make_study(table, control=0.1), make_study(typed, control=0.1)
    assert np.array_equal(plain.values, other.values, equal_nan=True)
    assert np.array_equal(plain.arm, other.arm)
