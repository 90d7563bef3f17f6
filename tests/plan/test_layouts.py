"""Plans on tables as they come give the study that one clean table gives."""

import contextlib
import json
import unicodedata
from dataclasses import asdict

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bayes_itr as bi
from bayes_itr.outputs import write_recommendations
from bayes_itr.plan import read_plan
from bayes_itr.report.recipe import in_toml
from bayes_itr.study.covariates import Covariates
from bayes_itr.study.new_patients import read_new_patients
from bayes_itr.study.tables.request import Source

KEYS = {
    "data": "trial.csv",
    "id": "id",
    "treatment": "arm",
    "control": "placebo",
    "predictive": ["marker", "age", "site"],
    "outcome": {"kind": "binary", "column": "cured", "event": "yes", "better": "higher"},
}
ARMS = {1: "placebo", 2: "drug A", 3: "drug B"}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(one)}" for key, one in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


@pytest.fixture
def table(table):
    return table[:90].reset_index(drop=True)


@pytest.fixture
def plan(tmp_path):
    """Writes each table as a CSV file of its name, and reads the plan with the keys that are changed."""

    def plan(tables, **keys):
        for name, table in tables.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        lines = [f"{key} = {toml(value)}" for key, value in (KEYS | keys).items() if value is not None]
        (tmp_path / "plan.toml").write_text("\n".join(lines))
        return read_plan(tmp_path / "plan.toml")

    return plan


@pytest.fixture
def assert_as_clean(plan):
    def check(study, clean, **keys):
        expected = plan({"clean": clean}, data="clean.csv", **keys).study
        assert (study.fingerprint, study.ids.tolist()) == (expected.fingerprint, expected.ids.tolist())
        assert study.question == expected.question

    return check


def test_rows_are_kept_by_value_and_the_others_counted(plan, table, assert_as_clean):
    long = pd.concat([table.assign(etype=1, cured="no"), table.assign(etype=2)])
    study = plan({"trial": long}, keep={"ETYPE": 2, "site": ["North", "west"]}).study
    assert_as_clean(study, table[table.site != "south"])
    assert study.excluded == {"etype is not 2": 90, "site is not North or west": (table.site == "south").sum()}
    with pytest.raises(bi.InputError, match=r"no row of trial\.csv has 'wets' in 'site'\. Did you mean 'west'"):
        plan({}, keep={"site": ["north", "wets"]})
    with pytest.raises(bi.InputError, match="no column 'etpye'"):
        plan({}, keep={"etpye": 2})


def test_words_in_rows_that_are_left_out_do_not_spoil_a_column(plan, table, tmp_path, assert_as_clean):
    text = table.assign(param="OS").to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "trial.csv").write_text(text + "P0001;placebo;50;raised" + ";" * 7 + "lab\n")
    assert_as_clean(plan({}, keep={"param": "OS"}).study, table)


def test_tables_are_joined_and_every_row_is_accounted_for(plan, table, assert_as_clean):
    events = table[["id", "age", "cured"]].rename(columns={"id": "subject"})
    events = pd.concat([events[5:].assign(param="OS"), events[3:].assign(param="PFS", cured="no")])[::-1]
    joined = plan(
        {"trial": table.drop(columns="cured")[:-2], "events": events},
        join={"data": "events.csv", "id": "subject"},
        keep={"param": "OS"},
    )
    assert_as_clean(joined.study, table[5:-2])
    assert [path.name for path in joined.inputs] == ["plan.toml", "trial.csv", "events.csv"]
    assert joined.study.excluded == {
        "param is not OS in events.csv": 87,
        "in trial.csv but not in events.csv": 3,
        "in trial.csv but not among the kept rows of events.csv": 2,
        "in events.csv but not in trial.csv": 2,
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(age=t.age + (t.index == 4)), "'age' is in both .* differ for patient 'P0004'"),
        (lambda t: pd.concat([t, t[:1]]), r"In more\.csv: The id 'id' is repeated: 'P0000' in lines 2, 92"),
        (lambda t: t.assign(id=t.id.replace("P0007", "p-7")), r"'P0007' and more\.csv has 'p-7'"),
        (lambda t: t.assign(id="Q" + t.id), "No id is in every table"),
        (lambda t: t.drop(columns="id"), r"no column 'id' \(id, in more\.csv\)"),
        (lambda t: t.assign(marker=t.marker.astype(object).mask(t.index == 4, "<1")), "'<1' in patient 'P0004'"),
    ],
)
def test_a_doubtful_join_is_refused(plan, table, change, message):
    tables = {"trial": table.drop(columns="marker"), "more": change(table[["id", "age", "marker"]])}
    with pytest.raises(bi.InputError, match=message):
        plan(tables, join=[{"data": "more.csv"}])


def test_a_shared_column_that_differs_may_be_unused_or_take_a_prefix(plan, table):
    tables = {"trial": table, "lab": table[["id"]].assign(score=1.5, age=table.age**2)}
    study = plan(tables, join={"data": "lab.csv"}, predictive=["marker"]).study
    assert not {"age", "score"} & set(study.data)
    study = plan({}, join={"data": "lab.csv", "prefix": "lab_"}, predictive=["age", "lab_age"]).study
    np.testing.assert_array_equal(study.values, [table.age, table.age**2])


@pytest.mark.parametrize("layout", ["plain", "as R writes it", "annotated", "parquet"])
def test_a_matrix_may_have_genes_in_rows(plan, table, tmp_path, assert_as_clean, layout):
    genes = pd.DataFrame(np.random.default_rng(1).normal(size=(90, 3)), table.id, ["TP53", "7SK", "KRAS"])
    matrix, name = genes[::-1].T.rename_axis(columns=None), "genes.parquet" if layout == "parquet" else "genes.tsv"
    if layout == "annotated":
        matrix.insert(0, "description", "a gene")
    if layout == "parquet":
        matrix.to_parquet(tmp_path / name)
    else:
        matrix.to_csv(tmp_path / name, sep="\t", index_label=False if layout == "as R writes it" else "gene")
    keys = {"predictive": ["age", "g_*"]}
    study = plan({"trial": table}, join={"data": name, "transposed": True, "prefix": "g_"}, **keys).study
    assert_as_clean(study, table.join(genes.add_prefix("g_"), on="id"), **keys)
    assert study.excluded == {}


def test_missing_codes_hold_for_all_columns_or_for_one(plan, table, tmp_path, assert_as_clean):
    table["id"] = np.arange(90) - 9
    gaps, coded = table.copy(), table.astype(object)
    for row, (column, code) in enumerate([("age", -9), ("age", 999), ("site", -9), ("marker", "ND"), ("arm", -9)]):
        gaps.loc[row, column], coded.loc[row, column] = np.nan, code
    coded.to_csv(tmp_path / "trial.csv", sep=";", index=False)
    (tmp_path / "trial.csv").write_text((tmp_path / "trial.csv").read_text().replace(".", ","))
    codes = {"*": [-9], "AGE": 999, "mark*": ["nd"]}
    study = plan({}, missing_codes=codes, missing_outcomes="drop").study
    assert_as_clean(study, gaps, missing_outcomes="drop")
    assert study.notes[0] == "Cells of trial.csv with a missing code: 1 in 'arm', 2 in 'age', 1 in 'site'."
    assert plan({}, missing_codes=codes | {"AGE": []}, missing_outcomes="drop").study.values[1, 0] == -9
    with pytest.raises(bi.InputError, match=r"no column 'agee' \(missing_codes\)"):
        plan({}, missing_codes={"agee": [-9]})

    # New patients, from a saved fit: as a DataFrame and as a file.
    saved = Covariates(**json.loads(json.dumps(asdict(study.covariates))))
    from_file = read_new_patients(Source(tmp_path / "trial.csv"), saved, "id").frame
    for patients in (coded, coded.infer_objects(), from_file):
        np.testing.assert_array_equal(saved.read(patients), saved.read(gaps))


def test_a_plan_and_python_refuse_and_resolve_an_undeclared_code_alike(plan, table, make_study):
    table.loc[:2, "age"] = -9
    stated = {"outcome": bi.Binary("cured", event="yes", better="higher"), "predictive": KEYS["predictive"]}
    with pytest.raises(bi.InputError, match=r"'age' has -9 in 3 patients \(lines 2, 3, 4\)"):
        plan({"trial": table})
    for declaration, expected in [({"numeric": "age"}, -9), ({"missing_codes": [-9]}, np.nan)]:
        study = plan({}, **declaration).study
        np.testing.assert_array_equal(study.values[1, :3], [expected] * 3)
        assert study.fingerprint == make_study(table, **stated, prognostic=[], **declaration).fingerprint


def test_a_level_spelled_na_is_counted_or_kept(plan, table, tmp_path):
    table["site"] = table.site.replace("north", "NA")
    table["smoker"] = np.where(table.index < 7, "NA", np.where(table.smoker, "yes", "no"))
    level_count = (table.site == "NA").sum()
    study = plan({"trial": table}, categorical=["site"]).study
    assert study.missing == {"site": level_count}
    for notes in (study.notes, plan({}, keep={"cured": ["yes", "no"], "arm": ["placebo", "drug A"]}).study.notes):
        assert f"'site' has 'NA' in {level_count} rows, read as missing" in notes[0]

    study = plan({}, predictive=["site", "smoker"], categorical=["site"], missing_codes={"site": []}).study
    assert (study.covariates.levels[0], study.missing) == (["NA", "south", "west"], {"smoker": 7})
    new_patients = read_new_patients(Source(tmp_path / "trial.csv"), study.covariates, "id").frame
    np.testing.assert_array_equal(study.covariates.read(new_patients), study.values)


def test_a_plan_states_the_decimal_mark_of_each_file(plan, table, tmp_path):
    platelets = np.arange(90) * 37 + 950
    lab = table[["id"]].assign(platelets=[f"{count:,}".replace(",", ".") for count in platelets])
    keys = {"predictive": ["platelets", "marker"]}
    with pytest.raises(bi.InputError, match="State the decimal mark"):
        plan({"trial": table, "lab": lab}, join={"data": "lab.csv"}, **keys)
    study = plan({}, join={"data": "lab.csv", "decimal": ","}, **keys).study
    np.testing.assert_array_equal(study.values, [platelets, table.marker])


def test_a_plan_keeps_symbols_in_names_and_values(table, tmp_path):
    table["age ≥ 65"] = np.where(table.age >= 65, "≥65", "<65")
    table.to_csv(tmp_path / "trial.csv", index=False)
    lines = [f"{key} = {toml(value)}" for key, value in KEYS.items()]
    (tmp_path / "plan.toml").write_text("\n".join([*lines, 'keep = { "age ≥ 65" = "≥65" }']), encoding="utf-8")
    assert len(read_plan(tmp_path / "plan.toml").study) == (table.age >= 65).sum()


def test_ids_that_a_plan_keeps_do_not_reach_the_report(plan, table):
    stated = plan({"trial": pd.concat([table, table[:1].assign(id="P9999")])}, keep={"id": table.id.tolist()})
    assert list(stated.study.excluded.values()) == [1]
    assert "P0" not in in_toml(stated.text) + str(stated.study.excluded)


@pytest.fixture
def labelled(table, tmp_path):
    coded = table.assign(arm=table.arm.map({label: code for code, label in ARMS.items()}), smoker=table.smoker + 1)
    coded["cured"] = np.where(table.cured == "yes", 1, 2)
    labels = {"arm": ARMS, "cured": {1: "yes", 2: "no"}, "age": {99: "unknown"}, "smoker": {1: "0", 2: "1"}}
    pyreadstat.write_sav(coded, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges={"marker": [-1]})
    return {"data": "t.sav"}


@pytest.mark.parametrize(
    ("control", "event", "other"), [("placebo", "yes", "drug B"), (1, 1, "3"), ("1", ["Yes"], "3")]
)
def test_a_plan_names_a_code_or_its_label(plan, table, labelled, control, event, other):
    keys = {"control": control, "outcome": KEYS["outcome"] | {"event": event}, "threshold": {"drug A": 0, other: 0.1}}
    found = plan({}, **labelled, **keys, arm_labels={other: "B"}, markers={"column": "smoker", "positive": "1"})
    assert found.study.fingerprint == plan({"trial": table}).study.fingerprint
    assert (found.study.control, found.study.question.threshold) == ("placebo", [0, 0.1, 0])
    assert found.study.covariates.missing_codes == {"marker": [-1]}
    assert found.markers[0].positive == "1"


def test_a_number_that_is_one_code_and_the_label_of_another_is_refused(plan, table, labelled):
    outcome = KEYS["outcome"] | {"column": "smoker"}
    with pytest.raises(bi.InputError, match="1 is both the code of '0' and the label of the code 2"):
        plan({}, **labelled, outcome=outcome | {"event": 1})
    assert plan({}, **labelled, outcome=outcome | {"event": "1"}).study.y.tolist() == table.smoker.tolist()
    with pytest.raises(bi.InputError, match="labels are other numbers than its codes"):
        plan({}, **labelled, predictive=["smoker"], numeric=["smoker"])


def test_a_note_on_value_labels_names_no_rare_one(plan, table, tmp_path):
    coded = table.assign(site=[7, *np.resize([1, 2, 3], len(table) - 1)])
    pyreadstat.write_sav(coded, tmp_path / "t.sav", variable_value_labels={"site": {1: "EU", 7: "Zanzibar"}})
    assert "those include '1 = EU' and rare labelled ones." in plan({}, data="t.sav").study.notes[0]


def test_new_patients_are_read_by_labels_or_codes_as_the_study_was(labelled, table, tmp_path):
    for levels, expected in [
        (None, table.arm.map({"placebo": 1, "drug A": 2, "drug B": 3})),
        ([*ARMS.values()], table.arm),
    ]:
        found = read_new_patients(Source(tmp_path / "t.sav"), Covariates(["arm"], 1, [levels]), None)
        assert found.frame.arm.tolist() == expected.tolist()


def test_two_unicode_forms_are_one_name_and_one_label(plan, table, assert_as_clean, make_study):
    def decomposed(text):
        return unicodedata.normalize("NFD", text)

    table = table.rename(columns={"age": "âge"}).replace({"north": "Évry"})
    mixed = table.rename(columns=decomposed).assign(site=table.site.mask(table.index > 9, table.site.map(decomposed)))
    study = plan({"trial": mixed}, predictive=["âge", "site"]).study
    clean = plan({"trial": table}, predictive=["âge", "site"]).study
    assert study.covariates.levels == clean.covariates.levels == [None, ["south", "west", "Évry"]]
    np.testing.assert_array_equal(study.values, clean.values)
    # A file with one form keeps it, and its order, so that saved fits still know their study.
    only = make_study(table.assign(site=table.site.map(decomposed)), prognostic=[])
    assert only.covariates.levels[2] == [decomposed("Évry"), "south", "west"]
    with pytest.raises(bi.InputError, match="more than one column named"):
        plan({"trial": table.assign(**{decomposed("âge"): 1})}, predictive=["âge"])


def test_numbers_never_become_categories_silently(plan, table, tmp_path):
    table.loc[5, "marker"] = 0.125
    (tmp_path / "trial.csv").write_text(table.to_csv(sep=";", decimal=",").replace(";0,125;", ";<0,5;"))
    with pytest.raises(bi.InputError, match=r"'marker' should hold numbers but has '<0,5' in line 7\."):
        plan({})
    study = plan({"trial": table.assign(marker=["<0.5", "<0.5", "<1", "ND", "2"] * 18)}).study
    assert "'marker' is read as categories" in study.notes[0]
    with pytest.raises(bi.InputError, match="'marker' holds dates"):
        plan({"trial": table.assign(marker=["2024-01-01", "2024-01-02"] * 45)})


def test_no_text_in_the_output_can_become_a_formula(tmp_path):
    texts = ["=1", "+1", "-x", "@a", " =1", "\tx", "\rx", "a\r=1", "a;=1", "\uff1d1"]
    table = pd.DataFrame({"=arm": pd.Categorical(texts), "benefit": -1.5})
    write_recommendations(table, pd.Series(texts, name="@id"), tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    assert list(found) == ["'@id", "'=arm", "benefit"]
    expected = [f"'{text}" for text in texts[:7]] + ["a\r'=1", "a;'=1", "'\uff1d1"]
    assert found.to_numpy().tolist() == [[text, text, -1.5] for text in expected]


SCALARS = st.sampled_from(["id", "arm", "age", "site", "*", "", "north", "trial.csv", "\0", -9, 60, 0.5, True, 10**400])
NAMES = st.sampled_from(["age", "site", "*", "", "data", "keep", "id", "prefix", "transposed", "sheet", "kind"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2))
OPTIONAL = ["keep", "join", "missing_codes", "numeric", "categorical", "sheet", "encoding", "catalog", "labels"]
OPTIONAL += ["decimal"]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(key=st.sampled_from([*KEYS, *OPTIONAL, "threshold", "design", "arm_labels"]), value=VALUES)
def test_any_plan_gives_a_message_or_a_study_of_the_files_own_values(plan, table, key, value):
    with contextlib.suppress(bi.InputError):
        study = plan({"trial": table}, **{key: value}).study
        assert len(study) + sum(study.excluded.values()) == len(table)
        assert study.data.marker.tolist() == table.marker[study.index - 2].tolist() or key == "join"
