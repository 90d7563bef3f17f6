import numpy as np
import pytest

import bayes_itr as bi


def test_methods_are_valued_on_the_folds_of_validate_and_a_blind_one_clearly_loses():
    study = bi.simulate.trial(600, 4, effects=[lambda x: 0.2 + 1.2 * x.x2], seed=1).study()
    methods = {
        "bayes": bi.GLM(),
        "ols": bi.frequentist.GLM(),
        "blind": bi.GLM(bi.Normal(1e-6), prognostic_prior=bi.Horseshoe()),
    }
    comparison = bi.compare(study, methods, seed=1)
    table = comparison.table
    assert table.index.tolist() == list(methods)
    assert table.difference.tolist() == pytest.approx((table.value - table.value["bayes"]).tolist())
    assert table.lower["ols"] < 0 < table.upper["ols"] < 0.1
    assert table.upper["blind"] < 0
    assert table.agreement["ols"] > 0.9 > 0.7 > table.agreement["blind"]
    assert comparison.pairs.difference["blind", "ols"] == pytest.approx(table.value["blind"] - table.value["ols"])
    alone = bi.compare(study, {"bayes": bi.GLM(), "ols": bi.frequentist.GLM()}, seed=1).table
    assert alone.theta["bayes"] == bi.validate(study, bi.GLM(), seed=1).theta.estimate["best_arm"]


def test_a_rule_in_log_time_is_valued_in_restricted_time():
    trial = bi.simulate.trial(400, 2, kind="survival", effects=[lambda x: 1.5 * x.x2], seed=1)
    table = bi.compare(trial.study(), {"geng": bi.frequentist.ALearning(variant="geng")}, seed=1).table
    assert table.value["geng"] == pytest.approx(np.max(trial.expected(), axis=1).mean(), abs=0.04)


@pytest.mark.parametrize("methods", [[bi.GLM()], {}, {"class": bi.GLM}, {"cox": bi.frequentist.Cox()}])
def test_bad_methods_are_refused(make_study, methods):
    with pytest.raises(bi.InputError, match="method"):
        bi.compare(make_study(), methods)
