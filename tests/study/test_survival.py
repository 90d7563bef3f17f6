import numpy as np
import pytest

import bayes_itr as bi


def survival(**options):
    return bi.Survival("years", "status", **{"event": "died", "horizon": 3, "better": "higher"} | options)


@pytest.mark.parametrize(
    ("died", "alive"), [(1, 0), (2, 1), (0, 1), (True, False), (" Dead", "censored"), ("1.0", "0")]
)
def test_any_coding_of_the_status_is_the_same_study(table, make_study, died, alive):
    recoded = table.assign(status=table.status.map({"died": died, "alive": alive}))
    study = make_study(recoded, outcome=survival(event=died))
    assert study.seen.tolist() == (table.status == "died").tolist()
    assert study.fingerprint == make_study(outcome=survival()).fingerprint
    assert study.fingerprint != make_study(outcome=survival(event="alive")).fingerprint


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"years": -1.0}, {}, r"'years' is negative in .*1003"),
        ({"years": np.inf}, {}, "infinite"),
        ({"years": np.nan}, {}, "'years' is missing for 1 patient"),
        ({"status": None}, {}, "'status' is missing for 1 patient"),
        ({}, {"event": "dead"}, "'dead' is not among the values of 'status'"),
        ({}, {"event": ["died", "relapsed"]}, "'relapsed' is not among"),
        ({"status": "moved"}, {}, r"not accounted for: 'moved', 'alive'.*censored="),
        ({"status": "moved"}, {"censored": "alive"}, r"not accounted for: 'moved' \(.*1003"),
        ({}, {"censored": "lost"}, "not accounted for: 'alive'"),
        ({}, {"censored": ["alive", "died"]}, "both event and censored"),
        ({}, {"horizon": 1e-4}, "No event occurs before"),
        ({}, {"horizon": 0}, "horizon must be"),
        ({}, {"horizon": "3 years"}, "horizon must be"),
    ],
)
def test_what_cannot_be_analysed_is_refused_with_its_cause(table, make_study, change, options, message):
    for name, value in change.items():
        table.loc[1003, name] = value
    with pytest.raises(bi.InputError, match=message):
        make_study(outcome=survival(**options))


def test_a_horizon_past_follow_up_is_refused_with_one_that_works(table, make_study):
    longest = table.groupby("arm").years.max()
    with pytest.raises(bi.InputError, match=f"past the follow-up of arm '{longest.idxmin()}'") as refusal:
        make_study(outcome=survival(horizon=longest.min() + 1e-6))
    offered = float(str(refusal.value).split("usable horizon is ")[1].split(",")[0])
    assert make_study(outcome=survival(horizon=offered)).outcome.horizon == longest.min()


@pytest.mark.parametrize("copy", [lambda t: t.years * 365, lambda t: np.log(t.years), lambda t: t.status == "alive"])
def test_the_time_or_the_status_in_disguise_is_no_covariate(table, make_study, copy):
    with pytest.raises(bi.InputError, match="'leak' is a copy of the outcome"):
        make_study(table.assign(leak=copy(table)), outcome=survival(), prognostic=["leak"])


def test_patterns_pass_over_both_columns_and_either_can_drop_a_patient(table, make_study):
    table.loc[1000, "years"] = table.loc[1001, "status"] = None
    data = table[["arm", "years", "status", "age"]]
    study = make_study(data, outcome=survival(), predictive=["*"], prognostic=[], missing_outcomes="drop")
    assert (study.covariates.names, len(study)) == (["age"], 448)


def test_a_threshold_in_another_unit_is_refused(make_study):
    with pytest.raises(bi.InputError, match="out of reach"):
        make_study(outcome=survival(), threshold=30)


def test_a_method_for_another_outcome_names_the_right_one(make_study):
    for method in (bi.GLM(), bi.frequentist.GLM()):
        with pytest.raises(bi.InputError, match=r"cannot allow for censoring.*Cox"):
            bi.fit(make_study(outcome=survival()), method)
    for method in (
        bi.AFT(),
        bi.Cox(),
        bi.frequentist.AFT(),
        bi.frequentist.Cox(),
        bi.frequentist.ALearning(variant="geng"),
    ):
        with pytest.raises(bi.InputError, match="needs a Survival outcome"):
            bi.fit(make_study(), method)


@pytest.mark.parametrize("missing_outcomes", ["refuse", "drop"])
def test_a_status_that_is_an_event_or_empty_is_refused(table, make_study, missing_outcomes):
    table["status"] = table.status.where(table.status == "died")
    with pytest.raises(bi.InputError, match="If empty means censored"):
        make_study(outcome=survival(), missing_outcomes=missing_outcomes)


def test_a_time_far_beyond_all_others_is_noted(table, make_study):
    table.loc[1003, "years"] = 999
    note = make_study(outcome=survival(), numeric=["years"]).notes[0]
    assert "The longest time in 'years' is far beyond" in note and "999" not in note
