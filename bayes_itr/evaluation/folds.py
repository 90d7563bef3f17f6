"""Which patients each refit learns from, and which it is scored on."""

from typing import NamedTuple

import numpy as np

from bayes_itr.study.estimators import deal

FOLDS = 10
ORDERS = 3
# The sequential test first scores the third fold: a rule from fewer patients than two folds is mostly noise.
_FIRST_SCORED = 2


class Split(NamedTuple):
    order: int  # which shuffle, or which bootstrap sample
    fold: int
    learn: np.ndarray  # positions in the study
    score: np.ndarray

    @property
    def key(self) -> tuple[int, int, int]:
        """It seeds the refit, and is the same for splits that are."""
        return self.order, self.fold, len(self.learn)


def k_fold(arm: np.ndarray, seed: int) -> list[Split]:
    """Each fold scored from all the others."""
    return _each_from_the_rest(0, np.arange(len(arm)), deal(arm, _rng(seed, 0), FOLDS))


def sequential(arm: np.ndarray, seed: int, order: int) -> list[Split]:
    """Each fold scored from those before it."""
    folds = deal(arm, _rng(seed, order), FOLDS)
    scored = np.unique(folds[folds >= _FIRST_SCORED]).tolist()
    return [Split(order, fold, np.flatnonzero(folds < fold), np.flatnonzero(folds == fold)) for fold in scored]


def resampled(arm: np.ndarray, seed: int, sample: int) -> list[Split]:
    """K-fold in a bootstrap sample of each arm. Copies of a patient share a fold, or each would predict the other."""
    rng, drawn = _rng(seed, ORDERS + sample), []
    for code in range(arm.max() + 1):
        own = np.flatnonzero(arm == code)
        # An arm of one patient would be missing from a training set.
        while np.ptp(picked := rng.choice(own, len(own))) == 0:
            pass
        drawn.append(picked)
    rows = np.sort(np.concatenate(drawn))
    originals, place = np.unique(rows, return_inverse=True)
    return _each_from_the_rest(ORDERS + sample, rows, deal(arm[originals], rng, FOLDS)[place])


def _each_from_the_rest(order: int, rows: np.ndarray, folds: np.ndarray) -> list[Split]:
    return [Split(order, fold, rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds).tolist()]


def _rng(seed: int, order: int) -> np.random.Generator:
    # A stream apart from the sampler's and the Bayesian bootstrap's.
    return np.random.default_rng([seed, 2, order])
