"""The value of a rule from the outcomes themselves (section 6.1, and equation 11 without its stray Y).

`weights` allow for censoring, and `chances` is (patient, arm). Scores are (patient, arm): the mean of each
patient's score at the arm that a rule gives them estimates that rule's value.
"""

import numpy as np


def ipwe(outcome: np.ndarray, weights: np.ndarray, arm: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Inverse-probability scores."""
    return (arm[:, None] == np.arange(chances.shape[1])) * (weights * outcome)[:, None] / chances


def aipwe(
    outcome: np.ndarray, weights: np.ndarray, arm: np.ndarray, chances: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    """Doubly robust scores: `expected` (patient, arm) takes noise out, and may be wrong."""
    return expected + ipwe(outcome - expected[np.arange(len(arm)), arm], weights, arm, chances)


def lucky_mean(
    outcome: np.ndarray, weights: np.ndarray, arm: np.ndarray, chances: np.ndarray, rule: np.ndarray
) -> float:
    """The mean outcome of patients who happened to get the rule's arm, weighted by 1/chance. NaN if none did."""
    lucky = ipwe(np.ones(len(arm)), weights, arm, chances)[np.arange(len(arm)), rule]
    return float(lucky @ outcome / lucky.sum()) if lucky.any() else np.nan
