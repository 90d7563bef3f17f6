"""The main effects that carry the propensity into a regression. docs/methods.md gives the reasons for each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from bayes_itr.parallel import one_thread_each
from bayes_itr.study.cohort import further_terms
from bayes_itr.study.cohort.propensity import Index, Terms
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.question import Question

_MOST_PRODUCTS, _MOST_RAMPS = 200, 160
# Chances that run from near 0 to near 1 then have an SD of about 1, as other columns do.
_STRETCH = 4


@dataclass(frozen=True)
class Adjustment:
    """Its columns come after the encoding's: the propensity, its remainder, its products with markers, then curves."""

    propensity: Index
    remainder: Index | None
    markers: np.ndarray  # which columns
    curves: np.ndarray  # as in `further_terms`
    centre: np.ndarray

    @classmethod
    @one_thread_each()
    def learn(cls, columns: np.ndarray, n_predictive: int, arm: np.ndarray, propensity: Index, terms: Terms) -> Self:
        chances = propensity.chances(columns).T
        coded = _coded(chances)
        means = coded.mean(axis=1)
        related = np.square(columns @ (coded.T - means).astype(columns.dtype)).sum(axis=1)
        related[further_terms.columns_of(terms.further)] = np.inf
        ranked = np.argsort(-related, kind="stable")
        markers = np.sort(ranked[(ranked > 0) & (ranked <= n_predictive)][: _MOST_PRODUCTS // len(coded)])
        curved = ranked[np.isin(ranked, terms.confounders) & further_terms.can_curve(columns)[ranked]]
        room = np.clip(len(arm) // 4 - len(terms.x) // 2, 0, _MOST_RAMPS) // further_terms.RAMPS_A_CURVE
        curves = further_terms.curves(columns, np.sort(curved[:room]))
        left = _coded(np.eye(len(chances))[:, arm] - chances)
        # Less this and a multiple of the propensity, the arm is exactly uncorrelated with every term.
        slopes = least_squares(np.vstack([terms.x, coded]), left.T)[: len(terms.x)].T
        centre = np.pad(means, (0, len(coded) * (1 + len(markers)) + len(curves)))
        found = cls(propensity, terms.index(slopes), markers, curves, centre)
        return replace(found, centre=centre + found.of(columns).mean(axis=1))

    @property
    def n_contrasts(self) -> int:
        return len(self.propensity.slopes) - 1

    @property
    def sizes(self) -> dict[str, int]:
        """How many columns each part has."""
        return {
            "propensity": self.n_contrasts * (1 + (self.remainder is not None)),
            "propensity_by_marker": self.n_contrasts * len(self.markers),
            "confounder_curve": len(self.curves),
        }

    def alone(self) -> Self:
        """The propensity only, for a regression without shrinkage."""
        return type(self)(self.propensity, None, self.markers[:0], self.curves[:0], self.centre[: self.n_contrasts])

    def of(self, columns: np.ndarray) -> np.ndarray:
        coded = _coded(self.propensity.chances(columns).T)
        products = [one * columns[self.markers] for one in coded - self.centre[: len(coded), None]]
        remainder = [] if self.remainder is None else [self.remainder(columns)]
        curves = further_terms.evaluate(self.curves, columns)
        return np.vstack([coded, *remainder, *products, curves]) - self.centre[:, None]


def least_squares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """On (column, patient), which may be redundant."""
    return linalg.lstsq(x @ x.T, x @ y, 1e-10, lapack_driver="gelsy")[0]


def adjusted(columns: np.ndarray, adjustment: Adjustment | None) -> np.ndarray:
    """With the adjustment's columns, if there is one."""
    return columns if adjustment is None else np.vstack([columns, adjustment.of(columns)], dtype=columns.dtype)


def added_names(question: Question, encoding: Encoding, adjustment: Adjustment | None) -> list[str]:
    if adjustment is None:
        return []
    names = [f"propensity[{contrast}]" for contrast in question.contrasts]
    remainders = [] if adjustment.remainder is None else [f"remainder[{contrast}]" for contrast in question.contrasts]
    products = [f"{name}:{encoding.column_names[j - 1]}" for name in names for j in adjustment.markers]
    curved = adjustment.curves[:, 3].astype(int)
    ramps = [f"ramp({encoding.column_names[j - 1]}, {k + 1 - curved.searchsorted(j)})" for k, j in enumerate(curved)]
    return names + remainders + products + ramps


def _coded(by_arm: np.ndarray) -> np.ndarray:
    return -_STRETCH / np.sqrt(2) * linalg.helmert(len(by_arm)) @ by_arm
