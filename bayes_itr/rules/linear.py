"""Rules that are a straight line in the covariates for each arm, and their formulas in own units.

`contrasts` is (other arm, predictive column), against control.
"""

import numpy as np
import pandas as pd

from bayes_itr.rules.regression import own_units
from bayes_itr.study.cells import Label
from bayes_itr.study.encoding import MISSING, Encoding
from bayes_itr.study.question import Question


def benefit_formulas(question: Question, encoding: Encoding, contrasts: np.ndarray) -> str:
    """With enough digits to be the rule that is applied."""
    found = formulas(question, encoding, question.outcome.sign * contrasts)
    lines = [f"Benefit of {arm} over {question.arms[question.control]}: {formula}" for arm, formula in found]
    return "\n".join([*lines, *fillings(encoding, contrasts)])


def by_arm(contrasts: np.ndarray, columns: np.ndarray, control: int) -> np.ndarray:
    """(arm, patient), with 0 for control."""
    return np.insert(contrasts @ columns[: contrasts.shape[1]], control, 0, axis=0)


def coefficient_table(question: Question, encoding: Encoding, contrasts: np.ndarray) -> pd.DataFrame:
    terms, matrix = own_units(question, encoding, np.eye(len(question.arms))[:, question.others])
    estimate = matrix[:, -contrasts.size :] @ contrasts.ravel()
    table = pd.DataFrame({"estimate": estimate, "se": np.nan, "lower": np.nan, "upper": np.nan}, index=terms)
    return table.iloc[terms.to_list().index(f"{question.treatment}[{question.arms[question.others[0]]}]") :]


def formulas(question: Question, encoding: Encoding, contrasts: np.ndarray) -> list[tuple[Label, str]]:
    """Each other arm's label and formula."""
    estimates, found = coefficient_table(question, encoding, contrasts)["estimate"] + 0.0, []
    digits = _digits(encoding)
    for arm, rows in zip(question.others, np.split(np.arange(len(estimates)), len(contrasts)), strict=True):
        (label, constant), *slopes = estimates.iloc[rows].items()
        terms = [
            f" {'-' if slope < 0 else '+'} {abs(slope):.{digits}g} {term.removeprefix(f'{label}:')}"
            for term, slope in slopes
            if slope
        ]
        found.append((question.arms[arm], f"{constant:.{digits}g}{''.join(terms)}"))
    return found


def fillings(encoding: Encoding, contrasts: np.ndarray) -> list[str]:
    """What a formula's terms count as where the study's patients lacked them, without which it cannot be applied."""
    is_used = np.isin(encoding.column, np.flatnonzero(contrasts[:, 1:].any(axis=0)))
    sources = np.intersect1d(encoding.source[is_used], encoding.source[encoding.level == MISSING])
    terms = np.flatnonzero(np.isin(encoding.source, sources) & (encoding.level != MISSING))
    digits = _digits(encoding)
    filled = ", ".join(f"{encoding.term_names[term]} = {encoding.centre[term]:.{digits}g}" for term in terms)
    return [f"Where missing: {filled}"] * bool(filled)


def _digits(encoding: Encoding) -> int:
    """More than eight if a covariate, such as a time stamp, lies far from 0 for its spread."""
    return min(17, 7 + int(np.log10(np.abs(encoding.centre * encoding.loading).max(initial=10))))
