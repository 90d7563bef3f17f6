"""Every format gives the table that a clean text file gives, or a message that names the cause."""

import bz2
import contextlib
import datetime
import gzip
import lzma
import sys
import zipfile
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_itr as bi
from bayes_itr.study.tables import limits, rehearsal

CLEAN = pd.DataFrame(
    {
        "id": ["007", "008", "009"],
        "arm": ["None", "Drug", "None"],
        "dose": [1.234, np.nan, 1200.25],
        "visits": [3, 0, 5],
        "site": ["Zürich", None, "Malmö"],
    }
)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    book.save(path)
    return path


def cells(table):
    return [list(table), *table.to_numpy(dtype=object).tolist()]


WRITERS = {
    **dict.fromkeys(["csv", "csv.gz", "csv.bz2", "csv.xz", "csv.zip"], lambda t, path: t.to_csv(path, index=False)),
    "xlsx": lambda table, path: workbook(path, trial=cells(table)),
    "parquet": lambda table, path: table.to_parquet(path),
    "xpt": pyreadstat.write_xport,
    "sav": pyreadstat.write_sav,
    "zsav": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
    "dta": pyreadstat.write_dta,
}
TYPED = ["xlsx", "parquet", "xpt", "sav", "dta"]


def saved(table, folder, ending):
    WRITERS[ending](table, folder / f"trial.{ending}")
    return folder / f"trial.{ending}"


def assert_clean(table):
    pd.testing.assert_frame_equal(table.reset_index(drop=True), CLEAN, check_exact=True)


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_reads_like_a_clean_file(tmp_path, ending):
    assert_clean(bi.read_table(saved(CLEAN, tmp_path, ending)))


@pytest.mark.parametrize("ending", TYPED)
def test_numbers_as_text_stray_spaces_and_empty_rows_change_nothing(tmp_path, ending):
    untidy = CLEAN.assign(dose=["1,234", "n/a", " 1200,25"], arm=[" None", "Drug ", "None"]).reindex([0, 9, 1, 2, 8])
    assert_clean(bi.read_table(saved(untidy.reset_index(drop=True), tmp_path, ending)))


@pytest.mark.parametrize("ending", TYPED)
def test_an_ambiguous_cell_is_named(tmp_path, ending):
    with pytest.raises(bi.InputError, match=f"'dose' has '1,234' in row {2 + (ending == 'xlsx')}"):
        bi.read_table(saved(CLEAN.assign(dose=["5", "1,234", "7"]), tmp_path, ending))


@pytest.mark.parametrize("ending", ["csv", *TYPED])
def test_dates_are_text_and_codes_are_missing_in_every_format(tmp_path, ending):
    table = CLEAN.assign(seen=datetime.date(2024, 2, 29), age=[50, -9, 61])
    found = bi.read_table(saved(table, tmp_path, ending), text="visits", missing_codes=[-9])
    assert (found.seen.iloc[0], found.visits.tolist()) == ("2024-02-29", ["3", "0", "5"])
    assert found.age.tolist() == [50, pd.NA, 61]


def test_a_sheet_may_have_a_title_and_empty_rows_and_columns(tmp_path):
    rows = [[None, None, *row[:2], None, *row[2:]] for row in cells(CLEAN.rename(columns={"arm": " arm "}))]
    path = workbook(tmp_path / "t.xlsx", trial=[[], [None, "Trial 7"], [], rows[0], rows[1], [None, " "], *rows[2:]])
    assert_clean(table := bi.read_table(path, ["arm"]))
    assert table.index.tolist() == [5, 7, 8]


def test_a_number_cell_stays_its_number_beside_text_with_decimal_commas(tmp_path):
    path = workbook(tmp_path / "t.xlsx", trial=[["x", "ok", "id"], [1.234, True, 7], ["0,5", False, "008"]])
    assert bi.read_table(path).to_dict("list") == {"x": [1.234, 0.5], "ok": [True, False], "id": ["7", "008"]}


def test_the_sheet_is_the_only_one_with_the_columns_or_is_named(tmp_path):
    path = workbook(
        tmp_path / "t.xlsx", notes=[["dose"], ["in mg"]], a=cells(CLEAN), b=cells(CLEAN.drop(columns="dose")), c=[]
    )
    assert_clean(bi.read_table(path, ["ARM", "do*"]))
    assert_clean(bi.read_table(path, sheet="A"))
    for options, message in [
        ({}, "has the sheets 'notes', 'a', 'b', 'c'"),
        ({"columns": ["arm"]}, "on each of 'a', 'b'"),
        ({"columns": ["arm", "dose", "age"]}, "'a' lacks 'age'"),
        ({"sheet": "note"}, "Did you mean 'notes'"),
        ({"sheet": "c"}, "no patients"),
    ]:
        with pytest.raises(bi.InputError, match=message):
            bi.read_table(path, **options)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("marker", "#DIV/0!", "'marker' should hold numbers but has '#DIV/0!' in row 4"),
        ("marker", datetime.date(2024, 5, 1), "'2024-05-01' in row 4"),
        ("marker", "<0.5", "'<0.5' in row 4"),
        ("marker", True, "'True' in row 4"),
        ("site", "#REF!", "'site' has the spreadsheet error '#REF!' in row 4"),
    ],
)
def test_a_faulty_cell_of_a_sheet_is_named(tmp_path, table, make_study, column, cell, message):
    table = table[:40].astype(object)
    table.loc[1002, column] = cell
    with pytest.raises(bi.InputError, match=message):
        make_study(bi.read_table(saved(table, tmp_path, "xlsx")))


def test_a_merged_cell_does_not_pass_for_missing_values(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "t.xlsx", trial=[[None, *r] for r in cells(CLEAN)]))
    book.active.merge_cells("F2:F3")
    book.save(path)
    assert len(bi.read_table(path, ["arm"])) == 3
    with pytest.raises(bi.InputError, match="'site' has one merged cell for rows 2 to 3"):
        bi.read_table(path, ["site"])


def test_parquet_keeps_its_index_categories_and_digits(tmp_path):
    table = pd.DataFrame(
        {
            "centre": pd.Categorical([2, 10, 2]),
            "single": np.float32([0.7, np.nan, 1]),
            "exact": [Decimal("1.10"), None, Decimal("2.25")],
            "ok": [True, None, False],
            "long": [2**60 + 1, 2, 3],
            "when": pd.to_datetime(["2024-01-02 00:00", None, "2024-01-02 08:30"]),
            "doses": [[1], [], [2, 3]],
        },
        pd.RangeIndex(1, 4, name="id"),
    )
    with pytest.warns(UserWarning, match="not read: 'doses'"):
        found = bi.read_table(path := saved(table, tmp_path, "parquet"))
    assert found.centre.cat.categories.tolist() == ["2", "10"]
    assert found.iloc[0].tolist() == ["2", 0.7, 1.1, True, 2**60 + 1, "2024-01-02", 1]
    assert found.iloc[1].isna().sum() == 4
    with pytest.raises(bi.InputError, match=r"'doses' .* holds lists"):
        bi.read_table(path, ["doses"])


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_labels_replace_codes_only_where_every_value_has_one(tmp_path, write):
    table = pd.DataFrame({"sex": [1, 2, 9], "age": [50, 99, 61], "twice": [1, 2, 2]})
    labels = {"sex": {1: "m", 2: "f", 9: "unknown"}, "age": {99: "unknown"}, "twice": {1: "other", 2: "Other"}}
    write(table, path := tmp_path / f"t.{write.__name__[-3:]}", variable_value_labels=labels)
    with pytest.warns(UserWarning, match="'age' is read by its codes.*99 = unknown"):
        found = bi.read_table(path)
    assert found.iloc[1].tolist() == ["f", 99, "Other (2)"]
    found = bi.read_table(path, missing_codes=["unknown"])
    assert (found.age.tolist(), found.sex.cat.categories.tolist()) == ([50, pd.NA, 61], ["f", "m"])


def test_what_a_file_declares_missing_is_missing(tmp_path):
    table = pd.DataFrame({"x": [1.5, -9, 950], "word": ["a", "zz", "b"], "id": [1, 2, 3]})
    pyreadstat.write_sav(table, tmp_path / "t.sav", missing_ranges={"x": [{"lo": 900, "hi": 999}, -9], "word": ["zz"]})
    assert bi.read_table(tmp_path / "t.sav").count().tolist() == [1, 2, 3]
    table = pd.DataFrame({"x": [1.5, "a", "z"], "id": [1, 2, 3]})
    pyreadstat.write_dta(
        table, tmp_path / "t.dta", missing_user_values={"x": ["a", "z"]}, variable_value_labels={"x": {"a": "refused"}}
    )
    assert bi.read_table(tmp_path / "t.dta").x.dropna().tolist() == [1.5]
    # In a transport file, a special missing value is its letter in place of the full stop.
    content = saved(CLEAN, tmp_path, "xpt").read_bytes()
    assert content.count(b"." + bytes(7)) == 1
    (tmp_path / "t.xpt").write_bytes(content.replace(b"." + bytes(7), b"Z" + bytes(7)))
    assert_clean(bi.read_table(tmp_path / "t.xpt"))


@pytest.mark.parametrize("display_format", ["VISITF", "VISITF8.", "visitf8.2"])
def test_a_catalog_gives_sas_formats_their_labels(tmp_path, monkeypatch, display_format):
    # No library writes a catalog, so its reader is replaced.
    catalog = SimpleNamespace(value_labels={"VISITF": {0.0: "none", 3.0: "some", 5.0: "all"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: (None, catalog))
    pyreadstat.write_xport(CLEAN, tmp_path / "t.xpt", variable_format={"visits": display_format})
    (tmp_path / "formats.sas7bcat").touch()
    found = bi.read_table(tmp_path / "t.xpt", catalog=tmp_path / "formats.sas7bcat")
    assert found.visits.tolist() == ["some", "none", "all"]


def test_an_encoding_can_be_stated(tmp_path):
    (tmp_path / "t.csv").write_bytes("dávka,x\nstřední,1\n".encode("cp1250"))
    assert bi.read_table(tmp_path / "t.csv", encoding="windows-1250").iloc[0].to_dict() == {"dávka": "střední", "x": 1}
    content = saved(CLEAN, tmp_path, "xpt").read_bytes()
    (tmp_path / "t.xpt").write_bytes(
        content.replace("Malmö".encode(), b"Malm\xf6 ").replace(b"\xc3\xbcrich", b"\xfcrich ")
    )
    with pytest.raises(bi.InputError, match="encoding"):
        bi.read_table(tmp_path / "t.xpt")
    for encoding in ("windows-1252", "latin-1", "Latin_1", "cp1252"):
        assert_clean(bi.read_table(tmp_path / "t.xpt", encoding=encoding))
    with pytest.warns(UserWarning, match="only the columns in use are read"):
        assert bi.read_table(tmp_path / "t.xpt", ["visits"]).visits.tolist() == [3, 0, 5]


@pytest.mark.parametrize("ending", [*list(WRITERS)[1:], "sas7bdat"])
def test_a_truncated_or_mislabelled_file_is_refused(tmp_path, ending):
    whole = saved(pd.concat([CLEAN] * 40), tmp_path, ending if ending in WRITERS else "sav").read_bytes()
    for content in (whole[: len(whole) * 9 // 10 + 1], CLEAN.to_csv().encode(), b""):
        (tmp_path / f"t.{ending}").write_bytes(content)
        with pytest.raises(bi.InputError, match=f"t.{ending}"):
            bi.read_table(tmp_path / f"t.{ending}")
    (tmp_path / "t.csv").write_bytes(whole)
    with pytest.raises(bi.InputError, match="not text"):
        bi.read_table(tmp_path / "t.csv")


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("a.csv", "x\n1\n")
        archive.writestr("b.csv", "x\n2\n")
    with pytest.raises(bi.InputError, match=r"one file, and has 'a\.csv', 'b\.csv'"):
        bi.read_table(tmp_path / "t.zip")


@pytest.mark.parametrize("ending", ["csv.gz", *TYPED])
@pytest.mark.parametrize(("what", "most"), [("rows", 2), ("columns", 4), ("cells", 14), ("bytes", 50)])
def test_each_limit_holds_in_each_format(tmp_path, monkeypatch, ending, what, most):
    path = saved(CLEAN, tmp_path, ending)
    monkeypatch.setitem(limits.MOST, what, most)
    with pytest.raises(bi.InputError, match=f"the limit is {most} {what}"):
        bi.read_table(path)


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(tmp_path, ending, module):
    (tmp_path / f"t.{ending}").write_bytes(module.compress(b"1\n" * 50_000) * 20_000)
    with pytest.raises(bi.InputError, match="10,000,000 rows"):
        bi.read_table(tmp_path / f"t.{ending}")


def test_one_long_text_in_many_rows_of_parquet_is_measured_before_it_is_copied(tmp_path):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    pq.write_table(pa.table({"note": repeated}), tmp_path / "t.parquet", store_schema=False, write_statistics=False)
    with pytest.raises(bi.InputError, match="bytes once decompressed"):
        bi.read_table(tmp_path / "t.parquet")


@pytest.mark.skipif(sys.platform != "linux", reason="memory is capped on Linux only")
def test_a_workbook_that_would_end_the_process_is_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["CL1000000"] = 1
    book.save(tmp_path / "t.xlsx")
    monkeypatch.setattr(rehearsal, "_MOST_MEMORY", 2**28)
    with pytest.raises(bi.InputError, match="stray cell"):
        bi.read_table(tmp_path / "t.xlsx")


NUMBERS = st.integers(-(10**9), 10**9).map(lambda whole: whole / 1000) | st.just(np.nan)
WORDS = st.sampled_from(["None", "a, b", 'say "no"', "é", "x;y", "007", "1st", "=A1+", "-x", "two\nlines"])


@settings(max_examples=40)
@given(st.lists(st.tuples(NUMBERS, WORDS), min_size=1, max_size=6), st.sampled_from(["csv", *TYPED]))
def test_no_format_changes_a_value(tmp_path_factory, rows, ending):
    table = pd.DataFrame(rows, columns=["x", "word"]).assign(half=0.5)
    if ending == "xlsx":
        table["word"] = table.word.str.lstrip("=")  # openpyxl would write a formula
    found = bi.read_table(saved(table, tmp_path_factory.mktemp("any"), ending))
    np.testing.assert_array_equal(found.x.astype(float), table.x)
    assert found.word.tolist() == table.word.tolist()


@given(st.lists(st.sampled_from([*'a1,;\t"\n\r .-é\0', "NA", "1,5", "x,y\n"]), max_size=25).map("".join))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, text):
    (path := tmp_path_factory.mktemp("text") / "t.csv").write_bytes(text.encode())
    with contextlib.suppress(bi.InputError):
        assert len(bi.read_table(path)) > 0
