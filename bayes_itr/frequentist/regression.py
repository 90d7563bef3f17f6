"""What the regressions without shrinkage share: a design of full rank, and coefficients in own units."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_itr.errors import InputError, counted, require_number
from bayes_itr.rules.fit import OutcomeFit
from bayes_itr.rules.regression import Layout, own_units
from bayes_itr.study.cohort.adjustment import adjusted
from bayes_itr.study.study import Study


class Unshrunk:
    """A method whose fit is a `RegressionFit`."""

    def least_bytes(self, study: Study) -> int:
        """The columns in double precision, and the design: as it is, centred, in LAPACK's copy and orthogonal."""
        size = Layout.of(study.question, study.encoding).size
        # With too many coefficients it is refused for a better reason.
        return 2 * study.column_bytes + 4 * 8 * len(study) * (size - 1) if size < study.seen.sum() else 0


class RegressionFit(OutcomeFit):
    """A subclass fits `_design`, whose first column is the intercept, and sets `_estimate` on its columns."""

    _estimate: np.ndarray
    _degrees = np.inf

    def __init__(self, study: Study) -> None:
        super().__init__(study.question, study.encoding, study)
        self._adjustment = study.adjustment and study.adjustment.alone()
        self._layout = Layout.of(study.question, study.encoding, self._adjustment)
        if self._layout.size >= (known := int(study.seen.sum())):
            raise InputError(
                f"A regression with {self._layout.size:,} coefficients cannot be fitted to "
                f"{counted(known, 'patient' if known == len(study) else 'event')} without shrinkage. "
                "Use frequentist.ALearning(), or fewer covariates."
            )
        columns = adjusted(study.encoding.transform(study.values), self._adjustment)
        slopes = self._layout.design(columns, study.arm)[:, 1:]
        means = slopes.mean(axis=0)
        # An orthogonal basis has no redundant columns, and favours no arm or level in leaving them out.
        basis, sizes, axes = np.linalg.svd((slopes - means) / np.sqrt(len(study)), full_matrices=False)
        rank = int((sizes > 1e-9 * sizes[0]).sum())
        self._design = np.column_stack([np.ones(len(study)), basis[:, :rank] * np.sqrt(len(study))])
        axes = np.vstack([-axes @ means, axes.T])
        self._to_layout = np.column_stack([np.eye(len(axes), 1), axes[:, :rank] / sizes[:rank]])
        self._unidentified = axes[:, rank:]

    @abstractmethod
    def _covariance(self) -> np.ndarray:
        """Of `_estimate`."""

    def _shown(self) -> tuple[dict[str, object], dict[str, pd.DataFrame]]:
        facts, tables = super()._shown()
        return facts, tables | {"Coefficients": self.coefficients()}

    def _predictor(self, columns: np.ndarray) -> np.ndarray:
        return self._layout.predictor(adjusted(columns, self._adjustment), (self._to_layout @ self._estimate)[None])

    def coefficients(self, *, level: float = 0.95) -> pd.DataFrame:
        """Estimate, standard error and interval by term, in the covariates' own units and against control.

        A term that the data cannot tell from others, such as a level seen in one arm only, is NaN.
        """
        require_number("level", level, above=0, below=1)
        terms, sparse_matrix = own_units(self.question, self.encoding, self._layout.coding, self._adjustment)
        matrix: Any = sparse_matrix.toarray()
        is_known = np.linalg.norm(matrix @ self._unidentified, axis=1) <= 1e-7 * np.linalg.norm(matrix, axis=1)
        matrix = matrix @ self._to_layout
        estimate = np.where(is_known, matrix @ self._estimate, np.nan)
        se = np.where(is_known, np.sqrt(np.abs((matrix @ self._covariance() * matrix).sum(axis=1))), np.nan)
        margin = special.stdtrit(self._degrees, (1 + level) / 2) * se
        return pd.DataFrame(
            {"estimate": estimate, "se": se, "lower": estimate - margin, "upper": estimate + margin}, index=terms
        )
