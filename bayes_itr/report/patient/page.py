"""`patient_page`: one patient's case as text, figures and a page."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.drawing import STYLE, THIN, WIDE, Captioned, arm_colour, short
from bayes_itr.errors import CovariateWarning, InputError, counted
from bayes_itr.notebook import card
from bayes_itr.outputs import replacing
from bayes_itr.report.figures.parts import Source, intervals, require
from bayes_itr.report.patient import advice
from bayes_itr.report.patient.case import Case
from bayes_itr.report.templating import filled
from bayes_itr.report.verdict import as_facts, as_lines
from bayes_itr.report.wording import Wording, capital, entered
from bayes_itr.study.frames import TableLike, convert_to_frame

_MOST_LISTED = 60


class PatientPage(Case):
    """Made by `patient_page`. Its attributes are those of `Case`."""

    @cached_property
    def _say(self) -> Wording:
        return Wording(self.fit.question, self.expected.to_dict("records"))

    def __str__(self) -> str:
        return as_lines(advice.headline(self, self._say), advice.points(self, self._say))

    def __repr__(self) -> str:
        return f"<PatientPage: {advice.headline(self, self._say)}>"

    def _repr_html_(self) -> str:
        tables = {"Expected outcome": self.expected.rename(self.fit.question.naming.arm), "Drivers": self.drivers}
        facts = as_facts(advice.points(self, self._say))
        return card(advice.headline(self, self._say), facts, {} if self.recommendation["no_overlap"] else tables)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one HTML file. It holds this patient's covariates and id, and no other's."""
        fit = self.fit
        values = {
            "page": self,
            "fit": fit,
            "say": self._say,
            "headline": advice.headline(self, self._say),
            "points": advice.points(self, self._say),
            "listed": self.values if len(self.values) <= _MOST_LISTED else self.values.loc[self.drivers.index],
            "data_hash": fit.fingerprint if fit.study is None else fit.study.fingerprint,
        }
        with replacing(Path(path)) as (draft,):
            draft.write_text(filled("patient.html", fit.question, values), encoding="utf-8")

    @mpl.rc_context(STYLE)
    def plot(self) -> Captioned:
        """The expected outcome under each arm."""
        question, outcome = self.fit.question, self.fit.question.outcome
        caption = (
            f"Each dot is the average outcome of patients like this one, and {outcome.better} is better. Its line is "
            "the 95% interval of that average; one person's outcome can lie far outside it. The arms' intervals share "
            "some of their doubt, so they can overlap even when one arm is clearly better."
        )
        figure = Captioned(WIDE, 0.75 + 0.36 * len(question.arms), "The expected outcome under each arm", caption)
        colours = [arm_colour(arm, question.control) for arm in range(len(question.arms))]
        source, names = Source("", "o", True, self.expected.to_dict("records")), question.arm_titles
        axes = intervals(figure, [short(name, 26) for name in names], colours, [source], outcome.display_factor)
        axes.set_xlabel(short(capital(outcome.description), 66))
        return figure

    @mpl.rc_context(STYLE)
    def plot_drivers(self) -> Captioned:
        """What each of the leading covariates adds to the lead."""
        require(len(self.drivers), "no covariate moves this patient's lead")
        question, pair = self.fit.question, (self.rival, self.recommendation["arm"])
        caption = (
            f"A dot to the right of the black line favours {self._say.arm(pair[1])}, and one to the left "
            f"{self._say.arm(pair[0])}; each has that arm's colour. Lines are 95% intervals. These are patterns in the "
            "study, not what changing the patient would do."
        )
        figure = Captioned(WIDE, 0.75 + 0.36 * len(self.drivers), "What each characteristic adds to the lead", caption)
        colours = [arm_colour(question.arms.index(pair[mean > 0]), question.control) for mean in self.drivers["mean"]]
        names = [
            short(f"{question.naming.label(name)}: {entered(self.values.loc[name])}", 28) for name in self.drivers.index
        ]
        source = Source("", "o", True, self.drivers.to_dict("records"))
        axes = intervals(figure, names, colours, [source], question.outcome.display_factor)
        axes.axvline(0, **THIN)
        axes.set_xlabel(short(f"Added to the lead ({question.outcome.unit})", 60))
        return figure


def patient_page(fit: BayesianFit, patient: TableLike | pd.Series | Mapping[Any, Any]) -> PatientPage:
    """One patient's expected outcome under each arm, the recommendation, and the covariates that drive it.

    `patient` is a table of one row, or a mapping from covariates to values. A fit that was loaded alone will do.
    """
    if not isinstance(fit, BayesianFit):
        raise InputError(f"patient_page needs a Bayesian fit, from fit() or load(), not {type(fit).__name__}.")
    if isinstance(patient, pd.Series | Mapping):
        patient = pd.DataFrame([dict(patient)])
    patient = convert_to_frame(patient)
    if len(patient) != 1:
        raise InputError(f"A page is for one patient, and this table has {counted(len(patient), 'row')}. Select one.")
    # The page itself names the covariates that are missing or outside the study's range.
    with warnings.catch_warnings(action="ignore", category=CovariateWarning):
        return PatientPage(fit, patient)
