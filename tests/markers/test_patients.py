import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

import bayes_itr as bi
from bayes_itr.markers import from_rule, from_study, over_cutoffs, over_frailties

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "markers.py"))
ODDS = [[0.327, 0.607], [0.489, 0.37]]


def patients(n, **options):
    return BENCHMARK["potential_outcomes"](np.random.default_rng(1), n, **options)


def study_of(data, better="higher", event=1, **options):
    is_binary = data.y.nunique() == 2
    outcome = (
        bi.Binary("y", event=event, better=better)
        if is_binary
        else bi.Survival("y", "event", event=True, horizon=0.5, better=better)
    )
    return bi.Study(data, **{"outcome": outcome, "treatment": "arm", "control": 0, "predictive": ["x"]} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"odds": ODDS, "slope": 2},
        {"odds": ODDS, "slope": 1, "confounding": 1},
        {"slope": 1},
        {"slope": 1, "frailty": 1.5},
    ],
    ids=["binary", "cohort", "survival", "frailty"],
)
def test_indices_are_those_of_patients_whose_two_outcomes_are_both_known(options):
    truth = BENCHMARK["true_indices"](patients(500_000, **options))
    table = BENCHMARK["assessed"](patients(8000, **options), **options).summary(level=0.99)
    assert ((table.lower < truth) & (truth < table.upper) & (table.upper - table.lower < 0.1)).all()
    assert np.allclose(table[["lower", "upper"]], table[["bootstrap_lower", "bootstrap_upper"]], atol=0.006)


def test_intervals_cover_at_their_rate():
    for options in ({"odds": ODDS}, {}):
        truth = BENCHMARK["true_indices"](patients(1_000_000, **options))
        covers = pd.DataFrame([BENCHMARK["coverage"](seed, truth, 233, **options) for seed in range(80)])
        assert 0.91 < covers.mean(axis=None) < 0.985


def test_patients_give_what_their_counts_give_whichever_way_the_outcome_is_coded():
    data = patients(300, odds=ODDS)
    cells = data.groupby(["marker", "arm"]).y.agg(["sum", "size"]).to_numpy()[::-1]
    names = "positive_treated", "positive_control", "negative_treated", "negative_control"
    expected = bi.markers.from_rates(**dict(zip(names, cells, strict=True))).summary()
    data["gene"] = data.marker.map({1: "Wild-type", 0: "mutant"})
    for study in (study_of(data), study_of(data, "lower", event=0)):
        pd.testing.assert_frame_equal(from_study(study, "Gene", "wild-type").summary(), expected)
    assert from_study(study, "gene", "mutant").summary().estimate["ppv"] == pytest.approx(1 - expected.estimate["npv"])


@pytest.mark.parametrize("adjust", [[], ["x"]])
def test_hazard_ratios_match_lifelines_with_tied_times(adjust):
    data = patients(800, slope=0.7).assign(y=lambda d: np.ceil(4 * d.y) / 4)
    study = study_of(data)
    found = from_study(study, "marker", 1, adjust=adjust)
    fits = [CoxPHFitter().fit(data[data.marker == k][["y", "event", "arm", *adjust]], "y", "event") for k in (1, 0)]
    expected = np.exp([[one.params_["arm"], *one.confidence_intervals_.loc["arm"]] for one in fits])
    assert found.strata().effect.tolist() == pytest.approx(expected[:, 0], rel=1e-3)
    assert np.allclose(found.strata()[["lower", "upper"]], expected[:, 1:], rtol=0.015)
    published = bi.markers.from_hazard_ratios(
        positive=expected[0, 0],
        negative=expected[1, 0],
        positive_interval=expected[0, 1:],
        negative_interval=expected[1, 1:],
        prevalence=(data.marker.sum(), 800),
    )
    assert np.allclose(found.summary(), published.summary(), atol=0.003)
    sooner = from_study(study_of(data, "lower"), "marker", 1, adjust=adjust).summary()
    assert sooner.estimate["ppv"] == pytest.approx(1 - found.summary().estimate["ppv"])


def test_an_arm_without_events_gives_an_interval():
    data = patients(200)
    data.loc[(data.marker == 1) & (data.arm == 1), "event"] = False
    ppv = from_study(study_of(data), "marker", 1).summary().loc["ppv"]
    assert ppv.estimate == pytest.approx(1) and 0.9 < ppv.lower < 0.99 and 0.8 < ppv.bootstrap_lower < 0.99


def test_crossing_curves_get_a_note():
    data = patients(600)
    assert not from_study(study_of(data), "marker", 1).notes
    data["y"] **= 1 + data.arm * data.marker
    assert "marker-positive patients the hazard ratio changes" in from_study(study_of(data), "marker", 1).notes[0]


def test_curves_repeat_the_single_results_and_a_frailty_widens_the_effect():
    study = study_of(patients(600).assign(dose=lambda d: (d.marker + d.x / 3).round(1)))
    curve = over_cutoffs(study, "dose", ">=")
    assert len(curve.points) == 9
    for cutoff in list(curve.points)[::4]:
        single = from_study(study, "dose", ">=", cutoff=cutoff)
        assert curve.summary().loc[cutoff].equals(single.summary())
        assert single.prevalence == (study.data.dose >= cutoff).mean() > (study.data.dose > cutoff).mean()
    ppv = over_frailties(study, "marker", 1, [0, 0.01, 1, 2]).summary().xs("ppv", level="index").estimate
    assert ppv.is_monotonic_increasing and ppv[0.01] == pytest.approx(ppv[0], abs=1e-4) and ppv[2] > ppv[0] + 0.08


def test_a_third_arm_counts_only_in_the_prevalence_and_gaps_are_counted():
    data = patients(600, odds=ODDS)
    data.loc[:99, "arm"] = 2
    both, two = from_study(study_of(data), "marker", 1, arm=1), from_study(study_of(data[100:]), "marker", 1)
    assert both.summary().estimate[:2].equals(two.summary().estimate[:2]) and both.prevalence == data.marker.mean()
    data["marker"] = data.marker.where(data.index % 3 > 0)
    dropped = from_study(study_of(data), "marker", 1, arm=1, missing="drop")
    assert dropped.summary().equals(from_study(study_of(data.dropna()), "marker", 1, arm=1).summary())
    assert "200 patients" in dropped.notes[1]


def test_a_rule_is_judged_by_its_out_of_sample_recommendations():
    trial = bi.simulate.trial(600, 2, kind="binary", effects=[lambda x: 1.5 * x.x2], seed=1)
    study = trial.study()
    validation = bi.validate(study, bi.frequentist.GLM(), seed=1)
    found = from_rule(study, validation)
    trial.data["rule"] = validation.recommendations()
    assert found.summary().equals(from_study(trial.study(), "rule", 1).summary())
    assert found.probability_informative > 0.99 and not found.notes
    with pytest.raises(bi.InputError, match="another study"):
        from_rule(bi.simulate.trial(600, 2, kind="binary", seed=2).study(), validation)
    with pytest.raises(bi.InputError, match="result of validate"):
        from_rule(study, bi.fit(study, bi.frequentist.GLM()))


@pytest.mark.parametrize(
    ("marker", "positive", "options", "message"),
    [
        ("x", 1, {}, "needs two levels.*State one cutoff"),
        ("x", 1, {"cutoff": 0}, "positive must be one of"),
        ("x", ">", {"cutoff": 50}, "no marker-positive patient got arm"),
        ("marker", 2, {}, "not among the levels"),
        ("y", 1, {}, "is the outcome"),
        ("copy", 1, {}, "copy of the outcome"),
        ("gaps", 1, {}, 'missing="drop"'),
        ("marker", 1, {"arm": 0}, "is the control"),
        ("marker", 1, {"frailty": 1}, "needs a Survival outcome"),
        ("marker", 1, {"adjust": ["site"]}, "Adjust for fewer"),
    ],
)
def test_a_bad_marker_gets_a_clear_error(marker, positive, options, message):
    data = patients(200, odds=ODDS).assign(copy=lambda d: 1 - d.y, gaps=lambda d: d.marker.where(d.x < 1))
    with pytest.raises(bi.InputError, match=message):
        from_study(study_of(data.assign(site=list("abcdefghijklmnopqrst") * 10)), marker, positive, **options)


def test_single_precision_and_later_changes_to_the_table_change_nothing():
    data = patients(300, odds=ODDS).assign(score=lambda d: d.x.round(1), single=lambda d: d.score.astype("float32"))
    expected = from_study(study := study_of(data), "score", ">=", cutoff=0.7).summary()
    data.sort_values("x", inplace=True)
    data.drop(index=0, inplace=True)
    assert from_study(study, "single", ">=", cutoff=0.7).summary().equals(expected)


def test_with_few_events_a_note_gives_the_share_who_benefit_within_follow_up():
    data = patients(6000).assign(event=lambda d: d.event & (d.y < 0.2), y=lambda d: d.y.clip(upper=0.2))
    outcome = bi.Survival("y", "event", event=True, horizon=0.2, better="higher")
    note = from_study(study_of(data, outcome=outcome), "marker", 1).notes[0]
    assert int(re.search(r"about (\d+)% of that stratum benefit", note)[1]) == pytest.approx(
        200 / 3 * -np.expm1(-0.3), abs=2
    )


def test_censoring_by_a_covariate_gets_a_note_until_it_is_adjusted_for():
    trial = bi.simulate.trial(800, 2, kind="survival", dropout=lambda x: x.x1 * x.arm, censoring=0.3, seed=1)
    for adjust in ([], ["x1"]):
        notes = from_study(trial.study(), "x2", ">", cutoff=0, adjust=adjust).notes
        assert any("Follow-up depends on 'x1'" in note for note in notes) != bool(adjust)


def test_weighted_intervals_allow_for_weights_that_follow_the_risk():
    rng, n = np.random.default_rng(1), 8000
    is_frail = rng.random(n) < 0.25
    chance, risk = np.where(is_frail, 0.1, 0.5), np.where(is_frail, 0.5, 0.03)
    data = pd.DataFrame({"x": is_frail, "chance": chance, "marker": np.arange(n) % 2})
    data["arm"], data["y"] = rng.binomial(1, [chance, risk])
    strata = from_study(study_of(data, design=bi.Randomized("chance")), "marker", 1).strata()
    error = np.sqrt(np.mean((risk - 2 * risk * risk.mean() + risk.mean() ** 2) / chance / (1 - chance)) / (n / 2))
    assert (strata.upper - strata.lower).mean() == pytest.approx(2 * 1.96 * error, rel=0.1)
