"""Variances and t intervals that hold when few patients inform an arm."""

import numpy as np
from scipy import special

from bayes_itr.bayes.likelihoods import POOLING

# Guards divisions in which the numerator is 0 whenever the denominator is.
_TINY = 1e-300


def moderate_variances(variances: np.ndarray, sizes: np.ndarray, pooled_variance: float) -> np.ndarray:
    """Shrink variances estimated from `sizes` patients towards `pooled_variance`, as the model's prior does."""
    return (sizes * variances + POOLING * pooled_variance) / (sizes + POOLING)


def compute_satterthwaite_df(variances: np.ndarray, degrees_of_freedom: np.ndarray) -> float:
    """Return the degrees of freedom of the sum of independent `variances`, or infinity if the sum is 0."""
    if not variances.any():
        return np.inf
    proportions = variances / variances.sum()
    return float(1 / np.sum(proportions**2 / degrees_of_freedom))


def compute_margin(variance: float, degrees_of_freedom: float) -> float:
    """Return the half-width of a 95% t interval."""
    return float(special.stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance))


def compute_residual_variance(
    coefficients: np.ndarray, arm: np.ndarray, probabilities: np.ndarray, residuals: np.ndarray, pooled_variance: float
) -> tuple[float, float]:
    """Return the variance that outcomes contribute to Σ `coefficients` × AIPW scores, and its degrees of freedom.

    `coefficients` and `probabilities` are (patient, arm). The scores' sample variance underestimates this when an
    arm's few residuals happen to be small, or when no patient with a large inverse-probability weight got the arm.
    """
    is_on_arm = arm[:, None] == np.arange(probabilities.shape[1])
    squared_weights = (is_on_arm * coefficients / probabilities) ** 2
    realized_totals = squared_weights.sum(axis=0)
    expected_totals = (coefficients**2 / probabilities).sum(axis=0)
    residual_counts = realized_totals**2 / ((squared_weights**2).sum(axis=0) + _TINY)
    arm_variances = residuals**2 @ squared_weights / (realized_totals + _TINY)
    arm_variances = moderate_variances(arm_variances, residual_counts, pooled_variance)
    variances = arm_variances * np.maximum(realized_totals, expected_totals)
    return float(variances.sum()), compute_satterthwaite_df(variances, residual_counts + POOLING)
