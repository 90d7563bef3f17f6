"""polars and Arrow tables give what the same pandas table gives."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayes_itr as bi

CONVERTERS = {
    "polars": pl.from_pandas,
    "polars categories": lambda table: pl.from_pandas(table).with_columns(pl.col(pl.String).cast(pl.Categorical)),
    "Arrow table": lambda table: pa.Table.from_pandas(table, preserve_index=False),
    "Arrow stream": lambda table: pa.Table.from_pandas(table, preserve_index=False).to_reader(),
}


@pytest.fixture
def table(table):
    table = table.reset_index(drop=True).astype({"age": "Int64", "smoker": "boolean"})
    table.loc[:6, ["age", "smoker", "site"]] = None
    return table.assign(doses=[["a", "b"]] * len(table), visit=datetime.date(2024, 2, 29))


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_a_study_and_its_scores_are_those_of_the_pandas_table(table, make_study, convert):
    study = make_study(convert(table), id="id", missing_codes=[-9])
    assert study.fingerprint == make_study(table).fingerprint
    fit = bi.fit(study, bi.GLM(), seed=1)
    for score in (fit.recommend, fit.predict, fit.simplify().recommend):
        pd.testing.assert_frame_equal(score(convert(table)), score(table))
    assert str(bi.patient_page(fit, convert(table[9:10]))) == str(bi.patient_page(fit, table[9:10]))
    with pytest.raises(bi.InputError, match="'visit' holds date"):
        make_study(convert(table), prognostic=["visit"])


def test_a_list_column_stops_a_study_only_if_it_is_used(table, make_study):
    table.loc[3, "score"] = np.nan
    assert len(make_study(pl.from_pandas(table), missing_outcomes="drop")) == len(table) - 1
    with pytest.raises(bi.InputError, match="'doses' must hold one number or label"):
        make_study(pl.from_pandas(table), missing_outcomes="drop", prognostic=["doses"])


def test_a_simulation_takes_a_polars_table():
    covariates = pd.DataFrame(np.random.default_rng(1).normal(size=(50, 2)), columns=["a", "b"])
    trial = bi.simulate.trial(covariates=pl.from_pandas(covariates), seed=1)
    pd.testing.assert_frame_equal(trial.data, bi.simulate.trial(covariates=covariates, seed=1).data)
    np.testing.assert_array_equal(trial.expected(pl.from_pandas(covariates)), trial.expected())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pl.LazyFrame({"a": [1]}), r"not polars\.LazyFrame\. Call its collect"),
        (pl.Series([1]), r"Cannot read this polars\.Series as a table"),
        (pd.Series([1]), r"not pandas\.Series"),
        ("trial.csv", "not str. Read a file with read_table"),
    ],
)
def test_anything_else_is_refused_by_its_full_type(make_study, data, message):
    with pytest.raises(bi.InputError, match=message):
        make_study(data)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (pd.DataFrame({"a": [1.0, 2.0]}), "numbers in the first two columns"),
        (pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]}), "numbers in the first two columns"),
        (pd.DataFrame({"a": [1.0, 2.0], "b": [1.0, np.nan]}), "is missing in row 1"),
        (pd.DataFrame({"a": [1.0, 2.0], "arm": [1, 2]}), "'arm', which the simulation adds"),
    ],
)
def test_a_simulation_refuses_covariates_that_its_effects_cannot_use(covariates, message):
    with pytest.raises(bi.InputError, match=message):
        bi.simulate.trial(500, covariates)


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_a_duration_is_not_a_horizon(unit):
    with pytest.raises(bi.InputError, match="horizon must be a finite number"):
        bi.Survival("days", "status", event=1, horizon=np.timedelta64(365, unit), better="higher")


DATE_FORMATS = ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%d %B %Y", "%Y-%m"]


@pytest.mark.parametrize(
    "date_format", [*DATE_FORMATS, "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%a, %d %b %Y", "%Y-%b-%d", "%m/%Y"]
)
def test_dates_in_any_spelling_are_refused_unless_categorical(table, make_study, date_format):
    dates = pd.to_datetime(["2024-01-03", "2024-02-14", "2024-03-25"]).strftime(date_format)
    table["site"] = np.resize([*dates, "unknown"], len(table))
    with pytest.raises(bi.InputError, match="'site' holds dates"):
        make_study(table)
    assert len(make_study(table, categorical=["site"]).covariates.levels[2]) == 4


@pytest.mark.parametrize("levels", [["1-0-1", "1-1-1"], ["18-64", "65-99"], ["1:20", "1:40"], ["May", "June"]])
def test_labels_that_resemble_dates_are_categories(table, make_study, levels):
    assert make_study(table.assign(site=np.resize(levels, len(table)))).covariates.levels[2] == sorted(levels)
