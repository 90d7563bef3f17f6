"""Covariates that give away the arm or the outcome, and so cannot be baseline data of a randomised trial."""

import numpy as np
import pandas as pd
from scipy import special

from bayes_itr.errors import InputError, listing
from bayes_itr.study.designs import CLEARLY, Randomized, tail_p_value
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.question import Question

# Rows count as alike on this many covariates, and repeats matter from this share of the rows.
_COMPARED, _MATTERS = 200, 0.02


def refuse_giveaways(
    encoding: Encoding,
    values: np.ndarray,
    question: Question,
    arm: np.ndarray,
    y: np.ndarray,
    seen: np.ndarray,
    way_out: str,
) -> None:
    """Refuse a covariate that copies the arm or the outcome."""
    _refuse_copies(encoding, values, arm, question, way_out)
    columns = encoding.transform(values, np.float32)[1:]
    for name, disguise in question.outcome.disguises(y, seen):
        _refuse_outcome(encoding, columns, values, disguise, name)


def _refuse_copies(encoding: Encoding, values: np.ndarray, arm: np.ndarray, question: Question, way_out: str) -> None:
    """Refuse a covariate that is a function of the arm, or that tells one arm from all the others."""
    by_arm = []
    for code in range(len(question.arms)):
        within = values[:, arm == code]
        by_arm.append([np.fmin.reduce(within, axis=1), np.fmax.reduce(within, axis=1), (~np.isnan(within)).sum(axis=1)])
    low, high, recorded = np.swapaxes(by_arm, 0, 1)
    total = recorded.sum(axis=0)
    # Among few recorded values, either can happen by chance.
    log_ways = -special.betaln(recorded + 1, total - recorded + 1) - np.log(total + 1)
    beyond_chance = log_ways > np.log(1e7 * max(1, len(values)))
    is_copy = ~(high > low).any(axis=0) & (np.fmax.reduce(high) > np.fmin.reduce(low))
    is_copy &= beyond_chance.any(axis=0) | (2 * total > len(arm))
    # Recorded for all of one arm and none of another.
    is_copy |= np.ptp(recorded / np.bincount(arm)[:, None], axis=0) == 1
    for code in range(len(low)):
        rest = np.arange(len(low)) != code
        # A dose, say, which is 0 on placebo alone.
        apart = (high[code] < np.fmin.reduce(low[rest])) | (low[code] > np.fmax.reduce(high[rest]))
        is_copy |= apart & beyond_chance[code]
    if is_copy.any():
        name = encoding.covariates.names[is_copy.argmax()]
        raise InputError(
            f"The covariate {name!r} is a copy of the treatment {question.treatment!r}: its value gives "
            f"away the arm. {way_out}"
        )


def _refuse_outcome(encoding: Encoding, columns: np.ndarray, values: np.ndarray, y: np.ndarray, name: object) -> None:
    """Refuse a covariate that is the outcome in other units or codes, though rounded or with gaps."""
    if not np.ptp(y):
        return
    # Over its range first, or the squares of tiny times would come to 0.
    standard = (y - y.mean()) / np.ptp(y)
    standard /= standard.std()
    correlation = columns @ standard.astype(columns.dtype) / np.sqrt(np.einsum("ij,ij->i", columns, columns) * len(y))
    for column in np.flatnonzero(np.abs(correlation) > 0.7):
        recorded = ~np.isnan(values[encoding.source[encoding.first_terms[column]]])
        x, outcome = (one[recorded] - one[recorded].mean() for one in (columns[column], standard))
        if (x @ outcome) ** 2 > 0.9995 * (x @ x) * (outcome @ outcome):
            raise InputError(
                f"The covariate {encoding.covariate_of(column)!r} is a copy of the outcome "
                f"{name!r}. Covariates must be known before treatment: remove it."
            )


def check_balance(
    encoding: Encoding,
    columns: np.ndarray,
    arm: np.ndarray,
    chances: np.ndarray,
    question: Question,
    design: Randomized,
) -> list[str]:
    """Refuse a trial whose covariates predict the arm or, if its probabilities were stated, return a caution."""
    p_value, leading = imbalance(encoding, columns, arm, chances)
    if p_value >= CLEARLY:
        return []
    finding = (
        f"The covariates{f' (above all {listing(leading)})' if leading else ''} clearly predict the arm "
        f"in {question.treatment!r} (p < 0.00001), beyond what the randomisation allows."
    )
    if design.probabilities is None:
        raise InputError(
            f"{finding} Remove any covariate measured after treatment began. If the chance of each arm "
            "differed between patients, state it with Randomized(probabilities=...). If arms were not "
            "randomised, use design=Observational(confounders=[...])."
        )
    return [
        f"{finding} If one was measured after treatment began, or arms were not randomised as stated, "
        "the results are biased."
    ]


def imbalance(
    encoding: Encoding, columns: np.ndarray, arm: np.ndarray, chances: np.ndarray
) -> tuple[float, list[object]]:
    """A p-value for "given these chances, the covariates do not predict the arm", and those that predict it most."""
    if not len(columns):
        return 1.0, []
    # With two arms, the second tells nothing more.
    tested = slice(1 if chances.shape[1] == 2 else None)
    surprise, chances = (np.eye(chances.shape[1])[arm] - chances)[:, tested], chances[:, tested]
    variance = chances * (1 - chances)
    scores = (columns @ surprise.astype(columns.dtype)).astype(float)
    variances = np.einsum("ij,ij,ja->ia", columns, columns, variance.astype(columns.dtype)).astype(float)
    largest = np.maximum(columns.max(axis=1), -columns.min(axis=1))
    # With even chances the sums are symmetric and need no allowance for skew.
    singly = tail_p_value(scores, variances, np.outer(largest, np.abs(1 - 2 * chances).max(axis=0))).min(axis=1)
    p_value = singly.min() * len(singly)
    # Jointly too, over the columns that are spread across enough patients for a chi-square to hold.
    spread = variances.min(axis=1) >= 1.5 * largest**2
    if 1 < spread.sum() <= min(len(arm) / 4, 500):
        kept, jointly = columns[spread].astype(float), []
        for score, of_arm in zip(scores[spread].T, variance.T, strict=True):
            sizes, axes = np.linalg.eigh(kept * of_arm @ kept.T)
            real = sizes > 1e-7 * sizes[-1]
            jointly.append(special.chdtrc(real.sum(), np.sum((score @ axes[:, real]) ** 2 / sizes[real])))
        p_value = 2 * min(p_value, *jointly)
    leading = [encoding.covariate_of(column) for column in np.argsort(singly)[:3] if singly[column] < 1e-3]
    return float(p_value) * chances.shape[1], list(dict.fromkeys(leading))


def repeated_rows(values: np.ndarray, arm: np.ndarray, chances: np.ndarray) -> int:
    """About how many rows repeat another patient, if clearly enough of them do to matter.

    Strangers may have the same covariates, but then randomisation gives them the same arm only by chance.
    """
    if not len(values):
        return 0
    # Shuffled, since a file may be sorted by arm.
    shuffle = np.random.default_rng(0).permutation(len(arm))
    keys = pd.util.hash_pandas_object(pd.DataFrame(values[:_COMPARED].T), index=False).to_numpy()[shuffle]
    order = np.argsort(keys, kind="stable")
    alike = np.diff(keys[order]) == 0
    first, second = shuffle[order][:-1][alike], shuffle[order][1:][alike]
    chance = chances[second, arm[first]]
    excess = np.sum((arm[first] == arm[second]) - chance)
    if excess < _MATTERS * len(arm) or tail_p_value(excess, chance @ (1 - chance), np.ones(())) >= CLEARLY:
        return 0
    return round(excess / (1 - chance.mean()))
