"""Baseline columns that are asked about after the study was stated, and need not be among its covariates."""

from typing import Any

import numpy as np

from bayes_itr.errors import InputError
from bayes_itr.study import leaks
from bayes_itr.study.columns import Columns
from bayes_itr.study.covariates import Covariates
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.question import roles_of
from bayes_itr.study.study import Study


def read_baseline(study: Study, names: Any, role: str, notes: list[str]) -> tuple[Encoding, np.ndarray]:
    """Their encoding and their (covariate, patient) values, read and checked as the study's own covariates are."""
    question, own = study.question, study.covariates
    roles = roles_of(study.outcome, question.treatment, question.id)
    found = Columns(study.data).expand(names, role, roles)
    if taken := [name for name in found if name in roles]:
        raise InputError(f"Column {taken[0]!r} is the {roles[taken[0]]}, so it cannot be named under {role}.")
    categorical = {name for name, levels in zip(own.names, own.levels, strict=True) if levels}
    said: list[str] = []
    covariates = Covariates.learn(study.data, found, [], categorical, said)
    notes += [note for note in said if note not in study.notes]
    values = covariates.read(study.data)
    encoding = Encoding.learn(covariates, values)
    if not set(found) <= set(own.names):
        leaks.refuse_giveaways(
            encoding, values, study.question, study.arm, study.y, study.seen, f"Remove it from {role}."
        )
    return encoding, values


def check_baseline_codes(study: Study, name: Any) -> None:
    """Refuse a suspected missing code in a column that is used as numbers. The study checked its own covariates."""
    if name not in study.covariates.names:
        study.declarations.check_column(study.data[name])


def as_typed(study: Study, name: Any, values: np.ndarray) -> np.ndarray:
    """A column's numbers, such that 0.7 in single precision is at a cut of 0.7 and not below it."""
    if str(study.data[name].dtype).lower() != "float32":
        return values
    distinct, places = np.unique(values, return_inverse=True)
    return distinct.astype(np.float32).astype(str).astype(float)[places]
