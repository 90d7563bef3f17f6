"""An undeclared missing code is refused, and a real extreme is not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_itr as bi
from bayes_itr.report.recipe import in_python
from bayes_itr.study.suspected_codes import check_columns, find_suspected_codes

DISTRIBUTIONS = {
    "age": lambda rng, size: rng.normal(62, 12, size).round(),
    "binary": lambda rng, size: rng.integers(0, 2, size),
    "stage": lambda rng, size: rng.integers(1, 5, size),
    "count": lambda rng, size: rng.negative_binomial(0.7, 0.4, size),
    "length of stay": lambda rng, size: np.ceil(rng.lognormal(1.8, 0.9, size)),
    "concentration": lambda rng, size: rng.lognormal(2, 1.3, size).round(1),
    "change": lambda rng, size: rng.normal(0, 4, size).round(),
    "saturation": lambda rng, size: 100 - rng.poisson(3, size),
}


def test_a_code_in_the_outcome_is_refused_and_once_declared_leaves_the_true_benefit():
    table = bi.simulate.trial(400, 2, effects=[4.0], seed=1).data
    table.loc[table.index[table.arm == 0][:13], "y"] = 999
    stated = {"outcome": bi.Continuous("y", better="higher"), "treatment": "arm", "control": 0, "predictive": "x*"}
    with pytest.raises(bi.InputError, match=r"'y' has 999 in 13 patients .* missing_codes = \[999\].* numeric"):
        bi.Study(table, **stated)
    study = bi.Study(table, **stated, missing_codes=[999], missing_outcomes="drop")
    assert (study.dropped, study.notes[0]) == ({0: 13}, "Cells of the table with a missing code: 13 in 'y'.")
    assert bi.fit(study, bi.GLM(), seed=1).arm_benefits()["mean"].item() == pytest.approx(4, abs=0.3)
    assert (table.y == 999).sum() == (bi.Study(table, **stated, numeric=["Y"]).y == 999).sum() == 13


@pytest.mark.parametrize(
    ("column", "code", "dtype"),
    [
        ("age", -9, "i2"),
        ("age", 999, "Int64"),
        ("age", 999, str),
        ("marker", 99.9, "f4"),
        ("marker", 99.9, "float32[pyarrow]"),
        ("years", 999, float),
    ],
)
def test_a_code_is_refused_in_any_numeric_column_in_use(table, make_study, column, code, dtype):
    table[column] = table[column].mask(table.index < 1004, code).astype(dtype)
    outcome = bi.Survival("years", "status", event="died", horizon=3, better="higher")
    with pytest.raises(bi.InputError, match=f"'{column}' has {code} in 4 patients"):
        make_study(table, outcome=outcome)
    study = make_study(table, outcome=outcome, missing_codes={column: [code]}, missing_outcomes="drop")
    assert study.missing.get(column, 0) + sum(study.dropped.values()) == 4


def test_ids_categories_and_unused_columns_are_not_checked(table, make_study):
    table["id"] = [*range(len(table) - 1), 9999]
    table["site"] = table.site.map({"north": 1, "south": 2, "west": 999})
    table["arm"] = table.arm.map({"placebo": 0, "drug A": 1, "drug B": 99})
    table["years"] = table.years.mask(table.index < 1010, -99)
    study = make_study(table, id="id", control=0, categorical=["site"])
    assert (study.covariates.levels[2], study.arms) == ([1, 2, 999], [0, 1, 99])
    assert make_study(table, id="id", control=0, categorical=["site"], missing_codes=[9999]).ids.iloc[-1] == 9999


def test_a_negative_code_does_not_become_an_arm(table, make_study):
    table["arm"] = table.arm.map({"placebo": 1, "drug A": 2, "drug B": -9})
    with pytest.raises(bi.InputError, match="'arm' has -9 in"):
        make_study(table, control=1)
    assert make_study(table, control=1, missing_codes=[-9], missing_outcomes="drop").arms == [1, 2]
    assert make_study(table.replace({"arm": {-9: -1}}), control=1).arms == [-1, 1, 2]


def test_codes_for_all_columns_ignore_unused_columns_of_one_name_or_of_lists(table, make_study):
    unused = pd.DataFrame([["a", [999]]] * len(table), table.index, ["note", "note"])
    study = make_study(pd.concat([table.replace({"age": {60: 999}}), unused], axis=1), missing_codes=[999])
    assert study.missing == {"age": (table.age == 60).sum()}


def test_a_column_that_is_only_cut_for_subgroups_or_a_marker_is_checked(table, make_study):
    table["years"] = table.years.mask(table.index < 1004, -99)
    table["centre"] = np.resize([1, 2, 99], len(table))
    outcome = bi.Binary("cured", event="yes", better="higher")
    fit = bi.fit(make_study(table, outcome=outcome), bi.GLM(), seed=1)
    for analyse in [
        lambda: bi.subgroups(fit, by=["years"]),
        lambda: bi.markers.from_study(fit.study, "years", ">", cutoff=1, arm="drug A"),
        lambda: bi.markers.from_study(fit.study, "smoker", True, arm="drug A", adjust=["years"]),
    ]:
        with pytest.raises(bi.InputError, match="'years' has -99 in 4 patients"):
            analyse()
    assert bi.subgroups(fit, by=["centre"]).summary().loc["centre"].index.unique("subgroup").tolist() == [
        "1",
        "2",
        "99",
    ]


def test_the_reproduction_code_states_the_declarations(table, make_study):
    table["age"] = table.age.mask(table.index < 1004, 999)
    table["marker"] = table.marker.mask(table.index < 1004, -99)
    study = make_study(table, missing_codes={"age": [999]}, numeric=["marker"])
    variables = {"bi": bi, "table": table}
    exec(in_python(study).partition("analysis =")[0], variables)
    assert variables["study"].fingerprint == study.fingerprint


def test_notes_name_no_rare_level(table, make_study):
    table.loc[1000:1001, "site"] = ["Zanzibar", "zanzibar"]
    table["marker"] = np.resize(["1", "low", "high"], len(table))
    table.loc[1000, "marker"] = "exceptional"
    notes = " ".join(make_study(table).notes)
    assert "spellings of a rare level were merged" in notes and "'high', 'low' beside its numbers" in notes
    assert "anzibar" not in notes and "exceptional" not in notes


def test_declared_codes_apply_to_new_patients(table, make_study, tmp_path):
    bi.fit(make_study(missing_codes={"age": [999]}), bi.GLM(), seed=1).save(tmp_path / "fit.nc")
    fit, patients = bi.load(tmp_path / "fit.nc"), table[:2]
    expected = fit.recommend(patients.assign(age=[np.nan, 60]))
    pd.testing.assert_frame_equal(fit.recommend(patients.assign(age=[999, 60])), expected)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"numeric": ["agee"]}, r"no column 'agee' \(numeric\)"),
        ({"missing_codes": {"agee": 999}}, r"no column 'agee' \(missing_codes\)"),
        ({"numeric": ["age"], "categorical": ["age"]}, "both numeric and categorical"),
    ],
)
def test_a_faulty_declaration_is_refused(make_study, declaration, message):
    with pytest.raises(bi.InputError, match=message):
        make_study(**declaration)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*range(100, 992, 9), 999, 999], []),
        ([*range(5, 16)] * 5 + [991, 999], []),
        ([*range(30, 85), 99], []),
        ([*range(10)] * 20, []),
        ([-1, 0, 1] * 30, []),
        ([-1, 1] * 30, []),
        ([33, 66, 99] * 30, []),
        ([*range(90, 97), 97, 98, 98, 99] * 12, []),
        ([*range(30, 85), 998, 999], [998, 999]),
        ([*range(30, 85), 999, 999, 5000], [999]),
        ([*range(100, 1500, 7)] + [999] * 25, [999]),
        ([*range(0, 900, 7), -9], [-9]),
        ([1, 2] * 40 + [8, 9] * 3, [8, 9]),
        ([7, 8, 9, 7, 8] * 38 + [999] * 10, [999]),
        ([96, 97, 98, 99] * 40 + [999], [999]),
        ([4] * 2 + [6] * 4 + [7] * 10 + [8] * 34 + [9] * 150, []),
        ([50, 60, 70, 75, 80, 90, 95, 99] * 20, []),
        ([*range(40)] * 4 + [-1] * 20, [-1]),
    ],
)
def test_a_code_is_told_from_a_value_by_its_neighbours(values, expected):
    assert find_suspected_codes(np.array(values, dtype=float)) == expected


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_at_most_one_percent_of_ordinary_columns_are_refused(distribution):
    columns = DISTRIBUTIONS[distribution](np.random.default_rng(1), (1000, 200)).astype(float)
    assert sum(bool(find_suspected_codes(column)) for column in columns) <= 10


def test_a_wide_matrix_of_sparse_counts_passes_and_one_code_in_it_is_found():
    values = np.random.default_rng(1).negative_binomial(0.1, 0.25, (5000, 200)).astype(float)
    assert (values.max(axis=1) == 9).sum() > 100
    values[1234, :2] = 9999
    with pytest.raises(bi.InputError, match=r"values: 1234 has 9999 in 2 patients \(rows 0, 1\)\. "):
        check_columns(range(5000), values, pd.RangeIndex(200), lambda name: False)


@given(
    distribution=st.sampled_from(list(DISTRIBUTIONS)),
    code=st.sampled_from([-99, -999, 9999, 99999]),
    count=st.integers(1, 40),
    seed=st.integers(0, 1000),
)
def test_a_distant_code_is_always_refused(distribution, code, count, seed):
    values = DISTRIBUTIONS[distribution](np.random.default_rng(seed), (1, 100)).astype(float)
    values[0, :count] = code
    with pytest.raises(bi.InputError, match=f"'x' has {code} in {count} patient"):
        check_columns(["x"], values, pd.RangeIndex(100), lambda name: False)
