"""Which patients have no counterpart in some arm, so that no comparison can speak of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_itr.study.cohort.cohort import Cohort
from bayes_itr.study.cohort.further_terms import columns_of
from bayes_itr.study.cohort.propensity import Index, learn_propensity
from bayes_itr.study.cohort.regions import Region, find_regions
from bayes_itr.study.encoding import MISSING, Encoding

_BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class Overlap:
    propensity: Index
    least_chances: np.ndarray  # by arm
    regions: list[Region]

    @classmethod
    def learn(cls, cohort: Cohort) -> Self:
        columns, propensity, least = cohort.encoding.transform(cohort.values), cohort.propensity, cohort.least_chances
        trend = learn_propensity(columns, cohort.listed, cohort.arm, len(least), is_straight=True)[0].chances(columns)
        leading = 1 + np.argsort(-np.abs(propensity.slopes[:, 1 : len(columns)]).max(axis=0), kind="stable")
        ranked = np.array(list(dict.fromkeys([*columns_of(propensity.further), *leading])), dtype=int)
        return cls(propensity, least, find_regions(cohort.encoding, columns, ranked, cohort.arm, trend, least))

    def is_lacking(self, encoding: Encoding, values: np.ndarray) -> np.ndarray:
        """By patient, from (covariate, patient) as `Covariates.read` gives it."""
        size = 1 + _BLOCK_CELLS // (1 + encoding.n_columns)
        blocks = [values[:, start : start + size] for start in range(0, max(1, values.shape[1]), size)]
        return np.concatenate([self._is_lacking(encoding, block) for block in blocks])

    def _is_lacking(self, encoding: Encoding, values: np.ndarray) -> np.ndarray:
        columns, sources = encoding.transform(values), encoding.source[encoding.first_terms]
        lacking = (self.propensity.chances(columns) < self.least_chances).any(axis=1)
        # Without a value that every patient of the study had, a new one may be on either side of a cut.
        is_unknown = np.isnan(values)
        is_unknown[encoding.source[encoding.level == MISSING]] = False
        for region in self.regions:
            sides = [one.holds(columns) | is_unknown[sources[one.column - 1]] for one in region.conditions]
            lacking |= np.all(sides, axis=0)
        return lacking
