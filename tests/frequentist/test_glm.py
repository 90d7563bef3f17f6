import gc
import tracemalloc

import numpy as np
import pytest
import statsmodels.formula.api as smf

import bayes_itr as bi


@pytest.mark.parametrize("which", [0, 1], ids=["linear", "logistic"])
def test_matches_r_to_four_digits(r_reference, which):
    study, reference = r_reference[which]
    found = bi.fit(study, bi.frequentist.GLM()).coefficients()
    np.testing.assert_allclose(found.loc[reference.index, ["estimate", "se"]], reference, rtol=5e-5)


def test_matches_a_formula_with_three_arms_and_categories(table, make_study):
    fit = bi.fit(make_study(table.assign(smoker=table.smoker * 1)), bi.frequentist.GLM())
    data = table.assign(smoker=table.smoker * 1, arm=table.arm.astype("category"))
    data["arm"] = data.arm.cat.reorder_categories(["placebo", "drug A", "drug B"])
    theirs = smf.ols("score ~ arm * (marker + smoker + site) + age", data).fit()
    ours = fit.coefficients().loc[theirs.params.index.str.replace("[T.", "[")]
    assert len(fit.coefficients()) == len(theirs.params)
    assert np.allclose(ours, np.column_stack([theirs.params, theirs.bse, theirs.conf_int()]))
    assert np.allclose(fit.expected().sel(arm="drug A"), theirs.predict(data.assign(arm="drug A")))


def test_a_term_that_the_data_cannot_estimate_is_nan(table, make_study):
    table.loc[table.index[table.arm == "drug A"][:3], "site"] = "yonder"
    found = bi.fit(make_study(), bi.frequentist.GLM()).coefficients().estimate
    assert found.index[found.isna()].str.contains("yonder").all()
    assert np.isnan(found["arm[drug B]:site[yonder]"])


def test_more_coefficients_than_patients_are_refused():
    with pytest.raises(bi.InputError, match="ALearning"):
        bi.fit(bi.simulate.trial(50, 30, seed=1).study(), bi.frequentist.GLM())


def test_a_logistic_fit_leaves_no_copies_of_its_design_behind():
    study = bi.simulate.trial(6000, kind="binary", seed=1).study()
    bi.fit(study, bi.frequentist.GLM())  # loads what is imported late
    gc.disable()
    tracemalloc.start()
    try:
        bi.fit(study, bi.frequentist.GLM())
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < 6000 * 22 * 8
