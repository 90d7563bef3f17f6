"""A file opens as the fit that was saved, or gets a clear error."""

import json
import shutil
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_itr as bi

SAVED = Path(__file__).parent / "saved"
PATIENTS = pd.DataFrame({"x1": [0.5, -1, 9], "x2": [1, -1, np.nan], "site": ["north", "west", "south"]})
ODD = [None, True, -1, 0, 7, 0.5, float("nan"), "", "x", [], [0], {}, {"kind": "glm"}]


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    bi.load(SAVED / "format_4_flexible.nc").save(path)
    return path


def answers(fit):
    return fit.recommend(PATIENTS).to_csv(), fit.gains().to_csv(), fit.coefficients().to_csv(), fit._repr_html_()


@cache
def saved_answers(path):
    return answers(bi.load(path))


def changed(source, target, **attributes):
    shutil.copy(source, target)
    with h5py.File(target, "r+") as file:
        for name, value in attributes.items():
            description = json.loads(np.ravel(file.attrs["description"])[0])
            del file.attrs[name]
            if callable(value):
                value(description)
                value = json.dumps(description)
            if value is not None:
                file.attrs[name] = value
    return target


@given(st.randoms(use_true_random=True), st.sampled_from([1, 8, 512]))
def test_damaged_bytes_never_change_an_answer(current, random, length):
    content, path = bytearray(current.read_bytes()), current.with_name("damaged.nc")
    start = random.randrange(len(content))
    content[start : start + length] = random.randbytes(length)
    path.write_bytes(content if random.random() < 0.9 else content[:start])
    try:
        fit = bi.load(path)
    except bi.InputError as error:
        assert "damaged.nc" in str(error)
    else:
        assert answers(fit) == saved_answers(current)


@pytest.mark.parametrize(
    "attributes",
    [
        {"description": lambda saved: saved["question"]["outcome"].update(better="lower")},
        {"description": None},
        {"checksum": None},
        {"format_version": 4},
    ],
    ids=lambda attributes: str(attributes)[:24],
)
def test_an_edited_file_is_refused(current, tmp_path, attributes):
    with pytest.raises(bi.InputError, match=r"edited\.nc is damaged"):
        bi.load(changed(current, tmp_path / "edited.nc", **attributes))


@pytest.mark.parametrize("number", ["5", 4.5, np.nan, 0, -1, [5, 5], True, 4, 5], ids=repr)
def test_a_file_that_only_claims_to_be_a_fit_is_refused(tmp_path, number):
    with h5py.File(tmp_path / "fit.nc", "w") as file:
        file.attrs.update(format="bayes-itr fit", format_version=number, description="[" * 100_000)
    cause = "" if number in (4, 5) else "its format_version is"
    with pytest.raises(bi.InputError, match=f"is damaged.*{cause}"):
        bi.load(tmp_path / "fit.nc")


def test_damage_is_found_before_hdf5_can_hang_or_crash_on_it(current, tmp_path, monkeypatch):
    content = current.read_bytes()
    start = content.index(b"GCOL") + 16
    (tmp_path / "fit.nc").write_bytes(content[:start] + bytes(64) + content[start + 64 :])
    monkeypatch.setattr("xarray.open_datatree", None)
    with pytest.raises(bi.InputError, match="changed after it was saved"):
        bi.load(tmp_path / "fit.nc")


def test_a_changed_number_is_noticed(current, tmp_path):
    with h5py.File(changed(current, tmp_path / "fit.nc"), "r+") as file:
        file["value/best_arm"][()] = 1 - file["value/best_arm"][()]
    with pytest.raises(bi.InputError, match="changed after it was saved"):
        bi.load(tmp_path / "fit.nc")


@settings(max_examples=10)
@given(st.randoms(use_true_random=True), st.sampled_from(sorted(SAVED.glob("format_[1-4]_*.nc"))))
def test_an_edited_file_of_a_format_without_a_checksum_works_or_is_refused(current, random, source):
    def edit(part):
        key = random.choice(list(part) if isinstance(part, dict) else range(len(part)))
        if isinstance(part[key], dict | list) and part[key] and random.random() < 0.9:
            edit(part[key])
        elif random.random() < 0.2:
            del part[key]
        else:
            part[key] = random.choice(ODD)

    try:
        fit = bi.load(changed(source, current.with_name("edited.nc"), description=edit))
    except bi.InputError as error:
        assert "edited.nc is damaged" in str(error)
    else:
        names = fit.encoding.covariates.names
        assert np.isfinite(fit.recommend(pd.DataFrame(np.nan, [0], names)).benefit).all()
        assert np.isfinite(fit.gains()).all(axis=None)


def test_a_newer_file_and_what_is_no_file_get_their_own_errors(current, tmp_path):
    for path, message in [
        (changed(current, tmp_path / "new.nc", format_version=99, written_by=None), r"newer version \(format 99\)"),
        (changed(current, tmp_path / "other.nc", format=[1, 2]), "not a fit"),
        (tmp_path, "no saved fit"),
        ("a\0b", "no saved fit"),
        (None, "needs the path"),
    ]:
        with pytest.raises(bi.InputError, match=message):
            bi.load(path)
