"""What a fit says of one patient, and why."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.bayes import drivers
from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.errors import plain
from bayes_itr.rules.decisions import summary
from bayes_itr.study.columns import Columns
from bayes_itr.study.covariates import Covariates
from bayes_itr.study.tables.spelling import number_text

_MOST_DRIVERS = 6
# A driver is kept if it moves the lead by this share of the lead's size and doubt.
_NEGLIGIBLE = 0.02


class Case:
    """One patient under a fit.

    Attributes
    ----------
    recommendation
        The patient's row of `fit.recommend`.
    expected
        By arm, the `mean`, `lower` and `upper` of the expected outcome.
    rival, lead, typical_lead
        The next best arm, and how much better the recommended one is: for this patient, and for a typical one.
    values, typical
        By covariate: the patient's, and the study's mean or commonest.
    drivers
        By covariate, strongest first: what its not being typical adds to the lead, the others staying as they are.
    missing, outside_range
        The covariates that the patient lacks, and those beyond the range of the study's patients.
    hinges_on
        The missing covariates whose value could change the recommended arm.
    """

    def __init__(self, fit: BayesianFit, patient: pd.DataFrame) -> None:
        question, encoding, columns = fit.question, fit.encoding, Columns(patient)
        self.fit, self.recommendation = fit, fit.recommend(patient).astype(object).iloc[0]
        has_id = question.id is not None and question.id in columns
        self.id = number_text(plain(patient[columns.find(question.id, "id")].iloc[0])) if has_id else None
        draws = fit.expected(patient).to_numpy().reshape(-1, len(question.arms)).T
        self.expected = summary(draws, question.labels)

        own, usual = encoding.covariates.read(patient)[:, 0], drivers.typical(encoding)
        names = pd.Index(encoding.covariates.names, name="covariate", dtype=object, tupleize_cols=False)
        self.values = pd.Series(self._labelled(own, encoding.covariates), names, object)
        self.typical = pd.Series(self._labelled(usual, encoding.masked.covariates), names, object)
        self.missing = list(names[np.isnan(own) & ~np.isnan(usual)])
        is_outside = (own < encoding.lowest) | (own > encoding.highest)
        self.outside_range = list(names[is_outside & self.recommendation["outside_range"]])

        arm = question.arms.index(self.recommendation["arm"])
        self.hinges_on = list(names[drivers.hinges(fit, own, arm)])
        net = question.outcome.sign * draws.mean(axis=1) - question.costs()
        other = max(sorted(set(range(len(net))) - {arm}), key=lambda one: net[one])
        self.rival = question.arms[other]
        leads = drivers.leads(fit, np.column_stack([own, usual]), arm, other)
        self.lead, self.typical_lead = summary(leads, [0, 1]).to_dict("records")
        found, effects = drivers.drivers(fit, own, usual, arm, other)
        matters = np.abs(effects.mean(axis=1)) > _NEGLIGIBLE * (abs(self.lead["mean"]) + leads[0].std())
        self.drivers = summary(effects[matters], names[found[matters]]).head(_MOST_DRIVERS)

    def _labelled(self, values: np.ndarray, covariates: Covariates) -> list[Any]:
        """Numbers as floats, levels as text, and None where missing."""
        return [
            None if np.isnan(value) else number_text(levels[int(value)]) if levels else float(value)
            for value, levels in zip(values, covariates.levels, strict=True)
        ]
