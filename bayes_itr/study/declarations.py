"""What the analyst declares about missing codes, and the checks that a study makes of whatever is left undeclared."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, listing
from bayes_itr.study import suspected_codes
from bayes_itr.study.cells import Label, as_numbers
from bayes_itr.study.columns import Columns, NameSet, loose
from bayes_itr.study.covariates import Covariates
from bayes_itr.study.missing_codes import MissingCodes, by_column, describe_masked_cells, mask_missing_codes
from bayes_itr.study.outcomes import as_list


@dataclass(frozen=True)
class Declarations:
    """The arguments `missing_codes` and `numeric` of `Study`, by column name or pattern."""

    missing_codes: dict[str, list[Label]]
    numeric: list[Any]

    @classmethod
    def from_arguments(cls, columns: Columns, missing_codes: Any, numeric: Any, categorical: Any) -> Self:
        """Raise `InputError` for a name that matches no column, since a mistyped one would leave codes in the data."""
        codes_by_column = by_column(missing_codes)
        columns.expand([name for name in codes_by_column if name != "*"], "missing_codes")
        columns.expand(numeric, "numeric")
        if both := set(map(loose, as_list(numeric))) & set(map(loose, as_list(categorical))):
            raise InputError(f"{listing(sorted(both))} is both numeric and categorical. Choose one.")
        return cls(codes_by_column, as_list(numeric))

    def mask_codes(self, data: pd.DataFrame, id: Any, used: Collection[Hashable], notes: list[str]) -> pd.DataFrame:
        """Return `data` with the declared codes as missing values, and add a note on those in `used` columns."""
        if not self.missing_codes:
            return data
        data, counts = mask_missing_codes(data, MissingCodes(self.missing_codes).of, id)
        notes += describe_masked_cells({name: count for name, count in counts.items() if name in used}, "the table")
        return data

    def find_numeric_columns(self, columns: Columns) -> set[Hashable]:
        """Return the columns that `numeric` lists by name. A pattern does not turn categories into numbers."""
        return {columns.find(name, "numeric") for name in self.numeric if name in columns}

    def check_column(self, column: pd.Series) -> None:
        """Raise `InputError` if a numeric column has a suspected missing code."""
        self._check_columns([column.name], as_numbers(column)[None], column.index)

    def check_covariates(self, covariates: Covariates, values: np.ndarray, index: pd.Index) -> None:
        """The same for every numeric covariate in the (covariate, patient) array `values`."""
        self._check_columns(covariates.names, values, index, set(compress(covariates.names, covariates.levels)))

    def check_arms(self, treatment: Any, arms: Sequence[Label], arm: np.ndarray, index: pd.Index) -> None:
        if treatment not in self._exempt:
            suspected_codes.check_arms(treatment, arms, arm, index)

    @cached_property
    def _exempt(self) -> NameSet:
        """The columns of which the analyst stated that no value is a code."""
        return NameSet([*self.numeric, *(name for name, codes in self.missing_codes.items() if not codes)])

    def _check_columns(
        self, names: Sequence[Any], values: np.ndarray, index: pd.Index, categorical: Collection[Any] = ()
    ) -> None:
        suspected_codes.check_columns(names, values, index, lambda name: name in categorical or name in self._exempt)
