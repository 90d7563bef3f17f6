"""The arms' raw outcomes, as plain data."""

import numpy as np

from bayes_itr.evaluation.intervals import compute_margin, compute_satterthwaite_df, moderate_variances
from bayes_itr.evaluation.sequential import Z
from bayes_itr.scores import observed
from bayes_itr.scores.bounds import Bounds
from bayes_itr.study.effective_sizes import compute_kish_sizes
from bayes_itr.study.outcomes import Binary, Survival
from bayes_itr.study.study import Study


def raw_benefits(study: Study) -> dict[str, dict[str, float]]:
    """Each other arm's observed mean against control's, with Newcombe's interval for risks and Welch's otherwise."""
    question = study.question
    means = study.outcome.sign * observed.arm_means(study)
    compute_margins = _compute_newcombe_margins if isinstance(study.outcome, Binary) else _compute_welch_margins
    bounds = Bounds.for_difference(study.outcome)
    benefits = {}
    for arm in question.others:
        mean = means[arm] - means[question.control]
        lower_margin, upper_margin = compute_margins(study, [arm, question.control])
        lower, upper = np.clip([mean - lower_margin, mean + upper_margin], *bounds)
        benefits[str(question.arms[arm])] = {"mean": mean, "lower": lower, "upper": upper}
    return benefits


def _compute_newcombe_margins(study: Study, arm_pair: list[int]) -> tuple[float, float]:
    """Combine the two arms' Wilson intervals, which keep a positive width at a risk of 0 or 1."""
    sizes = np.bincount(study.arm)[arm_pair]
    risks = observed.arm_means(study)[arm_pair]
    success_rates = risks if study.outcome.sign > 0 else 1 - risks
    centers = (sizes * success_rates + Z**2 / 2) / (sizes + Z**2)
    half_widths = Z * np.sqrt(sizes * risks * (1 - risks) + Z**2 / 4) / (sizes + Z**2)
    below = success_rates - (centers - half_widths)
    above = centers + half_widths - success_rates
    return np.hypot(below[0], above[1]), np.hypot(above[0], below[1])


def _compute_welch_margins(study: Study, arm_pair: list[int]) -> tuple[float, float]:
    if isinstance(study.outcome, Survival):
        sizes = compute_kish_sizes(study.arm, study.weights)
        curves = observed.kaplan_meier_by_arm(study)
        variances = sizes * np.array([curve.restricted_mean(study.outcome.horizon)[1] for curve in curves]) ** 2
        # Greenwood's variance is 0 in an arm without events.
        moderated = moderate_variances(variances, sizes, np.average(variances, weights=sizes))
        variances = np.maximum(variances, moderated)
    else:
        sizes = np.bincount(study.arm)
        variances = np.array([study.y[study.arm == arm].var(ddof=1) for arm in range(len(sizes))])
    mean_variances = (variances / sizes)[arm_pair]
    degrees_of_freedom = compute_satterthwaite_df(mean_variances, np.maximum(sizes[arm_pair] - 1, 1))
    margin = compute_margin(mean_variances.sum(), degrees_of_freedom)
    return margin, margin
