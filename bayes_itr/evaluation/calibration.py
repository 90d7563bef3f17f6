"""Predicted against observed benefit, in patients that the rule was not learned on."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.evaluation.held_out import HeldOut
from bayes_itr.rules.decisions import best_other
from bayes_itr.scores.bounds import Bounds
from bayes_itr.study.question import Question

_SHARES = np.arange(21) / 20


def by_group(held: HeldOut, question: Question, groups: int) -> pd.DataFrame:
    rows = {}
    for arm in question.others:
        predicted, observed = _benefits(held, arm, question.control)
        group = (np.mean(_ranks(predicted, held.fold), axis=0) * groups).astype(int)
        for number, code in enumerate(np.unique(group), 1):
            rows[question.arms[arm], number] = _summarize_group(held, question, arm, predicted, observed, group == code)
    return _table(question, rows, "group")


def by_preference(held: HeldOut, question: Question) -> pd.DataFrame:
    rows = {}
    for arm in question.others:
        predicted, observed = _levelled(held, arm, question.control)
        prefers = predicted > question.threshold[arm]
        for side in np.unique(prefers)[::-1].tolist():
            rows[question.arms[arm], side] = _summarize_group(held, question, arm, predicted, observed, prefers == side)
    return _table(question, rows, "is_preferred")


def _summarize_group(
    held: HeldOut, question: Question, arm: int, predicted: np.ndarray, observed: np.ndarray, rows: np.ndarray
) -> tuple[float, ...]:
    """Return one row of `_table`, for the patients in the mask `rows`."""
    coefficients = held.encode_rule(arm) - held.encode_rule(question.control)
    contrast = held.estimate_contrast(observed, coefficients, rows)
    return rows.sum(), _on_scale(held, predicted[rows].mean()), contrast.estimate, contrast.lower, contrast.upper


def _table(question: Question, rows: dict[Any, tuple[float, ...]], grouping: str) -> pd.DataFrame:
    """`rows` is keyed by arm and group."""
    index = pd.MultiIndex.from_tuples(rows, names=["arm", grouping])
    table = pd.DataFrame(list(rows.values()), index, ["patients", "predicted", "observed", "lower", "upper"])
    return Bounds.for_difference(question.outcome).restrict_table(table, "observed")


def measures(held: HeldOut, question: Question) -> pd.DataFrame:
    """Janes et al., for each arm against control as if those were the only two."""
    rows = {}
    for arm in question.others:
        predicted, observed = _levelled(held, arm, question.control)
        cost, label = question.threshold[arm], question.arms[arm]
        untreated = 1.0 * (predicted <= cost)
        rows[label, "share_not_treated"] = untreated.mean(), untreated.mean()
        by_model, by_outcome = (_terms(benefit, predicted, cost, held.fold) for benefit in (predicted, observed))
        empirical = {name: _compute_mean(terms) for name, terms in by_outcome.items()}
        coefficients = held.encode_rule(arm) - held.encode_rule(question.control)
        for name, group in (("benefit_if_recommended", untreated == 0), ("benefit_if_not_recommended", untreated == 1)):
            empirical[name] = held.estimate_contrast(observed, coefficients, group).estimate
        for name, terms in by_model.items():
            estimate = _get_measure_bounds(name, question, cost).mask_estimates(empirical[name])
            rows[label, name] = _on_scale(held, _compute_mean(terms)), float(estimate)
        if not held.is_on_scale.all():
            rows[label, "variance_of_benefit"] = np.nan, np.nan
    index = pd.MultiIndex.from_tuples(rows, names=["arm", "measure"])
    return pd.DataFrame(list(rows.values()), index, ["model", "empirical"])


def _get_measure_bounds(name: str, question: Question, threshold: float) -> Bounds:
    if name == "variance_of_benefit":
        # The empirical value is a covariance, and may be negative.
        return Bounds(-(question.outcome.span**2), question.outcome.span**2)
    return Bounds.for_difference(question.outcome, [0, threshold] if name.startswith("theta") else [0])


def _terms(benefit: np.ndarray, predicted: np.ndarray, cost: float, fold: np.ndarray) -> dict[str, np.ndarray]:
    """Each measure is the mean of its terms."""
    treated, centred, spread = predicted > cost, _centred(benefit, fold), _centred(predicted, fold)
    return {
        "benefit_if_recommended": benefit[treated],
        "benefit_if_not_recommended": benefit[~treated],
        "theta_against_treat_all": (cost - benefit) * ~treated,
        "theta_against_treat_none": (benefit - cost) * treated,
        "variance_of_benefit": centred * spread,
        "total_gain": centred * np.sign(spread),
    }


def gain_by_share(held: HeldOut, question: Question) -> pd.DataFrame:
    """Over control for all, if that share of patients got their best other arm, those with most to gain first."""
    net = held.predicted - held.costs
    other = best_other(net.T, question.control)
    predicted = held.at(net, other) - net[:, question.control]
    observed = held.value(other) - held.value(question.control)
    start, stop = _ranks(-predicted, held.fold)
    coefficients = held.encode_rule(other) - held.encode_rule(question.control)
    bounds = Bounds.for_difference(question.outcome, question.threshold)
    mean_gain = float(bounds.mask_estimates(observed.mean()))
    rows = []
    for share in _SHARES:
        # Patients who tie share the places that are left.
        treated = ((share - start) / (stop - start)).clip(0, 1)
        on_scale = _on_scale(held, np.mean(treated * predicted))
        contrast = held.estimate_contrast(treated * observed, treated[:, None] * coefficients)
        rows.append((on_scale, contrast.estimate, contrast.lower, contrast.upper, share * mean_gain))
    columns = ["predicted", "observed", "lower", "upper", "at_random"]
    return bounds.restrict_table(pd.DataFrame(rows, pd.Index(_SHARES, name="share"), columns), "observed")


def _benefits(held: HeldOut, arm: int, control: int) -> tuple[np.ndarray, np.ndarray]:
    return held.predicted[:, arm] - held.predicted[:, control], held.scores[:, arm] - held.scores[:, control]


def _levelled(held: HeldOut, arm: int, control: int) -> tuple[np.ndarray, np.ndarray]:
    """As in `_ranks`: folds that did well have models that recommend less, which must not count."""
    predicted, observed = _benefits(held, arm, control)
    return predicted, _centred(observed, held.fold) + observed.mean()


def _ranks(values: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares of each patient's fold that come before them, and up to them.

    Within folds, since a fold whose patients did well leaves a model that expects less: pooled ranks run backwards.
    """
    # Rounding error must not rank patients whose predictions are the same.
    by_fold = pd.Series(np.round(values / (np.abs(values).max() + 1e-300), 9)).groupby(fold)
    sizes = by_fold.transform("size").to_numpy()
    return (by_fold.rank(method="min").to_numpy() - 1) / sizes, by_fold.rank(method="max").to_numpy() / sizes


def _centred(values: np.ndarray, fold: np.ndarray) -> np.ndarray:
    centred = values - pd.Series(values).groupby(fold).transform("mean").to_numpy()
    return centred * (np.abs(centred) > 1e-9 * np.abs(values).max())


def _on_scale(held: HeldOut, prediction: float) -> float:
    return float(prediction) if held.is_on_scale.all() else np.nan


def _compute_mean(terms: np.ndarray) -> float:
    return float(terms.mean()) if len(terms) else np.nan
