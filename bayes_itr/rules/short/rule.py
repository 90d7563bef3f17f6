"""A short rule as a fit of its own, valued by the posterior of the fit that it came from."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_itr.errors import InputError
from bayes_itr.rules.capacity import Capacity
from bayes_itr.rules.comparators import Gains, gain_table
from bayes_itr.rules.fit import Fit
from bayes_itr.rules.gain import PosteriorFit
from bayes_itr.rules.short.search import Brevity, shortest
from bayes_itr.study.covariates import Covariates
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.frames import TableLike, convert_to_frame
from bayes_itr.study.question import Threshold
from bayes_itr.study.study import Study

_CHUNK_PATIENTS = 20_000


class ShortRule(Fit):
    """A score or a shallow tree. `str()` of it is exactly the rule applied. Made by `simplify` and `Simplified`.

    Attributes
    ----------
    covariates
        The names of those that it uses. `recommend` needs no other columns.
    kept
        Its posterior mean gain over the best single arm, as a share of the full rule's; 1 if that has none.
    full
        The fit that it stands in for.
    """

    is_on_outcomes_scale = False

    def __init__(self, full: PosteriorFit, brevity: Brevity, threshold: Threshold | None = None) -> None:
        study, costs = full.study_for("simplify()"), full.question.costs(threshold)
        terms, (self._form, self.kept) = shortest(study, full.mean_utilities(study) - costs[:, None], brevity)
        self.full, self._terms = full, terms
        self._sources, every = np.unique(terms.source[self._form.used]), study.covariates
        self.covariates = [every.names[source] for source in self._sources]
        n_predictive = int((self._sources < every.n_predictive).sum())
        own = Covariates(
            self.covariates, n_predictive, [every.levels[source] for source in self._sources], every.missing_codes
        )
        encoding = Encoding.learn(own, self.own_values(study.values))
        super().__init__(replace(full.question, threshold=costs.tolist()), encoding, full.study)
        # Overlap needs every confounder, so it is the full fit that judges it.
        self.overlap = None
        if self.kept < brevity.keep:
            self.notes.append(
                f"No short rule was found that keeps {brevity.keep:.0%} of the gain. This one keeps {self.kept:.1%}."
            )

    def rule_in_words(self) -> str:
        return "\n".join([*self._form.lines([*self.question.arm_names]), *self._terms.fillings(self._form.used)])

    def __repr__(self) -> str:
        return f"<ShortRule: keeps {self.kept:.0%} of the full rule's gain>\n{self}"

    def _shown(self) -> tuple[dict[str, object], dict[str, pd.DataFrame]]:
        facts, tables = super()._shown()
        facts["Method"] = f"A short rule that keeps {self.kept:.0%} of the full rule's gain"
        return facts, tables | {"Θ against the best arm, by the model": self.summary()}

    def recommend(
        self,
        patients: TableLike | None = None,
        threshold: Threshold | None = None,
        capacity: Capacity | None = None,
        *,
        level: float = 0.95,
        progress: bool = False,
        allow_extrapolation: bool = False,
    ) -> pd.DataFrame:
        """Each patient's `arm` by the printed rule, with flags that speak of its own covariates.

        For an observational study, `no_overlap` is NA unless `patients` has all the study's covariates.
        """
        patients = None if patients is None else convert_to_frame(patients)  # a stream can be read only once
        table = super().recommend(
            patients, threshold, capacity, level=level, progress=progress, allow_extrapolation=allow_extrapolation
        )
        if (overlap := self.full.overlap) is not None:
            values = self.whole_study("overlap").values if patients is None else self.all_values(patients)
            unknown = pd.array([None] * len(table), dtype="boolean")
            table["no_overlap"] = unknown if values is None else overlap.is_lacking(self.full.encoding, values)
        return table

    def theta(self, against: Any = "best_arm") -> xr.DataArray:
        """Draws of this rule's Θ under the full fit's posterior. `against` is as in that fit's `theta`."""
        return self.full.by_draw("theta", self._gains.against(against))

    def gains(self, *, level: float = 0.95) -> pd.DataFrame:
        """Θ against each comparator: its mean, its interval and the probability that it is positive."""
        return self._gains.table(level)

    def loss(self) -> xr.DataArray:
        """Draws of what it gives up: the full rule's value less its own. In some draws it may be the better rule."""
        return self.full.by_draw("loss", np.subtract(*self._over_best_arm))

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """The full rule's Θ against the best arm, its own, and the loss between them."""
        full, short = self._over_best_arm
        return gain_table(np.array([full, short, full - short]), pd.Index(["full", "short", "loss"]), level)

    @property
    def study(self) -> Study | None:
        """Shared with the full fit, since a cohort's is widened to the patients without overlap after fitting."""
        return self.full.study

    @study.setter
    def study(self, study: Study | None) -> None:
        self.full.study = study

    def own_values(self, values: np.ndarray) -> np.ndarray:
        return values[self._sources]

    def all_values(self, patients: TableLike) -> np.ndarray | None:
        """The full fit's covariates, if this table has them."""
        try:
            return self.full.encoding.covariates.read(convert_to_frame(patients))
        except InputError:
            return None

    @property
    def _threshold(self) -> Threshold:
        return dict(zip(self.question.arms, self.question.threshold, strict=True))

    @cached_property
    def _gains(self) -> Gains:
        return Gains.of(self.question, self.full.value_of(self.choices(), self._threshold))

    @property
    def _over_best_arm(self) -> tuple[np.ndarray, np.ndarray]:
        value = self.full.value(self._threshold)
        return value.gains[value.best_arm], self._gains.over_arms[value.best_arm]

    def _learned_for(self, costs: np.ndarray) -> Self:
        if costs.tolist() != self.question.threshold:
            raise InputError("A short rule is applied as it is printed. For another threshold, simplify(threshold=).")
        return self

    def _columns(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """The search's terms, in their own units. Those that the rule does not read stay 0."""
        used = self._form.used
        terms = self._terms.take(used)
        terms = replace(terms, source=np.searchsorted(self._sources, terms.source))
        for start in range(0, max(1, values.shape[1]), _CHUNK_PATIENTS):
            part = values[:, start : start + _CHUNK_PATIENTS]
            x = np.zeros((len(self._terms.source), part.shape[1]))
            x[used] = terms.of(part)
            yield x

    def _outcomes(self, columns: np.ndarray) -> np.ndarray:
        margins = np.eye(len(self.question.arms))[:, self._form.choose(columns)]
        return self.question.outcome.sign * (margins + self.question.costs()[:, None])[..., None]
