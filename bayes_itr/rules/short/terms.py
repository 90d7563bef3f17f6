"""What a short rule reads: numbers in their own units, and indicators of levels and of missing values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from bayes_itr.study.conditions import in_full, roundest, sides_in_words
from bayes_itr.study.covariates import Covariates
from bayes_itr.study.disclosure import smooth_quantiles
from bayes_itr.study.encoding import MISSING, NUMBER, Encoding

_BINS = 8
# Screening takes as many patients as keep it within this many values, and never fewer than the second.
_MOST_CELLS, _FEWEST_PATIENTS = 5_000_000, 500


@dataclass(frozen=True)
class Terms:
    """By term: its covariate, its level as in `Encoding`, and the value or level that a missing one counts as."""

    covariates: Covariates
    source: np.ndarray
    level: np.ndarray
    fill: np.ndarray

    @classmethod
    def screened(cls, encoding: Encoding, values: np.ndarray, net: np.ndarray, rows: np.ndarray, count: int) -> Self:
        """The terms that say most about `net`, which is (arm, patient). `rows` are in random order."""
        # A printed rule must not single out a few patients.
        first = encoding.first_terms[~encoding.is_rare[encoding.first_terms]]
        terms = cls(encoding.covariates, encoding.source[first], encoding.level[first], np.full(len(first), np.nan))
        if len(first) > count:
            rows = rows[: max(_FEWEST_PATIENTS, _MOST_CELLS // len(first))]
            terms = terms.take(_telling(terms.of(values.take(rows, axis=1)), net[:, rows], count))
        fill = [_typical(values[source], terms.covariates.levels[source] is None) for source in terms.source]
        return replace(terms, fill=np.array(fill))

    def take(self, terms: np.ndarray) -> Self:
        return replace(self, source=self.source[terms], level=self.level[terms], fill=self.fill[terms])

    def of(self, values: np.ndarray) -> np.ndarray:
        """(term, patient) from (covariate, patient)."""
        terms = values[self.source]
        is_missing, is_level = np.isnan(terms), self.level >= 0
        np.copyto(terms, self.fill[:, None], where=is_missing)
        terms[is_level] = terms[is_level] == self.level[is_level, None]
        terms[self.level == MISSING] = is_missing[self.level == MISSING]
        return terms

    def sides(self, term: int, cut: float) -> list[str]:
        return sides_in_words(self.covariates, self.source[term], self.level[term], cut)

    def name(self, term: int) -> str:
        is_number = self.level[term] == NUMBER
        return str(self.covariates.names[self.source[term]]) if is_number else f"[{self.sides(term, 0)[1]}]"

    def fillings(self, used: np.ndarray) -> list[str]:
        """Printed even if the study's patients lacked nothing, since a new one may."""
        found = {}
        for term in used[self.level[used] != MISSING]:
            name, levels = self.covariates.names[self.source[term]], self.covariates.levels[self.source[term]]
            found[name] = f"{name} = {levels[int(self.fill[term])] if levels else in_full(self.fill[term])}"
        return [f"Where missing: {', '.join(found.values())}"] * bool(found)


def _typical(values: np.ndarray, is_number: bool) -> float:
    """A round number near the median, or the commonest level."""
    recorded = values[~np.isnan(values)]
    if not len(recorded):
        return 0.0
    if not is_number or len(np.unique(recorded)) == 2:
        distinct, counts = np.unique(recorded, return_counts=True)
        return float(distinct[counts.argmax()])
    return roundest(*np.sort(smooth_quantiles(recorded, [0.45, 0.55])).tolist())


def _telling(terms: np.ndarray, net: np.ndarray, count: int) -> np.ndarray:
    """Each in turn is the term whose bins explain most of what the earlier ones left. Bins see a U as well as a slope.

    Beside the benefits they explain the choice of arm, and the benefits' spread, which betrays a pure interaction.
    """
    centred = net - net.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    left = np.vstack([centred, np.abs(centred), net == net.max(axis=0)]).T
    left = ((left - left.mean(axis=0)) / (left.std(axis=0) + 1e-9 * np.abs(left).max(axis=0) + 1e-300)).astype("f4")
    (p, n), width = terms.shape, _BINS + 1
    bins = np.repeat(width * np.arange(p, dtype=np.int32)[:, None], n, axis=1)
    for edge in np.sort(terms, axis=1)[:, np.arange(_BINS) * n // _BINS].T:
        bins += terms > edge[:, None]
    members = sparse.csc_array((np.ones(p * n, "f4"), bins.T.ravel(), p * np.arange(n + 1)), shape=(p * width, n))
    sizes, found = members.sum(axis=1).clip(1)[:, None], list[int]()
    for _ in range(count):
        means = members @ left / sizes
        explained = (sizes * means**2).reshape(p, -1).sum(axis=1)
        explained[found] = -1
        found.append(int(explained.argmax()))
        left -= means[bins[found[-1]]]
    return np.sort(found)
