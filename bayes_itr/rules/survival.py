"""What fits of survival curves offer beyond restricted means."""

from abc import abstractmethod
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayes_itr.errors import InputError
from bayes_itr.rules import decisions
from bayes_itr.rules.curves import Curves
from bayes_itr.rules.fit import OutcomeFit
from bayes_itr.study.frames import TableLike
from bayes_itr.study.limits import check_curves
from bayes_itr.study.outcomes import Survival


class SurvivalFit(OutcomeFit):
    @abstractmethod
    def _predictor(self, columns: np.ndarray) -> np.ndarray:
        """(arm, patient, draw)."""

    @property
    @abstractmethod
    def curves(self) -> Curves: ...

    @property
    @abstractmethod
    def reach(self) -> float:
        """The time up to which it was fitted to data in every arm."""

    @property
    def horizon(self) -> float:
        return cast(Survival, self.question.outcome).horizon

    def survival(self, patients: TableLike | None = None, times: Any = None) -> xr.DataArray:
        """The probability of no event by each of `times`, under each arm. Default: at the horizon.

        The coordinate `extrapolated` marks times past the follow-up that was fitted.
        """
        index, values = self._read(patients)
        times = _read_times(self.horizon if times is None else times)
        check_curves(len(index) * len(self.question.arms) * len(times) * self.n_draws)
        whole = self._empty("survival", len(index), time=len(times), arm=len(self.question.arms))
        start, baseline = 0, self.curves.baseline(times)
        for columns in self._columns(values):
            predictor, stop = self._predictor(columns), start + columns.shape[1]
            for step in range(len(times)):
                whole[step, :, start:stop] = self.curves.survival(predictor, baseline[:, step])
            start = stop
        curves = self._label("survival", whole, index, arm=self.question.labels, time=times)
        return curves.assign_coords(extrapolated=("time", times > self.reach))

    def mean_curves(self, values: np.ndarray, arm: int, times: np.ndarray) -> np.ndarray:
        """(patient, time) under one arm, averaged over draws, from (covariate, patient)."""
        baseline, gain = self.curves.baseline(times)[arm], self.curves.gain[arm]
        shifts = np.vstack([self._predictor(columns)[arm] * gain for columns in self._columns(values)])
        return np.column_stack([self.curves.family.survival(shifts + level).mean(axis=1) for level in baseline])


class ProportionalHazardsFit(SurvivalFit):
    """A fit whose predictor is the log hazard."""

    def hazard_ratio(self, patients: TableLike | None = None) -> xr.DataArray:
        """Each other arm's hazard over control's."""
        index, values = self._read(patients)
        others, control = self.question.others, self.question.control
        chunks = (np.exp(logs[others] - logs[control]) for logs in map(self._predictor, self._columns(values)))
        return self._labelled("hazard_ratio", chunks, index, self.question.labels[others])

    def hazard_ratio_rule(self, patients: TableLike | None = None) -> pd.Series:
        """The naive rule: the arm with the best hazard ratio, however little time it gains and whatever it costs."""
        index, values = self._read(patients)
        logs = np.hstack([self._predictor(columns).mean(axis=2) for columns in self._columns(values)])
        chosen = decisions.choose(-self.question.outcome.sign * logs, self.question.control)
        return pd.Series(self.question.labels.to_numpy()[chosen], index, name="arm")


def _read_times(times: Any) -> np.ndarray:
    found = np.atleast_1d(times)
    if found.dtype.kind not in "iuf" or found.ndim > 1 or not (np.isfinite(found) & (found >= 0)).all():
        raise InputError(f"times must be a number or a list of numbers, none negative or infinite, not {times!r:.80}.")
    return found.astype(float)
