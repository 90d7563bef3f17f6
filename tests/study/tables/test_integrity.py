"""A binary file's damage, hidden parts and column types never change a value silently."""

import datetime
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import bayes_itr as bi

AGES = [50, 61, 72]


def write_workbook(path, rows, edit_member=lambda name, content: content):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: edit_member(name, archive.read(name).decode()) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_cut_within_a_row_is_refused_at_any_record(tmp_path, version):
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 7))).add_prefix("x")
    pyreadstat.write_xport(table, path := tmp_path / "trial.xpt", file_format_version=version)
    content = path.read_bytes()
    path.write_bytes(content + b" " * 80)
    assert len(bi.read_table(path)) == 40
    # 40 rows of 56 bytes fill 28 records exactly.
    for removed_size, row_count in [(80, 38), (240, 35), (1600, 11)]:
        path.write_bytes(content[:-removed_size])
        with pytest.raises(bi.InputError, match=f"last row is cut, after {row_count} complete"):
            bi.read_table(path)


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_with_two_data_sets_is_refused(tmp_path, version):
    contents = []
    for name in ("ADSL", "ADLB"):
        path = tmp_path / f"{name}.xpt"
        pyreadstat.write_xport(pd.DataFrame({"age": AGES}), path, table_name=name, file_format_version=version)
        contents.append(path.read_bytes())
    library_header_size = 240
    (tmp_path / "both.xpt").write_bytes(contents[0] + contents[1][library_header_size:])
    with pytest.raises(bi.InputError, match="2 data sets: 'ADSL', 'ADLB'"):
        bi.read_table(tmp_path / "both.xpt")


def test_a_parquet_page_with_a_wrong_checksum_is_refused_if_its_column_is_used(tmp_path):
    path, table = tmp_path / "trial.parquet", pa.table({"age": AGES, "dose": [1.5, 50.5, 3.5]})
    pq.write_table(table, path, compression="none", write_statistics=False, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(np.float64(50.5).tobytes(), np.float64(202).tobytes()))
    with pytest.raises(bi.InputError, match="checksum"):
        bi.read_table(path, ["dose"])
    with pytest.warns(UserWarning, match="only the columns in use are read"):
        assert bi.read_table(path, ["age"]).to_dict("list") == {"age": AGES}


def test_parquet_columns_of_unusual_types_do_not_stop_the_file(tmp_path):
    keys = [uuid.UUID(int=2**127 + index) for index in range(3)]
    columns = {
        "age": AGES,
        "key": pa.array([key.bytes for key in keys], pa.uuid()),
        "scan": [b"\xff\xfe", None, b"\x80"],
        "band": pa.array(pd.interval_range(0, 3).array),
        "far": pa.array([0, 2**31 - 1, None], pa.date32()),
        "nothing": pa.nulls(3),
    }
    pq.write_table(pa.table(columns), tmp_path / "trial.parquet")
    found = bi.read_table(tmp_path / "trial.parquet")
    assert (found.age.tolist(), found.key.tolist()) == (AGES, [*map(str, keys)])
    columns["visit"] = pa.array([0, 1, 2], pa.timestamp("ms", "Nowhere/Unknown"))
    pq.write_table(pa.table(columns), tmp_path / "trial.parquet")
    with pytest.warns(UserWarning, match="only the columns in use are read"):
        assert bi.read_table(tmp_path / "trial.parquet", ["age"]).age.tolist() == AGES


TEMPORAL_COLUMNS = {
    "nanoseconds": lambda days: pd.to_timedelta(days, "D"),
    "microseconds": lambda days: pd.to_timedelta(days, "D").as_unit("us"),
    "period": lambda days: pd.PeriodIndex.from_ordinals(600 + days, freq="M"),
    "time zone": lambda days: pd.to_datetime(days, unit="D", utc=True).tz_convert("Europe/Paris"),
    "time of day": lambda days: [datetime.time(8 + day, 30) for day in days],
}


@pytest.mark.parametrize("kind", TEMPORAL_COLUMNS)
def test_a_temporal_column_is_refused_in_a_file_as_in_a_frame(tmp_path, table, make_study, kind):
    table["marker"] = TEMPORAL_COLUMNS[kind](np.arange(len(table)) % 3)
    table.to_parquet(tmp_path / "trial.parquet")
    for data in (table, bi.read_table(tmp_path / "trial.parquet")):
        with pytest.raises(bi.InputError, match=r"'marker' holds .* Convert them to plain numbers"):
            make_study(data)


@pytest.mark.parametrize(
    ("suffix", "display_format", "stored", "expected"),
    [
        ("dta", "%td", 23_435, "2024-02-29"),
        ("dta", "%tdDD/NN/CCYY", 23_435, "2024-02-29"),
        ("dta", "%tc", 23_435.5 * 86_400_000, "2024-02-29 12:00:00"),
        ("xpt", "DATE9.", 23_435, "2024-02-29"),
        ("xpt", "MONYY7.", 23_435, "2024-02-29"),
        ("xpt", "E8601DT19.", 23_435.5 * 86_400, "2024-02-29 12:00:00"),
        ("xpt", "TIME8.", 30 * 3600, datetime.timedelta(hours=30)),
        ("xpt", "BEST12.", 23_435, 23_435),
        ("sav", "EDATE10", 13_928_544_000, "2024-02-29"),
        ("sav", "DTIME13", 30 * 3600, datetime.timedelta(hours=30)),
    ],
)
def test_a_display_format_makes_a_date_and_an_impossible_one_stops_nothing(
    tmp_path, suffix, display_format, stored, expected
):
    write = {"dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport, "sav": pyreadstat.write_sav}[suffix]
    table = pd.DataFrame({"age": AGES, "visit": [stored, np.nan, 1e17]})
    write(table, tmp_path / f"trial.{suffix}", variable_format={"visit": display_format})
    found = bi.read_table(tmp_path / f"trial.{suffix}")
    assert (found.age.tolist(), found.visit.iloc[0]) == (AGES, expected)
    assert found.visit.isna().tolist() == [False, True, False]


@pytest.mark.parametrize("placeholder", ["<v />", "<v>0</v>"], ids=["openpyxl", "XlsxWriter"])
def test_uncalculated_formulas_are_refused_in_a_column_in_use(tmp_path, placeholder):
    rows = [[None, "=1+1"], [None, "age", "weight"], [None, 50, 70], [None, 61, "=B4+20"], [None, 72, "=B5+20"]]
    path = write_workbook(tmp_path / "trial.xlsx", rows, lambda _, content: content.replace("<v />", placeholder))
    with pytest.raises(bi.InputError, match=r"In 'weight' .* cells 'C4', 'C5' were never calculated"):
        bi.read_table(path, ["age", "weight"])
    assert bi.read_table(path, ["age"]).age.tolist() == AGES


def test_a_placeholder_is_refused_beside_a_stored_result_and_in_an_array_formula(tmp_path):
    def store_results(name, content):
        content = content.replace("<f>1+1</f><v />", "<f>1+1</f><v>2</v>")
        return content.replace("<f>C2</f><v />", '<f t="array" ref="B2:C2">C2</f><v>0</v>')

    path = write_workbook(tmp_path / "trial.xlsx", [["a", "b", "weight"], ["=1+1", "=C2", 0]], store_results)
    assert bi.read_table(path, ["a"]).a.tolist() == [2]
    with pytest.raises(bi.InputError, match="cells 'C2' were never calculated"):
        bi.read_table(path, ["weight"])


def test_a_number_cell_shows_that_text_beside_it_may_be_thousands(tmp_path):
    path = write_workbook(tmp_path / "trial.xlsx", [["count"], ["2.382"], [988], ["3.100"]])
    with pytest.raises(bi.InputError, match="State the decimal mark"):
        bi.read_table(path)
    assert bi.read_table(path, decimal=",")["count"].tolist() == [2382, 988, 3100]


def test_calculated_formulas_are_read_even_if_zero_or_empty(tmp_path):
    def store_results(name, content):
        content = content.replace('fullCalcOnLoad="1"', "").replace("<f>1-1</f><v />", "<f>1-1</f><v>0</v>")
        return content.replace('"B3"><f>', '"B3" t="str"><f>')

    rows = [["age", "weight"], [50, "=1-1"], [61, '=""'], [72, 80]]
    assert bi.read_table(write_workbook(tmp_path / "trial.xlsx", rows, store_results)).weight.tolist() == [0, pd.NA, 80]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, state):
    workbook = openpyxl.Workbook()
    for sheet, rows in [(workbook.active, [["age"], [50]]), (workbook.create_sheet("old"), [["age", "dose"], [9, 1]])]:
        for row in rows:
            sheet.append(row)
    workbook["old"].sheet_state = state
    workbook.save(path := tmp_path / "trial.xlsx")
    assert bi.read_table(path, ["age"]).age.tolist() == [50]
    assert bi.read_table(path, sheet="old").age.tolist() == [9]
    with pytest.raises(bi.InputError, match=r"lacks 'dose'\. Hidden sheets \('old'\)"):
        bi.read_table(path, ["age", "dose"])


def test_a_stray_cell_is_not_called_damage(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(tmp_path / "trial.xlsx")
    with pytest.raises(bi.InputError, match=r"spans too many cells\. If a stray cell"):
        bi.read_table(tmp_path / "trial.xlsx")
