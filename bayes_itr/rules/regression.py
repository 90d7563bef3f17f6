"""The interaction regression that Bayesian and reference methods share: its coefficients and their units.

    predictor(arm, x) = main · x + Σ_k coding[arm, k] · contrast_k · x_predictive

`x` starts with a 1, so the intercept and the arm effects are the first main effect and first contrasts.
A coefficient vector holds the main effects, then each contrast in turn.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_itr.study.cohort.adjustment import Adjustment, added_names
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.question import Question

_BLOCK_CELLS = 8_000_000


def sum_to_zero(n_arms: int) -> np.ndarray:
    """(arm, contrast), summing to zero over arms, with every two arms a distance of 1 apart.

    Independent contrasts of SD s thus give every pair of arms a difference of SD s: no arm is special.
    """
    arm, k = np.arange(n_arms)[:, None], np.arange(1, n_arms)
    return (k * (arm == k) - 1.0 * (arm < k)) / np.sqrt(2 * k * (k + 1))


@dataclass(frozen=True)
class Layout:
    n_arms: int
    n_main: int
    n_predictive: int
    further: tuple[int, ...] = ()  # the last of the predictive columns, where they do not follow on from the rest

    @classmethod
    def of(cls, question: Question, encoding: Encoding, adjustment: Adjustment | None = None) -> Self:
        added = 0 if adjustment is None else len(adjustment.centre)
        return cls(len(question.arms), 1 + encoding.n_columns + added, 1 + encoding.n_predictive)

    def extended(self, is_predictive: np.ndarray) -> Self:
        """With further columns at the end."""
        further = tuple((self.n_main + np.flatnonzero(is_predictive)).tolist())
        return type(self)(self.n_arms, self.n_main + len(is_predictive), self.n_predictive + len(further), further)

    @cached_property
    def predictive(self) -> np.ndarray | slice:
        """The columns that have contrasts."""
        if not self.further:
            return slice(self.n_predictive)
        return np.append(np.arange(self.n_predictive - len(self.further)), self.further)

    @property
    def size(self) -> int:
        return self.n_main + (self.n_arms - 1) * self.n_predictive

    @cached_property
    def coding(self) -> np.ndarray:
        return sum_to_zero(self.n_arms)

    @cached_property
    def by_arm(self) -> np.ndarray:
        """(arm, main effect then each contrast): what a unit of each adds to that arm's slope."""
        return np.column_stack([np.ones(self.n_arms), self.coding])

    def split(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the main effects (..., column) and the contrasts (..., contrast, predictive column)."""
        shape = (*coefficients.shape[:-1], self.n_arms - 1, self.n_predictive)
        return coefficients[..., : self.n_main], coefficients[..., self.n_main :].reshape(shape)

    def design(self, columns: np.ndarray, arm: np.ndarray) -> np.ndarray:
        """The (patient, coefficient) matrix, for solvers that need it written out."""
        parts = [columns[self.predictive] * code[arm] for code in self.coding.T]
        return np.vstack([columns, *parts]).T

    def predictor(self, columns: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """(arm, patient, draw) from (column, patient) and (draw, coefficient), in the precision of `columns`."""
        main, contrasts = self.split(coefficients)
        parts = np.empty((self.n_arms, columns.shape[1], len(coefficients)), columns.dtype)
        _multiply(columns, main, parts[0])
        predictive = columns[self.predictive]
        for k in range(self.n_arms - 1):
            _multiply(predictive, contrasts[:, k], parts[1 + k])
        return np.tensordot(self.by_arm.astype(columns.dtype), parts, axes=1)


def _multiply(columns: np.ndarray, coefficients: np.ndarray, out: np.ndarray) -> None:
    # In blocks, so that widening the draws to double precision never copies them all.
    size = max(1, _BLOCK_CELLS // len(columns))
    for start in range(0, len(coefficients), size):
        block = coefficients[start : start + size].astype(columns.dtype, copy=False)
        np.matmul(columns.T, block.T, out=out[:, start : start + size])


def own_units(
    question: Question,
    encoding: Encoding,
    coding: np.ndarray,
    adjustment: Adjustment | None = None,
    further: Mapping[str, bool] | None = None,
) -> tuple[pd.Index, sparse.csr_array]:
    """The terms that analysts expect, and the (term, coefficient) matrix that gives their coefficients.

    As in R: covariates uncentred and in their own units, levels against the first, arms against control.
    The terms of an adjustment stay as they are, and so do `further` ones, which say whether they are predictive.
    """
    further, added = further or {}, added_names(question, encoding, adjustment)
    layout = Layout.of(question, encoding, adjustment).extended(np.array(list(further.values()), bool))
    names, sources, per_unit = _uncentred(encoding)
    is_predictive = np.r_[sources < encoding.covariates.n_predictive, [False] * len(added), list(further.values())]
    if added := [*added, *further]:
        names, per_unit = names + added, sparse.block_diag([per_unit, sparse.eye_array(len(added))], format="csr")
    predictive = per_unit[:, layout.predictive]
    at_control = coding[question.control]
    blocks = [[per_unit, *(code * predictive for code in at_control)]]
    terms = ["Intercept", *names]
    shown = np.flatnonzero(np.append(True, is_predictive))
    for arm in question.others:
        blocks.append([None, *(code * predictive[shown] for code in coding[arm] - at_control)])
        label = f"{question.treatment}[{question.arms[arm]}]"
        terms += [label, *(f"{label}:{names[term - 1]}" for term in shown[1:])]
    return pd.Index(terms, name="term"), sparse.block_array(blocks, format="csr")


def _uncentred(encoding: Encoding) -> tuple[list[str], np.ndarray, sparse.csr_array]:
    """Names and covariates of the slopes, and the matrix from columns to the intercept and those slopes."""
    source, level, slopes = encoding.source, encoding.level, encoding.loadings
    first = np.searchsorted(source, source)
    has_all_levels = (level >= 0) & (np.bincount(source, level >= 0)[source] > 1)
    is_reference = has_all_levels & (first == np.arange(len(source)))
    against_first = slopes - sparse.diags_array(has_all_levels * 1.0) @ slopes[first]
    # A copy of another term has no coefficient of its own.
    kept = np.flatnonzero(~is_reference & (abs(against_first).sum(axis=1) > 0))
    intercept = sparse.csr_array(((is_reference - encoding.centre) @ slopes)[None])
    matrix = sparse.block_array([[np.ones((1, 1)), intercept], [None, against_first[kept]]], format="csr")
    return [encoding.term_names[term] for term in kept], source[kept], matrix
