"""A quick stepwise regression for each arm, which approximates every candidate term's posterior odds."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayes_itr.bayes.likelihoods import POOLING

# A term that matters in one part gets this prior scale in the other, in standard errors.
HEREDITY = 1.0
# Far from 0, a horseshoe's Bayes factor is this times (scale / standard error) · exp(z²/2) / (1 + z²/2).
_TAIL = 0.32
_UNEVEN = 1.15


class Pool(NamedTuple):
    rows: np.ndarray  # (candidate, patient), centred, with patients sorted by arm
    scales: np.ndarray  # (part, candidate): the prior's, in standard errors of a standardised column; 0 for no term
    crowd: np.ndarray  # by candidate: the log of how many neighbours share its evidence


def chi_squares(score: np.ndarray, information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (arm, ...): that of the slope which the arms share, and that of the differences between theirs."""
    main = score.sum(axis=0) ** 2 / information.sum(axis=0)
    return main, np.maximum((score**2 / information).sum(axis=0) - main, 0)


def as_chances(odds: np.ndarray) -> np.ndarray:
    """From `Pilot.odds`: the chance that each candidate is the one to fill each place."""
    top = np.maximum(odds.max(axis=2, keepdims=True), 0)
    odds = np.exp(odds - top)
    return odds / (np.exp(-top) + odds.sum(axis=2, keepdims=True))


class Pilot:
    def __init__(
        self, pool: Pool, sizes: np.ndarray, outcome: np.ndarray, weights: np.ndarray, n_forced: int, has_noise: bool
    ) -> None:
        """The first `n_forced` candidates are always in.

        `has_noise` says whether each arm's variance is to be estimated; else `weights` are precisions.
        """
        self._pool, self.outcome, self.has_noise, self.n_forced = pool, outcome, has_noise, n_forced
        starts = np.append(0, np.cumsum(sizes))
        self.arms = [slice(*ends) for ends in pairwise(starts)]
        self.weights, self._ridge = weights.astype(np.float32), 1e-4 if has_noise else 0.25
        self._totals = np.add.reduceat([weights, weights * outcome**2], starts[:-1], axis=1)
        self._squares = np.array([self._squares_of(arm, self.weights) for arm in self.arms])
        self._scores = self._products(outcome)
        with np.errstate(divide="ignore"):
            self._log_scales = np.log(_TAIL * pool.scales)
        self.chosen = list(range(n_forced))
        self._cross = [self._products(row) for row in pool.rows[:n_forced]]
        self._solve()

    def search(self, most: int) -> None:
        """Add, swap and drop terms while that raises the odds."""
        crowd = self._pool.crowd
        for _ in range(3 * most):
            odds = self.odds(np.array([-1]))[2, 0] + crowd
            if odds.max() > 0 and len(self.chosen) - self.n_forced < most:
                self._choose(int(odds.argmax()))
                continue
            places = self.places[:-1]
            if not len(places):
                break
            odds = self.odds(places)[2] + crowd
            gains = np.maximum(odds.max(axis=1), 0) - odds[np.arange(len(places)), self.chosen[self.n_forced :]]
            if gains.max() < 0.5:
                break
            worst = int(gains.argmax())
            del self.chosen[places[worst]], self._cross[places[worst]]
            self._choose(int(odds[worst].argmax()) if odds[worst].max() > 0 else None)

    @property
    def places(self) -> np.ndarray:
        """Of the terms that were chosen, and then −1 for a further one."""
        return np.append(np.arange(self.n_forced, len(self.chosen)), -1)

    def fitted(self, places: Sequence[int] | slice = slice(None)) -> np.ndarray:
        rows = self._pool.rows[np.array(self.chosen)[places]]
        return np.concatenate([own[places] @ rows[:, arm] for own, arm in zip(self.slopes, self.arms, strict=True)])

    def unevenness(self) -> np.ndarray:
        """By candidate: how much noisier than usual the patients are who weigh in it, beyond what chance explains."""
        rows = self._pool.rows[self.chosen]
        pulls = [
            (own @ rows[:, arm] * rows[:, arm]).sum(axis=0) for own, arm in zip(self._inverse, self.arms, strict=True)
        ]
        # An extreme patient pulls the fit towards themselves, which hides part of their residual.
        leverage = np.minimum(self.weights * np.concatenate(pulls), 0.95)
        squares = (self.weights * ((self.outcome - self.fitted()) / (1 - leverage)) ** 2).astype(np.float32)
        seen = sum(self._squares_of(arm, squares) / noise for arm, noise in zip(self.arms, self.noise, strict=True))
        return np.maximum(seen / (self._squares.sum(axis=0) + 1e-30) / _UNEVEN, 1)

    def odds(self, places: np.ndarray, unevenness: np.ndarray | float = 1.0) -> np.ndarray:
        """(main effect, contrast or either; place; candidate): the log odds that it matters, in that term's place."""
        freed = (places >= 0) / self._variances[:, places]
        along = self._along[:, places]
        information = self._information[:, None] + along**2 * freed[..., None]
        score = self._score[:, None] + along * (freed * self.slopes[:, places])[..., None]
        # What is left of a copy of a chosen term is rounding error.
        score *= information > 1e-3 * self._squares[:, None]
        noise = self.noise[:, None, None] * unevenness
        information, score = (np.maximum(information, 0) + self._ridge) / noise, score / noise
        whole, freedom = information.sum(axis=0), len(self.arms) - 1
        main, contrast = chi_squares(score, information)
        sharpness = np.log(whole / np.sum(self._totals[0] / self.noise))
        main = (main + sharpness) / 2 - np.log1p(main / 2)
        contrast = (contrast + sharpness) / 2 - (freedom + 1) / 2 * np.log1p(contrast / (freedom + 1))
        both = self._log_scales[1] + np.log(_TAIL * HEREDITY) + main + contrast
        main, contrast = main + self._log_scales[0], contrast + self._log_scales[1]
        top = np.maximum(np.maximum(main, contrast), both)
        return np.array([main, contrast, top + np.log(sum(np.exp(one - top) for one in (main, contrast, both)))])

    def _choose(self, row: int | None) -> None:
        if row is not None:
            self.chosen.append(row)
            self._cross.append(self._products(self._pool.rows[row]))
        self._solve()

    def _solve(self) -> None:
        cross = np.stack(self._cross, axis=1)
        gram = cross[..., self.chosen]
        diagonal = np.arange(len(self.chosen))
        gram[:, diagonal, diagonal] = gram[:, diagonal, diagonal] * (1 + 1e-5) + self._ridge
        inverse = self._inverse = np.linalg.inv(gram)
        self._along, self._variances = inverse @ cross, np.abs(inverse[:, diagonal, diagonal])
        self.slopes = np.einsum("akm,am->ak", inverse, self._scores[:, self.chosen])
        self._information = self._squares - np.einsum("akm,akm->am", self._along, cross)
        self._score = self._scores - np.einsum("ak,akm->am", self.slopes, cross)
        self.noise = np.ones(len(self.arms))
        if self.has_noise:
            left = np.maximum(self._totals[1] - np.einsum("ak,ak->a", self.slopes, self._scores[:, self.chosen]), 0)
            freedom = np.maximum(self._totals[0] - len(self.chosen), 1)
            self.noise = (left + POOLING * left.sum() / freedom.sum()) / (freedom + POOLING) + 1e-3

    def _products(self, values: np.ndarray) -> np.ndarray:
        weighted = (self.weights * values).astype(np.float32)
        return np.array([self._pool.rows[:, arm] @ weighted[arm] for arm in self.arms], float)

    def _squares_of(self, arm: slice, weights: np.ndarray) -> np.ndarray:
        rows = self._pool.rows[:, arm]
        parts = np.array_split(rows, 1 + rows.size // 200_000)
        return np.concatenate([np.square(part) @ weights[arm] for part in parts]).astype(float)
