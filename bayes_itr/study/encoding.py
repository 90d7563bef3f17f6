"""From covariates to the standardised columns that models see.

A *term* is a number, the indicator of a level, or the indicator that a covariate is missing.
A *column* is a centred and scaled term; terms that are copies of each other share one column.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from bayes_itr.errors import counted, listing
from bayes_itr.study.covariates import Covariates
from bayes_itr.study.disclosure import MIN_GROUP_SIZE, RARE_LEVEL_LABEL, coarsen_range, find_inner_range

NUMBER, MISSING = -1, -2
_BLOCK_CELLS = 1_000_000


@dataclass(frozen=True)
class Encoding:
    covariates: Covariates
    # By covariate: outer bounds of the study's values, which hold no extreme that few patients share.
    lowest: np.ndarray
    highest: np.ndarray
    # By term: its covariate, its level code (or NUMBER or MISSING), its mean, its column and its factor.
    source: np.ndarray
    level: np.ndarray
    centre: np.ndarray
    column: np.ndarray
    loading: np.ndarray
    # By term: whether it has two values, one of which fewer than MIN_GROUP_SIZE patients have.
    is_rare: np.ndarray

    @classmethod
    def learn(cls, covariates: Covariates, values: np.ndarray) -> Self:
        lowest, highest, is_informative = _summarize_covariates(covariates, values)
        source, level = _list_terms(covariates, values, is_informative)
        is_rare = np.zeros(len(source), dtype=bool)
        centre, scale, signature = np.empty((3, len(source)))
        probe = np.random.default_rng(0).standard_normal(values.shape[1])
        for block in _blocks(len(source), values.shape[1]):
            terms = _terms(values, source[block], level[block])
            present = ~np.isnan(terms)
            low, high = np.fmin.reduce(terms, axis=1), np.fmax.reduce(terms, axis=1)
            is_low, is_high = terms == low[:, None], terms == high[:, None]
            two_valued = (is_low | is_high | ~present).all(axis=1)
            minority_size = np.minimum(is_low[two_valued].sum(axis=1), is_high[two_valued].sum(axis=1))
            is_rare[block][two_valued] = minority_size < MIN_GROUP_SIZE
            centre[block] = _centre(terms, present)
            spread = np.sqrt(np.einsum("ij,ij->i", terms, terms) / present.sum(axis=1))
            # Scaling a rare level by its own small SD would give it the widest prior of all.
            scale[block] = np.where(two_valued, (high - low) / 2, spread)
            signature[block] = np.einsum("ij,j->i", terms, probe) / scale[block]
        column, sign = _merge_copies(signature)
        return cls(covariates, lowest, highest, source, level, centre, column, sign / scale, is_rare)

    @cached_property
    def masked(self) -> Self:
        """The same encoding without the labels of rare levels. For wording only: it cannot read a table."""
        levels = [labels and list(labels) for labels in self.covariates.levels]
        for term in np.flatnonzero(self.is_rare & (self.level >= 0)):
            # A term is also rare if nearly all patients have its level.
            if self.centre[term] <= 0.5 and (labels := levels[self.source[term]]):
                labels[self.level[term]] = RARE_LEVEL_LABEL
        return replace(self, covariates=replace(self.covariates, levels=levels))

    @cached_property
    def has_range(self) -> np.ndarray:
        """By covariate: whether `lowest` and `highest` differ. They do not for a constant or empty covariate."""
        return _varies(self.lowest, self.highest)

    @cached_property
    def n_columns(self) -> int:
        return int(self.column.max(initial=-1)) + 1

    @cached_property
    def n_predictive(self) -> int:
        """How many columns may change the treatment effect. They come first."""
        return int(self.column[self.source < self.covariates.n_predictive].max(initial=-1)) + 1

    @cached_property
    def loadings(self) -> sparse.csr_array:
        """(term, column): each column as a multiple of the first of its terms, which stands for its copies."""
        first = self.first_terms
        places = first, self.column[first]
        return sparse.csr_array((self.loading[first], places), shape=(len(self.source), self.n_columns))

    @cached_property
    def _shares(self) -> np.ndarray:
        """By term. In new patients, where copies may differ, a column is their average."""
        # A prognostic copy of a predictive term must not come to drive the rule.
        counts = (self.source < self.covariates.n_predictive) == (self.column < self.n_predictive)
        return counts / np.bincount(self.column, counts)[self.column]

    @cached_property
    def term_names(self) -> list[str]:
        names = []
        for source, level in zip(self.source.tolist(), self.level.tolist(), strict=True):
            name, levels = self.covariates.names[source], self.covariates.levels[source] or []
            if level == MISSING:
                names.append(f"missing({name})")
            else:
                names.append(str(name) if level == NUMBER else f"{name}[{levels[level]}]")
        return names

    @cached_property
    def first_terms(self) -> np.ndarray:
        """By column: the first of its terms."""
        return np.unique(self.column, return_index=True)[1]

    @cached_property
    def column_names(self) -> list[str]:
        return [self.term_names[term] for term in self.first_terms]

    def covariate_of(self, column: int | np.integer) -> object:
        return self.covariates.names[self.source[self.first_terms[column]]]

    def transform(self, values: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        """A (column, patient) array whose first row is the intercept's ones. Missing values get the mean."""
        columns = np.zeros((1 + self.n_columns, values.shape[1]), dtype)
        columns[0] = 1
        for block in _blocks(len(self.source), values.shape[1]):
            terms = _terms(values, self.source[block], self.level[block])
            terms -= self.centre[block, None]
            terms *= (self.loading[block] * self._shares[block])[:, None]
            terms[np.isnan(terms)] = 0
            if self.n_columns == len(self.source):
                columns[1:][block] = terms
            else:
                for column, term in zip(self.column[block], terms, strict=True):
                    columns[1 + column] += term
        return columns

    def flags(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """By patient: whether any covariate is outside the study's range, and whether any is missing."""
        # The slack keeps the study's own extremes inside after a trip through a text file.
        slack = 1e-12 * np.maximum(np.abs(self.lowest), np.abs(self.highest))
        outside = (values < (self.lowest - slack)[:, None]) | (values > (self.highest + slack)[:, None])
        return {"outside_range": outside.any(axis=0), "imputed": np.isnan(values).any(axis=0)}

    def notes(self) -> list[str]:
        notes = []
        constant = [self.covariates.names[j] for j in np.flatnonzero(~self.has_range)]
        if constant:
            notes.append(
                f"The recorded values of {counted(len(constant), 'covariate')} do not vary, so they "
                f"cannot inform the rule: {listing(constant)}."
            )
        unused = np.setdiff1d(np.flatnonzero(self.has_range), self.source[self.level != MISSING])
        if len(unused):
            notes.append(
                f"Fewer than {MIN_GROUP_SIZE} patients have a recorded value, or one other than the commonest, for "
                f"{counted(len(unused), 'covariate')}. The model does not use those values, since a saved fit would "
                f"disclose them: {listing([self.covariates.names[j] for j in unused])}."
            )
        first = self.first_terms[self.column]
        copies = np.flatnonzero((first != np.arange(len(first))) & (self.level != MISSING))
        if len(copies):
            names = self.masked.term_names
            pairs = [f"{names[term]} = {names[first[term]]}" for term in copies]
            notes.append(f"Covariates that copy each other in these patients count once: {listing(pairs)}.")
        return notes


def _varies(lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    return highest - lowest > 1e-13 * np.abs(highest) + 1e-150


def _summarize_covariates(covariates: Covariates, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each covariate's lower and upper bound, and whether its values get a term."""
    minimum, maximum = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    inner_low, inner_high = np.empty((2, len(values)))
    # Level codes, and the 0 and 1 of an indicator, are labels and not measurements.
    is_code = np.array([levels is not None for levels in covariates.levels], dtype=bool)
    for block in _blocks(*values.shape):
        inner_low[block], inner_high[block] = find_inner_range(values[block])
        unit_range = block.start + np.flatnonzero((minimum[block] == 0) & (maximum[block] == 1))
        is_code[unit_range] |= ~((values[unit_range] > 0) & (values[unit_range] < 1)).any(axis=1)
    has_enough_values = ~np.isnan(inner_low)
    is_informative = has_enough_values & _varies(minimum, maximum)
    is_exact = has_enough_values & (is_code | ~is_informative)
    # If few values differ from the mode, they follow from the mean and the SD.
    for index in np.flatnonzero(is_informative & ~is_code & (inner_high <= inner_low)):
        counts = np.unique(values[index][~np.isnan(values[index])], return_counts=True)[1]
        is_informative[index] = counts.sum() - counts.max() >= MIN_GROUP_SIZE
    lowest, highest = coarsen_range(minimum, maximum, inner_low, inner_high)
    return np.where(is_exact, minimum, lowest), np.where(is_exact, maximum, highest), is_informative


def _blocks(count: int, n_patients: int) -> list[slice]:
    size = max(1, _BLOCK_CELLS // max(1, n_patients))
    return [slice(start, start + size) for start in range(0, count, size)]


def _list_terms(covariates: Covariates, values: np.ndarray, varies: np.ndarray) -> np.ndarray:
    missing = np.isnan(values).sum(axis=1)
    terms = []
    for j, levels in enumerate(covariates.levels):
        if varies[j] and levels is None:
            terms.append((j, NUMBER))
        elif varies[j]:
            seen = np.unique(values[j][~np.isnan(values[j])]).astype(int)
            # Every level of three or more gets a term, so that the prior has no favoured reference level.
            terms += [(j, level) for level in (seen[1:] if len(seen) == 2 else seen)]
        if 0 < missing[j] < values.shape[1]:
            terms.append((j, MISSING))
    return np.array(terms, dtype=np.int64).reshape(-1, 2).T


def _terms(values: np.ndarray, source: np.ndarray, level: np.ndarray) -> np.ndarray:
    terms = values[source]
    is_level = level >= 0
    codes = terms[is_level]
    terms[is_level] = np.where(np.isnan(codes), np.nan, codes == level[is_level, None])
    terms[level == MISSING] = np.isnan(terms[level == MISSING])
    return terms


def _centre(terms: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Centre each row in place, with 0 where it is missing, and return the means."""
    terms[~present] = 0
    means = terms.sum(axis=1) / present.sum(axis=1)
    terms -= means[:, None]
    terms[~present] = 0
    return means


def _merge_copies(signature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each term's column and its sign there. Copies have the same random projection, up to sign."""
    order = np.argsort(np.abs(signature), kind="stable")
    size = np.abs(signature)[order]
    starts = np.diff(size, prepend=-np.inf) > 1e-13 * (size + 100)
    group = np.empty(len(order), dtype=np.int64)
    group[order] = np.cumsum(starts) - 1
    first, column = np.unique(np.unique(group, return_index=True)[1][group], return_inverse=True)
    return column, np.where(signature * signature[first][column] < 0, -1, 1)
