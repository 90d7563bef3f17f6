"""Error rates with a small arm or extreme weights, on least-squares rules that allow hundreds of trials."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from statsmodels.stats.proportion import confint_proportions_2indep

import bayes_itr as bi
from bayes_itr.evaluation import folds
from bayes_itr.evaluation.held_out import HeldOut
from bayes_itr.evaluation.sequential import SequentialTest
from bayes_itr.report.population import raw_benefits

PATIENT_COUNT = 150
TRIAL_COUNT = 200


def simulate_null_trial(seed, design, kind):
    """Return the design matrix, arms, probabilities of arm 1 and outcomes of a trial with no treatment effect."""
    rng = np.random.default_rng(seed)
    marker = rng.normal(size=PATIENT_COUNT)
    if design == "extreme_weights":
        probability = np.where(marker > 0.3, 0.5, 0.015)
        arm = rng.binomial(1, probability)
    else:
        arm = (np.arange(PATIENT_COUNT) < design).astype(int)
        probability = np.full(PATIENT_COUNT, arm.mean())
    if kind == "binary":
        outcome = rng.binomial(1, special.expit(0.8 + 0.5 * marker)).astype(float)
    else:
        outcome = 0.5 * marker + rng.normal(size=PATIENT_COUNT)
    return np.column_stack([np.ones(PATIENT_COUNT), marker]), arm, probability, outcome


def score_splits(trial, splits):
    design_matrix, arm, probability, outcome = trial
    parts = []
    for split in splits:
        rows = split.score
        ones = np.ones(len(rows))
        predictions = []
        for code in (0, 1):
            training = split.learn[arm[split.learn] == code]
            gram = design_matrix[training].T @ design_matrix[training] + np.diag([1e-6, 1])
            predictions.append(design_matrix @ np.linalg.solve(gram, outcome[training] @ design_matrix[training]))
        expected = np.column_stack(predictions)
        held_out = HeldOut(
            patient=rows,
            fold=np.full(len(rows), split.fold),
            arm=arm[rows],
            chances=np.column_stack([1 - probability, probability])[rows],
            is_clipped=ones < 0,
            costs=np.zeros((len(rows), 2)),
            outcome=outcome[rows],
            weight=ones,
            completed=outcome[rows],
            expected=expected[rows],
            noise=ones * outcome[split.learn].std(),
            best_arm=np.full(len(rows), expected[split.learn].mean(axis=0).argmax()),
            chosen=expected[rows].argmax(axis=1),
            predicted=expected[rows],
            is_on_scale=ones > 0,
        )
        parts.append(held_out)
    return HeldOut.joined(parts)


@pytest.mark.parametrize(("design", "kind"), [(3, "continuous"), (8, "binary"), ("extreme_weights", "binary")])
def test_no_effect_is_rarely_confirmed_and_intervals_cover_it(design, kind):
    confirmed, externally_confirmed, covered = [], [], []
    for seed in range(TRIAL_COUNT):
        trial = simulate_null_trial(seed, design, kind)
        arm = trial[1]
        k_fold = score_splits(trial, folds.k_fold(arm, seed))
        orders = [score_splits(trial, folds.sequential(arm, seed, order)) for order in range(folds.ORDERS)]
        limits = SequentialTest(orders, 0, PATIENT_COUNT).limits(k_fold, k_fold.choices())
        confirmed.append(min(limits.values()) > 0)

        fixed_rule = (trial[0][k_fold.patient, 1] < 0).astype(int)
        external = replace(k_fold, chosen=fixed_rule, best_arm=np.full(PATIENT_COUNT, k_fold.leading_arm(0)))
        limits = SequentialTest([external], 0, None).limits(external, external.choices())
        externally_confirmed.append(min(limits.values()) > 0)

        coefficients = k_fold.encode_rule(1) - k_fold.encode_rule(0)
        contrast = k_fold.estimate_contrast(k_fold.scores[:, 1] - k_fold.scores[:, 0], coefficients)
        covered.append(contrast.lower < 0 < contrast.upper)
    assert np.mean(confirmed) <= 0.025
    assert np.mean(externally_confirmed) <= 0.025
    assert np.mean(covered) >= 0.93


def test_a_group_without_a_patient_of_the_arm_has_no_observed_benefit():
    trial = simulate_null_trial(1, 3, "continuous")
    held_out = score_splits(trial, folds.k_fold(trial[1], 1))
    coefficients = held_out.encode_rule(1) - held_out.encode_rule(0)
    terms = held_out.scores[:, 1] - held_out.scores[:, 0]
    assert np.isnan(held_out.estimate_contrast(terms, coefficients, held_out.arm == 0)).all()


def build_study(arm, outcome_values, outcome):
    table = pd.DataFrame({"arm": arm, "y": outcome_values, "status": 1, "x": np.sin(np.arange(len(arm)))})
    return bi.Study(table, outcome=outcome, treatment="arm", control=0, predictive=["x"])


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_a_raw_risk_difference_has_newcombes_interval(better):
    _, arm, _, events = simulate_null_trial(1, 4, "binary")
    events[arm == 1] = 1
    study = build_study(arm, events, bi.Binary("y", event=1, better=better))
    benefit = raw_benefits(study)["1"]
    expected = confint_proportions_2indep(4, 4, events[arm == 0].sum(), 146, method="newcomb")
    assert [benefit["lower"], benefit["upper"]] == pytest.approx(sorted(study.outcome.sign * np.array(expected)))


def test_a_raw_mean_difference_has_welchs_interval():
    _, arm, _, values = simulate_null_trial(1, 3, "continuous")
    benefit = raw_benefits(build_study(arm, values, bi.Continuous("y", better="higher")))["1"]
    expected = stats.ttest_ind(values[arm == 1], values[arm == 0], equal_var=False).confidence_interval()
    assert [benefit["lower"], benefit["upper"]] == pytest.approx(expected)


def test_a_small_arm_without_events_has_no_certain_restricted_mean():
    arm = (np.arange(PATIENT_COUNT) < 3).astype(int)
    times = np.where(arm, 2, np.random.default_rng(1).exponential(size=PATIENT_COUNT))
    outcome = bi.Survival("y", "status", event=1, horizon=1, better="higher")
    benefit = raw_benefits(build_study(arm, times, outcome))["1"]
    # Three patients outlive this horizon by chance in 5% of trials.
    assert benefit["lower"] < 0 < benefit["mean"] < benefit["upper"] <= 1
