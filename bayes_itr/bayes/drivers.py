"""Which of one patient's covariates drive the choice between two arms. It needs none of the study's patients."""

from collections.abc import Iterator

import numpy as np

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.rules.decisions import choose
from bayes_itr.study.encoding import MISSING, NUMBER, Encoding

# Of a wide study's covariates, this many by their interactions and as many by their main effects are worked out.
_SCREENED = 40
_LEVELS = 10


def typical(encoding: Encoding) -> np.ndarray:
    """By covariate: the study's mean, or its commonest value if it has levels or only two values."""
    return np.array([values[0] for values in _plausible(encoding)])


def _plausible(encoding: Encoding) -> Iterator[list[float]]:
    """By covariate, the typical value and then others: its levels, or about the 10th and 90th percentile."""
    bounds = np.searchsorted(encoding.source, np.arange(len(encoding.lowest) + 1))
    for j, (low, high) in enumerate(zip(encoding.lowest, encoding.highest, strict=True)):
        terms = [term for term in range(bounds[j], bounds[j + 1]) if encoding.level[term] != MISSING]
        if not terms and encoding.has_range[j]:
            # Too few patients have its values for the model to use them, and its bounds are coarse.
            yield [np.nan]
            continue
        if len(terms) != 1:
            yield [*encoding.level[terms][np.argsort(-encoding.centre[terms], kind="stable")][:_LEVELS]] or [low]
            continue
        centre, scale = encoding.centre[terms[0]], 1 / abs(encoding.loading[terms[0]])
        if encoding.level[terms[0]] != NUMBER:
            yield [high, low] if centre > 0.5 else [low, high]
        elif np.isclose(2 * scale, high - low):
            yield [high, low] if centre > (low + high) / 2 else [low, high]
        else:
            yield [centre, max(low, centre - 1.28 * scale), min(high, centre + 1.28 * scale)]


def hinges(fit: BayesianFit, own: np.ndarray, arm: int) -> np.ndarray:
    """The covariates that the patient lacks, and of which some plausible value would give another arm than this."""
    values = list(_plausible(fit.encoding))
    first, last = (np.where(np.isnan(own), [one[place] for one in values], own) for place in (0, -1))
    tried = [(j, value) for j in _candidates(fit, last, first) for value in values[j]]
    if not tried:
        return np.zeros(0, int)
    places, changed = np.array([j for j, _ in tried]), np.repeat(own[:, None], len(tried), axis=1)
    changed[places, np.arange(len(tried))] = [value for _, value in tried]
    net = fit.question.outcome.sign * fit.mean_outcomes(changed) - fit.question.costs()[:, None]
    return np.unique(places[choose(net, fit.question.control) != arm])


def leads(fit: BayesianFit, values: np.ndarray, arm: int, other: int) -> np.ndarray:
    """(patient, draw): how much better `arm` is than `other`, before thresholds, from (covariate, patient)."""
    return np.vstack([fit.question.outcome.sign * (chunk[arm] - chunk[other]) for chunk in fit._chunks(values)])


def drivers(
    fit: BayesianFit, own: np.ndarray, usual: np.ndarray, arm: int, other: int
) -> tuple[np.ndarray, np.ndarray]:
    """Covariates, and (covariate, draw) of what each adds to the lead by not being typical. Strongest first."""
    found = _candidates(fit, own, usual)
    changed = np.repeat(own[:, None], 1 + len(found), axis=1)
    changed[found, 1 + np.arange(len(found))] = usual[found]
    draws = leads(fit, changed, arm, other)
    effects = draws[0] - draws[1:]
    order = np.argsort(-np.abs(effects.mean(axis=1)), kind="stable")
    return found[order], effects[order]


def _candidates(fit: BayesianFit, own: np.ndarray, usual: np.ndarray) -> np.ndarray:
    encoding = fit.encoding
    differs = np.flatnonzero((own != usual) & ~np.isnan(usual))
    if len(differs) <= 2 * _SCREENED:
        return differs
    steps = np.abs(np.diff(encoding.transform(np.column_stack([own, usual])))[:, 0])
    main, contrasts = fit.layout.split(fit.draws.coefficients.mean(axis=(0, 1)))
    by_interaction = np.zeros(len(steps))
    by_interaction[: 1 + encoding.n_predictive] = np.abs(contrasts[:, : 1 + encoding.n_predictive]).max(axis=0)
    in_curves = np.isin(1 + encoding.column, [] if fit.basis is None else fit.basis.terms["columns"])
    kept = [encoding.source[in_curves]]
    for slopes in (by_interaction, np.abs(main[: len(steps)])):
        sizes = np.bincount(encoding.source, (slopes * steps)[1 + encoding.column], len(own))
        kept.append(np.argsort(-sizes)[:_SCREENED])
    return np.intersect1d(np.concatenate(kept), differs)
