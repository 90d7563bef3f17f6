"""The test by itself, on least-squares rules, which are quick enough for hundreds of trials."""

import numpy as np

from bayes_itr.evaluation import folds
from bayes_itr.evaluation.held_out import HeldOut
from bayes_itr.evaluation.sequential import SequentialTest


def held_out(rows, arm, y, expected, share, best, fold=0):
    ones, chances = np.ones(len(rows)), np.tile([1 - share, share], (len(rows), 1))
    rule = expected.argmax(axis=1), expected, ones > 0
    best, fold = np.full(len(rows), best), np.full(len(rows), fold)
    return HeldOut(
        rows, fold, arm[rows], chances, rows < 0, 0 * chances, y[rows], ones, y[rows], expected, ones, best, *rule
    )


def least_squares_theta(seed, effect, best=None):
    rng = np.random.default_rng(seed)
    x, arm = np.column_stack([np.ones(300), rng.normal(size=(300, 3))]), np.arange(300) % 2
    y = 0.5 * x[:, 1] + arm * effect(x[:, 2]) + rng.normal(size=300)

    def scored(split):
        own = (split.learn[arm[split.learn] == code] for code in (0, 1))
        fitted = np.column_stack([x @ np.linalg.lstsq(x[rows], y[rows])[0] for rows in own])
        learned = fitted[split.learn].mean(axis=0).argmax() if best is None else best
        return held_out(split.score, arm, y, fitted[split.score], 0.5, learned, split.fold)

    orders = [folds.k_fold(arm, seed), *(folds.sequential(arm, seed, order) for order in range(3))]
    k_fold, *orders = (HeldOut.joined([scored(split) for split in order]) for order in orders)
    test, final = SequentialTest(orders, 0, 300), scored(folds.Split(0, 0, np.arange(300), np.arange(300))).chosen
    limits = test.limits(k_fold, final)
    return test.theta(k_fold, min(limits.values())), limits


def test_an_overfitted_rule_is_rarely_confirmed_and_every_interval_agrees_with_the_test():
    found = [least_squares_theta(seed, lambda x: 0)[0] for seed in range(200)]
    assert sum(theta.lower["best_arm"] > 0 for theta in found) <= 5
    for theta in found:
        assert ((theta.lower <= theta.estimate) & (theta.estimate <= theta.upper)).all()
        assert (theta.lower > 0).all() or theta.lower["best_arm"] <= 0


def test_a_real_gain_is_confirmed_and_covered():
    found = [least_squares_theta(seed, lambda x: 0.2 + x)[0].loc["best_arm"] for seed in range(60)]
    # The best rule gains 0.307, and one from 300 patients about 0.02 less.
    assert np.mean([theta.lower > 0 for theta in found]) > 0.85
    assert np.mean([theta.lower < 0.29 < theta.upper for theta in found]) >= 0.9


def test_no_gain_is_shown_over_control_as_the_best_arm_unless_it_is_confirmed():
    found = [least_squares_theta(seed, lambda x: 0.55 * x)[0] for seed in range(60)]
    control_is_best = [theta.lower > 0 for theta in found if theta.estimate["control"] < theta.estimate["random"]]
    assert 0 < sum(shown["best_arm"] for shown in control_is_best) < len(control_is_best)
    assert all(shown["control"] == shown["best_arm"] for shown in control_is_best)


def test_beating_a_wrongly_picked_best_arm_confirms_nothing():
    for seed in range(20):
        theta, limits = least_squares_theta(seed, lambda x: 0.8, best=0)
        assert limits["the test did not pass"] > 0 >= limits["the rule did not lead every single arm"]
        assert theta.estimate["best_arm"] < 0.05


def test_a_promise_that_no_patient_of_a_small_arm_could_refute_is_no_evidence():
    rng, rows = np.random.default_rng(1), np.arange(200)
    promised = np.column_stack([np.zeros(200), np.where(rows < 60, 1.0, -1)])
    held = held_out(rows, 1 * (rows >= 194), rng.normal(size=200), promised, 0.03, 0)
    terms = held.value(held.chosen) - held.value(0)
    assert terms.sum() / np.linalg.norm(terms) > 4
    assert held.gain(0).z < 1.5
