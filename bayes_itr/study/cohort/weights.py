"""Stratification and matching, as the number of patients that each one stands for.

Each arm is balanced on its own chance, so any number of arms is as simple as two (Yang et al. 2016).
"""

import numpy as np

# Of the arm, in a stratum.
_FEWEST = 5


def by_strata(chance: np.ndarray, is_on_arm: np.ndarray) -> np.ndarray:
    """For the arm's patients: their stratum's size over the arm's count in it."""
    # Five strata leave a tenth of the bias, however many patients there are.
    count = max(5, round(len(chance) ** (1 / 3)))
    own = chance[is_on_arm]
    edges: list[float] = []
    for edge in np.quantile(chance, np.arange(1, count) / count, method="lower"):
        is_within = (own <= edge) & (own > (edges[-1] if edges else -1))
        if min(is_within.sum(), (own > edge).sum()) >= _FEWEST:
            edges.append(edge)
    stratum = np.searchsorted(edges, chance)
    return (np.bincount(stratum) / np.bincount(stratum[is_on_arm]))[stratum[is_on_arm]]


def by_matches(chance: np.ndarray, is_on_arm: np.ndarray) -> np.ndarray:
    """For the arm's patients: 1, plus the others whose nearest match they are. Those who tie share a match."""
    levels, place, ties = np.unique(chance[is_on_arm], return_inverse=True, return_counts=True)
    nearest = np.searchsorted((levels[1:] + levels[:-1]) / 2, chance)
    return (np.bincount(nearest, minlength=len(levels)) / ties)[place]
