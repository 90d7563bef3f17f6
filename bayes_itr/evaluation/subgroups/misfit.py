"""Whether the outcomes bear out the model's benefits. A line through a cut-off credits patients who gain nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_itr.evaluation.subgroups.factors import MOST_BY_DEFAULT, Factor
from bayes_itr.evaluation.subgroups.observed import Estimates, benefit_by_subgroup, holm
from bayes_itr.study.study import Study

_FINE_CUTS = 0.1, 0.3, 0.5, 0.7, 0.9
_LEVEL = 0.05


@dataclass(frozen=True)
class Misfit:
    study: Study
    outcome: np.ndarray
    expected: np.ndarray  # (arm, patient)

    def by_factor(self, factors: Sequence[Factor]) -> list[object]:
        """Those, and the predictive numbers in finer cuts, whose subgroups differ as the model does not."""
        study, own = self.study, self.study.covariates
        tried = [(factor.name, factor.codes) for factor in factors]
        for j in range(own.n_predictive if own.n_predictive <= MOST_BY_DEFAULT else 0):
            if own.levels[j] is None and len(np.unique(known := study.values[j][~np.isnan(study.values[j])])) > 2:
                cuts = np.append(np.quantile(known, _FINE_CUTS), np.inf)
                tried.append((own.names[j], np.searchsorted(cuts, study.values[j])))
        tests = [(name, self._excess(arm, codes).p_value()) for name, codes in tried for arm in study.question.others]
        is_clear = holm(np.array([p_value for _, p_value in tests])) < _LEVEL
        return list(dict.fromkeys(name for (name, _), clear in zip(tests, is_clear, strict=True) if clear))

    def overstates(self, lower: np.ndarray, upper: np.ndarray) -> bool:
        """Whether the closer half of the band's calls, either way, fare clearly unlike the model's estimate.

        The limits are (other arm, patient), net of thresholds.
        """
        others, p_values = self.study.question.others, []
        for sign, margins in ((1, lower), (-1, -upper)):
            for arm, margin in zip(others, margins, strict=True):
                if (margin > 0).any():
                    found = self._excess(arm, 1 * ((margin > 0) & (margin <= np.median(margin[margin > 0]))))
                    p_values.append(special.ndtr(sign * found.mean[-1] / np.sqrt(found.variance[-1] + 1e-300)))
        return bool((holm(np.array(p_values)) < _LEVEL).any())

    def _excess(self, arm: int, codes: np.ndarray) -> Estimates:
        """Of the observed benefit over the model's."""
        study = self.study
        residuals = self.outcome - self.expected[study.arm, np.arange(len(study))]
        codes = np.unique(codes, return_inverse=True)[1]
        return benefit_by_subgroup(study, residuals, np.zeros_like(self.expected), arm, codes)
