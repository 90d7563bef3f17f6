import numpy as np
import pandas as pd
import pytest

import bayes_itr as bi


@pytest.mark.parametrize("method", [bi.GLM(), bi.frequentist.GLM(), bi.frequentist.ALearning()], ids=repr)
def test_constant_and_duplicate_covariates_change_nothing(table, make_study, method):
    padded = table.assign(zero=0, empty=np.nan, word="a", twice=3 - 2 * table.marker)
    study = make_study(padded, predictive=["marker", "smoker", "site", "zero", "empty", "word", "twice"])
    assert "'zero', 'empty', 'word'" in study.notes[0]
    assert "twice = marker" in study.notes[1]
    plain, fit = bi.fit(make_study(), method, seed=1), bi.fit(study, method, seed=1)
    assert np.allclose(fit.recommend().benefit, plain.recommend().benefit, atol=0.15)


def test_a_missing_covariate_is_imputed_with_an_indicator_that_can_carry_an_effect():
    trial = bi.simulate.trial(800, 3, effects=[lambda x: 2.0 * (x.x3 > 0.5) - 0.5], seed=1)
    gone = trial.data.x3 > 0.5
    trial.data.loc[gone, "x3"] = np.nan
    study = trial.study()
    rule = bi.fit(study, seed=1).recommend()
    assert study.missing == {"x3": gone.sum()}
    assert rule.imputed.equals(gone)
    assert (rule.arm == gone).mean() > 0.98


def test_a_gap_that_the_study_never_had_gets_the_mean(table, make_study):
    fit = bi.fit(make_study(), bi.frequentist.GLM())
    patient = table[:1].assign(marker=np.nan)
    assert np.allclose(fit.expected(patient), fit.expected(patient.assign(marker=table.marker.mean())))
    assert fit.recommend(patient).imputed.all()


def test_one_patient_without_any_marker_adds_one_column():
    trial = bi.simulate.trial(100, 500, seed=1)
    trial.data.loc[0, trial.covariates] = np.nan
    assert trial.study().encoding.n_columns == 501


def test_new_patients_are_matched_by_name_and_label(table, make_study):
    fit = bi.fit(make_study(), bi.frequentist.GLM())
    retyped = table.assign(site=pd.Categorical(table.site.str.upper()), smoker=table.smoker * 1).iloc[:, ::-1]
    pd.testing.assert_frame_equal(fit.recommend(retyped), fit.recommend())
    with pytest.raises(bi.InputError, match=r"'site' has the level 'east' in row 1000"):
        fit.recommend(table[:1].assign(site="east"))
    with pytest.raises(bi.InputError, match="no column 'age'"):
        fit.recommend(table.drop(columns="age"))


def test_patients_beyond_the_study_are_flagged(table, make_study):
    fit = bi.fit(make_study(), bi.frequentist.GLM())
    ages = [table.age.min() - 10, table.age.min(), table.age.max(), table.age.max() + 10]
    assert fit.recommend(table[:4].assign(age=ages)).outside_range.tolist() == [True, False, False, True]


def test_an_extreme_that_five_patients_share_is_an_exact_limit(table, make_study):
    fit = bi.fit(make_study(table.assign(age=table.age.clip(45, 75))), bi.frequentist.GLM())
    assert fit.recommend(table[:4].assign(age=[44, 45, 75, 76])).outside_range.tolist() == [True, False, False, True]


def test_values_that_few_patients_have_get_no_term_unless_they_are_labels(table, make_study):
    table = table.assign(dose=0.0, assay=np.nan, mutation=0)
    table.loc[1000, ["dose", "assay", "mutation"]] = 37.25, 8.125, 1
    study = make_study(table, predictive=["marker", "dose", "assay", "mutation"], prognostic=[])
    assert study.encoding.term_names == ["marker", "missing(assay)", "mutation"]
    assert study.encoding.lowest[1:].tolist() == [0, 5, 0]
    assert study.encoding.highest[1:].tolist() == [50, 10, 1]
    assert study.notes[0].startswith("Fewer than 5 patients") and study.notes[0].endswith("'dose', 'assay'.")


def test_a_rare_level_with_an_extreme_outcome_does_not_break_a_fit(table, make_study):
    table.loc[1000:1001, ["site", "cured"]] = "island", "yes"
    study = make_study(outcome=bi.Binary("cured", event="yes", better="higher"))
    assert bi.fit(study, seed=1).expected(table[:2]).mean(("chain", "draw")).max() < 0.99
    twin = bi.fit(study, bi.frequentist.GLM())
    assert "separation" in twin.notes[0]
    assert np.isfinite(twin.recommend().benefit).all()
