import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_itr as bi


@pytest.fixture(scope="module")
def made():
    """By kind of outcome: a fit and its file's bytes."""
    return {}


@pytest.fixture
def saved(made, table, make_study, outcome, tmp_path):
    table.loc[1000:1020, ["marker", "site"]] = np.nan
    table.loc[1030, ["score", "marker"]] = 200
    if outcome.kind not in made:
        study = make_study(outcome=outcome, id="id", threshold=0.05)
        model = bi.FlexibleSurvival if outcome.kind == "survival" else bi.GLM
        fit = bi.fit(study, model(bi.Horseshoe(2), prognostic_prior=bi.Normal(3), basis="flexible"), seed=1)
        fit.save(tmp_path / "fit.nc")
        made[outcome.kind] = fit, (tmp_path / "fit.nc").read_bytes()
    fit, content = made[outcome.kind]
    (tmp_path / "fit.nc").write_bytes(content)
    return fit, tmp_path / "fit.nc"


def test_a_fit_loaded_alone_scores_patients_and_gives_theta(saved, table):
    fit, path = saved
    bi.load(path).save(path)
    loaded = bi.load(path)
    pd.testing.assert_frame_equal(loaded.recommend(table), fit.recommend(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.coefficients(), fit.coefficients(), check_exact=True)
    assert all(loaded.theta(against).equals(fit.theta(against)) for against in ("best_arm", "random", "drug A"))
    assert (loaded.method, loaded.question, loaded.diagnostics) == (fit.method, fit.question, fit.diagnostics)
    for needs_patients in (loaded.recommend, loaded.modifiers, lambda: loaded.theta(threshold=0.2)):
        with pytest.raises(bi.InputError, match="study=study"):
            needs_patients()


def test_a_fit_loaded_with_its_study_does_everything(saved):
    fit, path = saved
    loaded = bi.load(path, study=fit.study)
    assert loaded.theta(threshold=0.2).equals(fit.theta(threshold=0.2))
    assert loaded.modifiers().equals(fit.modifiers())
    assert loaded.idata.equals(fit.idata)
    assert set(loaded.model.named_vars) == set(fit.model.named_vars)


def test_another_study_is_refused(saved, table, make_study, outcome):
    for data, threshold, cause in [(table.assign(age=table.age[::-1].values), 0.05, "patients"), (table, 0, "thresh")]:
        with pytest.raises(bi.InputError, match=f"differ in the {cause}"):
            bi.load(saved[1], study=make_study(data, outcome=outcome, threshold=threshold))


def test_the_file_holds_no_patient(saved, table):
    assert b"P0007" not in saved[1].read_bytes()
    sizes = {size for node in xr.load_datatree(saved[1]).subtree for size in node.sizes.values()}
    assert len(table) not in sizes


@pytest.mark.parametrize("labels", [[0, 1], [-0.5, 0.5], [False, True], ["a/b", "治療"], [0, "high"]], ids=str)
def test_arm_labels_keep_their_type(labels, tmp_path):
    trial = bi.simulate.trial(200, 2, seed=1)
    trial.data["arm"] = trial.data.arm.map(dict(enumerate(labels)))
    bi.fit(trial.study(control=labels[0]), seed=1).save(tmp_path / "fit.nc")
    recommended = bi.load(tmp_path / "fit.nc").recommend(trial.data).arm.tolist()
    assert {(arm, type(arm)) for arm in recommended} == {(arm, type(arm)) for arm in labels}


def test_a_damaged_foreign_or_newer_file_gets_a_clear_error(saved):
    path = saved[1]
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
        place = file["posterior/predictive"].id.get_chunk_info(0).byte_offset
    with pytest.raises(bi.InputError, match="newer version"):
        bi.load(path)
    for content in (whole[: len(whole) // 2], whole[:place] + b"oops" + whole[place + 4 :], b"arm,y\n"):
        path.write_bytes(content)
        with pytest.raises(bi.InputError, match="damaged"):
            bi.load(path)
    xr.Dataset({"x": ("t", [1])}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(bi.InputError, match="not a fit"):
        bi.load(path)


@pytest.mark.parametrize(
    ("name", "arms", "benefits", "theta"),
    [
        ("format_1_continuous", ["drug", "placebo", "drug"], [0.940351, -0.862243, 0.076954], 0.337687),
        ("format_1_binary", ["placebo", "drug", "placebo"], [-0.180281, 0.144023, 0.000134], 0.051553),
        ("format_2_flexible", ["drug", "placebo", "placebo"], [0.505264, -0.388992, -0.004881], 0.184940),
        ("format_2_weibull", ["drug", "placebo", "drug"], [0.568371, -0.483651, 0.002165], 0.189769),
        ("format_3_trial", ["drug", "placebo", "placebo"], [1.155704, -0.595693, -0.345435], 0.260084),
        ("format_3_cohort", ["drug", "placebo", "drug"], [1.071472, -0.80809, 0.419978], 0.262014),
        ("format_4_flexible", ["drug", "placebo", "drug"], [2.143231, -0.093359, 0.339341], 0.480584),
        ("format_5_analysed", ["drug", "placebo", "placebo"], [0.975713, -0.453639, -0.121772], 0.209883),
        ("format_5_survival", ["drug", "placebo", "drug"], [0.3885, -0.60055, 1.596373], 0.273642),
        ("format_5_cohort", ["drug", "placebo", "drug"], [0.392089, -0.813695, 3.220211], 0.320485),
    ],
)
def test_fits_saved_by_every_release_give_the_same_answers(name, arms, benefits, theta):
    fit = bi.load(Path(__file__).parent / "saved" / f"{name}.nc")
    rule = fit.recommend(pd.DataFrame({"x1": [0.5, -1, 9], "x2": [1, -1, np.nan], "site": ["north", "west", "south"]}))
    assert rule.arm.tolist() == arms
    assert rule.no_overlap.tolist() == [False, "cohort" in name, name == "format_3_cohort"]
    assert rule.benefit.tolist() == pytest.approx(benefits, abs=1e-6)
    assert fit.theta().mean().item() == pytest.approx(theta, abs=1e-6)


def test_a_saved_analysis_keeps_its_verdict_names_and_missing_codes():
    patient = {"x1": 0.5, "x2": 1, "site": "north"}
    new, old = (bi.load(Path(__file__).parent / "saved" / f"format_{name}.nc") for name in ("5_analysed", "4_flexible"))
    text = str(bi.patient_page(new, patient))
    assert "picks “Alphamab”" in text and "points higher score" in text and "was confirmed" in text
    assert bi.patient_page(new, patient | {"x2": -9}).missing == ["x2"]
    assert "None is on record" in str(bi.patient_page(old, patient))


def test_a_fit_can_be_sent_to_another_process_after_its_model_was_used(saved):
    fit = saved[0]
    assert "outcome" in fit.model.named_vars
    assert pickle.loads(pickle.dumps(fit)).recommend().equals(fit.recommend())


def test_an_earlier_fit_keeps_a_term_that_its_study_no_longer_gets():
    index = np.arange(120)
    table = pd.DataFrame({"x": np.sin(index).round(2), "dose": np.where(index < 3, index + 10.0, 0)})
    table["arm"] = index * 7 // 3 % 2
    table["y"] = (table.arm * table.x + np.cos(5 * index)).round(2)
    outcome = bi.Continuous("y", better="higher")
    study = bi.Study(table, outcome=outcome, treatment="arm", control=0, predictive=["dose", "x"])
    fit = bi.load(Path(__file__).parent / "saved" / "format_5_sparse.nc", study=study)
    assert study.encoding.term_names == ["x"]
    assert fit.modifiers().effect.to_dict() == pytest.approx({"x": 0.636848, "dose": -0.007075}, abs=1e-6)
