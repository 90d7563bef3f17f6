import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_itr as bi

CLEAN = "id,arm,dose,count,site\n007,None,1.5,3,Zürich\n008,Drug,,4,Malmö\n009,None,1200.25,5,Zürich\n"
EXPECTED = {
    "id": ["007", "008", "009"],
    "arm": ["None", "Drug", "None"],
    "dose": [1.5, np.nan, 1200.25],
    "count": [3, 4, 5],
    "site": ["Zürich", "Malmö", "Zürich"],
}
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": CONTINENTAL.encode(),
    "thousands points": CONTINENTAL.replace("1200", "1.200").encode(),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"').encode(),
    "title": ("Trial 7, final data\n\n" + CLEAN).encode(),
    "padded title": ("Trial 7;;;;\n;;;;\n" + CONTINENTAL).encode(),
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
    **{word: CLEAN.replace(",,", f",{word},").encode() for word in ("NA", "n/a", ".", "#N/A", "NULL", "-")},
}


def read(tmp_path, content, name="trial.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return bi.read_table(tmp_path / name, **options)


@pytest.mark.filterwarnings("ignore:trial.csv is read as Windows-1252")
@pytest.mark.parametrize("columns", [(), ("arm", "dose")])
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content, columns):
    table = read(tmp_path, content, columns=columns)
    pd.testing.assert_frame_equal(table.reset_index(drop=True), pd.DataFrame(EXPECTED))


def test_compressed_files_are_read(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "trial.csv.gz").dose.sum() == 1201.75


def test_the_index_is_the_line_in_the_file(tmp_path):
    assert read(tmp_path, "Title\n\n" + CLEAN.replace("008", "\n008")).index.tolist() == [4, 6, 7]


def test_the_rest_of_the_file_settles_a_doubtful_mark(tmp_path):
    assert read(tmp_path, "a;b\n1,234;0,5\n2,000;1,5\n").a.tolist() == [1.234, 2]
    assert read(tmp_path, "a;b\n1.234;0,5\n2.000;1,5\n").a.tolist() == [1234, 2000]
    assert read(tmp_path, 'a,b\n"1,234",0.5\n999,1.5\n').a.tolist() == [1234, 999]
    assert read(tmp_path, "a,b\n1.234,1\n2.000,2\n").a.tolist() == [1.234, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n5,1\n"1,234",2\n', "'a' has '1,234' in line 3"),
        ("a;b\n1.234;1\n5;2\n", "'a' has '1.234' in line 2"),
        (CLEAN + "010,Drug,2", "Line 5 .* has 3 cells"),
        (CLEAN + "010,Drug,2,5,3,Bern\n", "Line 5 .* has 6 cells"),
        (CLEAN.replace("Malmö", '"Malmö'), "quotation mark"),
        ("a,b\n", "no patients"),
        ("a,b\n ", "no patients"),
        (b"\x00\x01\x02\xff" * 50, "not text|no patients"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(tmp_path, content, message):
    with pytest.raises(bi.InputError, match=message):
        read(tmp_path, content)


@given(
    st.lists(st.floats(-1e12, 1e12) | st.just(np.nan), min_size=2, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (";", ".")]),
)
def test_numbers_survive_any_dialect(tmp_path_factory, numbers, dialect):
    table = pd.DataFrame({"x": numbers, "half": 0.5, "arm": "a"})
    text = table.to_csv(sep=dialect[0], decimal=dialect[1], index=False)
    found = read(tmp_path_factory.mktemp("dialect"), text).x.astype(float)
    np.testing.assert_array_equal(found, table.x)


def test_a_note_or_a_code_elsewhere_never_turns_decimals_into_thousands(tmp_path):
    assert read(tmp_path, 'ph,sites\n7.412,"1,2"\n7.380,3\n', columns=["ph"]).ph.tolist() == [7.412, 7.38]
    for content in ("x;icd\n1,250;250.1\n1,105;401.9\n", "x\tsites\n1.250\t1,2\n1.105\t3\n"):
        with pytest.raises(bi.InputError, match="decimals or for thousands"):
            read(tmp_path, content, columns=["x"])


def test_a_lone_missing_value_is_missing(tmp_path):
    assert read(tmp_path, 'x\n1.5\n""\n\n2\n').x.isna().tolist() == [False, True, False]
    assert read(tmp_path, "x,g\n-,a\n").x.isna().all()


SYMBOLS = st.text(st.sampled_from("≤≥<>±µ°²é€–→東 c1"), min_size=1, max_size=6).map(lambda text: f"x{text}x")


@given(st.lists(SYMBOLS, min_size=1, max_size=30), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_text_is_never_changed(tmp_path_factory, words, encoding):
    table = pd.DataFrame({"arm": "drug", words[0]: words})
    found = read(tmp_path_factory.mktemp("unicode"), table.to_csv(index=False).encode(encoding))
    assert found.to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize(("encodings", "utf8_line"), [(("utf-8", "cp1252"), 2), (("cp1252", "utf-8"), 3)])
def test_mixed_encodings_are_refused_only_in_a_column_in_use(tmp_path, encodings, utf8_line):
    content = b"age,site\n" + b"".join("61,Genève\n".encode(encoding) for encoding in encodings)
    with pytest.raises(bi.InputError, match=f"line {utf8_line} has 'Genève' in UTF-8, in column 'site'"):
        read(tmp_path, content)
    assert read(tmp_path, content, columns=["age"]).age.tolist() == [61, 61]


def test_a_legacy_encoding_is_reported_and_a_stated_one_is_strict(tmp_path):
    content = "age,site\r\n50,Bern\r\n61,Genève\r\n".encode("cp1252")
    with pytest.warns(UserWarning, match="is read as Windows-1252"):
        assert read(tmp_path, content).site.tolist() == ["Bern", "Genève"]
    with pytest.raises(bi.InputError, match=r"Line 3 of .* is not text in utf-8"):
        read(tmp_path, content, encoding="utf-8")
    with pytest.raises(bi.InputError, match="line 1 has 'age' in UTF-8"):
        read(tmp_path, b"\xef\xbb\xbf" + content, columns=["age"])
    with pytest.raises(bi.InputError, match="no encoding 'hex'"):
        read(tmp_path, content, encoding="hex")


@given(
    counts=st.lists(st.integers(1000, 999_999), min_size=1, max_size=8),
    small_count=st.integers(100, 999),
    thousands=st.sampled_from(".,"),
    separator=st.sampled_from(",;\t"),
    unused=st.sampled_from(["a", "1,3", "250.1"]),
)
def test_thousands_are_never_read_as_decimals(tmp_path_factory, counts, small_count, thousands, separator, unused):
    counts = [*counts, small_count]
    table = pd.DataFrame({"count": [f"{count:,}".replace(",", thousands) for count in counts], "note": unused})
    content, directory = table.to_csv(sep=separator, index=False), tmp_path_factory.mktemp("thousands")
    with pytest.raises(bi.InputError, match="State the decimal mark"):
        read(directory, content, columns=["count"])
    decimal = "," if thousands == "." else "."
    assert read(directory, content, columns=["count"], decimal=decimal)["count"].tolist() == counts


def test_another_column_does_not_turn_thousands_beside_a_small_count_into_decimals(tmp_path):
    with pytest.raises(bi.InputError, match="'count' has '2,382' in line 2"):
        read(tmp_path, "count\tsites\n2,382\t1,3\n988\t2\n")


@pytest.mark.parametrize("separator", [",", "\t"])
def test_ordinary_three_decimal_numbers_are_read(tmp_path, separator):
    content = "ph,age\n7.412,50\n7.380,61\n0,70\n".replace(",", separator)
    assert read(tmp_path, content).ph.tolist() == [7.412, 7.38, 0]


def test_a_whole_number_or_a_declared_code_among_decimals_is_no_sign_of_thousands(tmp_path):
    assert read(tmp_path, "ph,age\n7.412,50\n7,61\n").ph.tolist() == [7.412, 7]
    with pytest.raises(bi.InputError, match="State the decimal mark"):
        read(tmp_path, "cost,age\n12.380,50\n45,61\n")
    assert read(tmp_path, "ph,age\n7.412,50\n999,61\n", missing_codes=[999]).ph.dropna().tolist() == [7.412]


def test_a_stated_decimal_mark_is_checked(tmp_path):
    with pytest.raises(bi.InputError, match=r"'dose' has '1\.5' in line 2"):
        read(tmp_path, CLEAN, decimal=",")
    with pytest.raises(bi.InputError, match="decimal must be one of"):
        read(tmp_path, CLEAN, decimal="comma")


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_commas_in_a_very_long_header_are_not_its_separator(tmp_path, separator):
    table = pd.DataFrame(
        np.arange(3000).reshape(3, 1000), columns=[f"gene {j}, left, upper, mean" for j in range(1000)]
    )
    found = read(tmp_path, table.to_csv(sep=separator, index=False))
    pd.testing.assert_frame_equal(found.reset_index(drop=True), table)


def test_a_level_spelled_like_a_missing_value_is_counted_or_kept(tmp_path):
    content = "region,age\nNA,50\nEU,NA\nNA,61\n,70\n"
    with pytest.warns(UserWarning, match="'region' has 'NA' in 2 rows, read as missing"):
        assert read(tmp_path, content).region.tolist() == [None, "EU", None, None]
    for options in [{"text": ["region"], "labels": ["NA"]}, {"missing_codes": {"region": [], "age": []}}]:
        found = read(tmp_path, content, **options)
        assert (found.region.tolist(), found.age.count()) == (["NA", "EU", "NA", None], 3)
