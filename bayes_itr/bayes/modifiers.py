"""Which covariates change the benefit of treatment, and by how much on the outcome's scale."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_itr.bayes.basis.basis import Basis, expanded
from bayes_itr.bayes.likelihoods import Expectation
from bayes_itr.errors import require_number
from bayes_itr.rules.decisions import interval
from bayes_itr.rules.regression import Layout
from bayes_itr.study.disclosure import find_rare_values, smooth_quantiles
from bayes_itr.study.encoding import MISSING
from bayes_itr.study.study import Study

CORRELATED = 0.8
# A covariate this likely to matter by itself shares no evidence, and pooling could cancel its effect.
_STANDS_ALONE = 0.75
# Only this many of the strongest covariates may lead a group, which keeps the search linear in markers.
_LEADERS = 2000
# Effects of this many covariates are worked out in full; the rest are small enough for a tangent.
_EXACT = 20
_PATIENTS = 500
_BLOCK = 2000
# A curve is read at these quantiles, whose ends are about 2.6 SDs apart.
_POINTS, _MISSED = (0.1, 0.25, 0.5, 0.75, 0.9), 4.0


class Model(NamedTuple):
    layout: Layout
    basis: Basis | None
    mean: Expectation
    is_linear: bool
    coefficients: np.ndarray  # (draw, coefficient)


def table(study: Study, model: Model, matters: float, level: float) -> pd.DataFrame:
    require_number("matters", matters, above=0)
    question, names = study.question, study.covariates.names[: study.covariates.n_predictive]
    columns = study.encoding.transform(study.values, np.float32)
    effects = _Effects(study, model, columns)
    held = np.ones(len(columns)) if model.basis is None else model.basis.lines.scale
    steps = _steps(study, effects.column_means(), held)
    own = effects.tangent(steps.change)
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(names) + 1, _BLOCK)]
    curved = effects.curved(steps)
    for j in curved:
        own[:, j], steps.wording[j] = effects.along_curve(steps, j)
    strength = np.concatenate([np.abs(own[:, block]).mean(axis=2).max(axis=0) for block in blocks])
    for j in np.setdiff1d(np.argsort(-strength)[: 0 if model.is_linear else _EXACT], curved):
        own[:, j] = effects.exact(steps, j)
    alone = np.concatenate([(abs(own[:, block]) > matters).mean(axis=2).max(axis=0) for block in blocks])
    if model.basis is not None:
        model.basis.lines.hold(columns)
    leader, sharing = _group(
        steps.change.multiply(1 / held.astype(np.float32)).tocsr(), columns, strength, alone > _STANDS_ALONE
    )
    arm = np.abs(sharing @ own.mean(axis=2).T).argmax(axis=1)[leader]

    summaries = []
    for block in blocks:
        pooled = np.array([sharing[block] @ by_arm for by_arm in own])
        draws = pooled[arm[block], np.arange(pooled.shape[1])]
        summaries.append(
            [draws.mean(axis=1, dtype=float), *interval(draws, level), (abs(draws) > matters).mean(axis=1)]
        )
    effect, lower, upper, probability = np.concatenate(summaries, axis=1)
    result = pd.DataFrame(
        {
            "effect": effect,
            "lower": lower,
            "upper": upper,
            "probability": probability[leader],
            "group": [names[j] for j in leader],
            "arm": question.labels[question.others][arm],
            "per": steps.wording,
        },
        index=pd.Index(names, name="covariate", tupleize_cols=False),
    )
    return result.iloc[np.lexsort((-strength, leader, -abs(effect[leader]), -probability[leader]))]


@dataclass(frozen=True)
class _Steps:
    """The step by which each predictive covariate is moved, as (covariate, column) matrices."""

    change: sparse.csr_array
    start: sparse.csr_array  # a level's own position; numbers move about each patient's value
    wording: list[str]
    is_number: np.ndarray


class _Effects:
    """Changes in benefit, by draw, averaged over patients who span the range of risk."""

    def __init__(self, study: Study, model: Model, columns: np.ndarray) -> None:
        layout, self._basis, self._mean, self._is_linear, coefficients = model
        self._study, self._question, self._layout = study, study.question, layout
        self._main, self._contrasts = layout.split(coefficients)
        self._parts = [slice(start, start + 250) for start in range(0, len(coefficients), 250)]
        whole = expanded(columns, study.adjustment, self._basis)
        risk = layout.predictor(whole, coefficients.mean(axis=0, keepdims=True)).mean(axis=(0, 2))
        count = min(len(risk), _PATIENTS)
        patients = np.argsort(risk)[((np.arange(count) + 0.5) * len(risk) / count).astype(int)]
        self._encoded, self._columns = columns[:, patients], whole[:, patients]
        self._n_lines = 1 + study.encoding.n_predictive
        self._predictor = layout.predictor(self._averaged(self._columns), coefficients)
        rise = self._mean(self._predictor + np.float64(1e-3)) - self._mean(self._predictor - np.float64(1e-3))
        self._slope = (rise.mean(axis=1) / 2e-3).astype(np.float32)

    def _averaged(self, columns: np.ndarray) -> np.ndarray:
        """In a linear model, the average patient stands for all."""
        return columns.mean(axis=1, keepdims=True) if self._is_linear else columns

    def _weights(self, arm: int) -> np.ndarray:
        """(part, draw): what a unit of the main effect and of each contrast adds to this arm's benefit."""
        by_arm, control = self._layout.by_arm.astype(np.float32), self._question.control
        difference = np.outer(by_arm[arm], self._slope[arm]) - np.outer(by_arm[control], self._slope[control])
        return self._question.outcome.sign * difference

    def _by_column(self, arm: int, draws: slice) -> np.ndarray:
        """(predictive column, draw): the change in benefit per unit."""
        weights = self._weights(arm)[:, draws]
        effect = np.einsum("kd,dkc->dc", weights[1:], self._contrasts[draws, :, : self._n_lines])
        effect += weights[0][:, None] * self._main[draws, : self._n_lines]
        return (effect if self._basis is None else effect / self._basis.lines.scale[: self._n_lines]).T

    def column_means(self) -> np.ndarray:
        """(other arm, predictive column)."""
        others = self._question.others
        sums = [[self._by_column(arm, draws).sum(axis=1) for arm in others] for draws in self._parts]
        return np.sum(sums, axis=0) / len(self._main)

    def tangent(self, change: sparse.csr_array) -> np.ndarray:
        """(other arm, covariate, draw), which is exact for a linear model."""
        change = change[:, : self._n_lines]
        effects = np.empty((len(self._question.others), change.shape[0], len(self._main)), np.float32)
        for of_arm, arm in zip(effects, self._question.others, strict=True):
            for draws in self._parts:
                of_arm[:, draws] = change @ self._by_column(arm, draws)
        return effects

    def exact(self, steps: _Steps, j: int) -> np.ndarray:
        """(other arm, draw)."""
        used = np.union1d(steps.change[[j]].indices, steps.start[[j]].indices)
        change, start = (matrix[[j]][:, used].toarray().T for matrix in (steps.change, steps.start))
        before = self._encoded[used] - change / 2 if steps.is_number[j] else start
        return self._benefits(used, before + change) - self._benefits(used, before)

    def curved(self, steps: _Steps) -> np.ndarray:
        """The covariates that are in further terms."""
        if self._basis is None:
            return np.zeros(0, int)
        return np.flatnonzero(abs(steps.change) @ np.isin(np.arange(len(self._encoded)), self._basis.terms["columns"]))

    def along_curve(self, steps: _Steps, j: int) -> tuple[np.ndarray, str]:
        """The effect of the usual step or, where that misses most of a curve, between its lowest and highest point."""
        if not steps.is_number[j]:
            return self.exact(steps, j), steps.wording[j]
        encoding = self._study.encoding
        term = np.searchsorted(encoding.source, j)
        column, values = 1 + encoding.column[[term]], smooth_quantiles(self._study.values[j], _POINTS)
        places = (values - encoding.centre[term]) * encoding.loading[term]
        curve = np.array([self._benefits(column, place) for place in places])

        def between(first: int, last: int) -> tuple[np.ndarray, str]:
            return curve[last] - curve[first], f"{values[last]:.4g} vs {values[first]:.4g}"

        # Half an SD down would take most patients out of a skewed covariate's range.
        is_skewed = self._basis is not None and self._basis.lines.bend[column]
        usual = between(1, 3) if is_skewed else (self.exact(steps, j), steps.wording[j])
        means = curve.mean(axis=2)
        means = means[:, np.ptp(means, axis=0).argmax()]
        if np.ptp(means) <= _MISSED * np.abs(usual[0].mean(axis=1)).max():
            return usual
        return between(*sorted((int(means.argmin()), int(means.argmax()))))

    def _benefits(self, used: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(other arm, draw): the average, with those columns of the encoding set to these values."""
        rows, moved = used, np.broadcast_to(values, (len(used), self._encoded.shape[1]))
        if self._basis is not None:
            # In place and then put back, since a copy of every column would take longer than all the rest.
            as_given, self._encoded[used] = self._encoded[used], values
            terms, lines = self._basis.of(self._encoded), self._encoded[used]
            self._encoded[used] = as_given
            self._basis.lines.take(used).hold(lines)
            rows = np.append(used, np.arange(len(self._columns) - len(terms), len(self._columns)))
            moved = np.vstack([lines, terms])
        change = self._averaged(moved - self._columns[rows]).astype(np.float32)
        places = np.full(self._layout.n_main, -1)
        places[self._layout.predictive] = np.arange(self._layout.n_predictive)
        contrasts = self._contrasts[..., places[rows]] * (places[rows] >= 0)
        slopes = (self._main[:, rows] + np.einsum("ak,dkc->adc", self._layout.coding, contrasts)).astype(np.float32)
        means = self._mean(self._predictor + change.T @ slopes.transpose(0, 2, 1)).mean(axis=1)
        return self._question.outcome.sign * (means[self._question.others] - means[self._question.control])


def _steps(study: Study, column_effects: np.ndarray, held: np.ndarray) -> _Steps:
    """One SD for a number; from one value to the other if it has two; else between the levels that differ most.

    Where being missing says more about benefit than the value does, that is the step. `held` is, by column,
    the share of its SD that holding outliers left.
    """
    encoding, count = study.encoding, study.covariates.n_predictive
    change, start = np.zeros((2, len(encoding.source)))
    is_number, wording = np.zeros(count, dtype=bool), ["(does not vary)"] * count
    bounds = np.searchsorted(encoding.source, np.arange(count + 1))
    for j in range(count):
        terms = np.arange(bounds[j], bounds[j + 1])
        if not len(terms):
            continue
        values, levels = study.values[j], study.covariates.levels[j]
        values = values[~np.isnan(values)]
        low, high = encoding.lowest[j], encoding.highest[j]
        effects = column_effects[:, 1 + encoding.column[terms]]
        if encoding.level[terms[-1]] == MISSING:
            gaps = encoding.centre[terms[-1]]
            if np.abs(effects[:, -1]).max() * 2 * np.sqrt(gaps) > np.abs(effects[:, :-1]).max(initial=-1):
                change[terms[-1]], start[terms[-1]], wording[j] = 1, -gaps, "missing vs recorded"
                continue
            terms, effects = terms[:-1], effects[:, :-1]
        if len(terms) > 1 and levels:
            by_level, shares = effects * encoding.loading[terms], encoding.centre[terms]
            # Weighted by how common a level is, or one of three patients would stand for the covariate.
            by_level = (by_level - (by_level @ shares)[:, None]) * np.sqrt(shares)
            widest = by_level[np.ptp(by_level, axis=1).argmax()]
            ranked = terms[np.argsort(widest)]
            is_common = ~encoding.is_rare[ranked] & ~np.isin(encoding.level[ranked], find_rare_values(values))
            if is_common.sum() >= 2:
                ranked = ranked[is_common]
            first, second = np.sort(ranked[[0, -1]])
            change[[first, second]] = -1, 1
            start[terms] = (terms == first) - encoding.centre[terms]
            wording[j] = f"{levels[encoding.level[second]]} vs {levels[encoding.level[first]]}"
        elif ((values == low) | (values == high)).all():
            change[terms], start[terms] = (1, 0) if levels else (high - low, low)
            start[terms] -= encoding.centre[terms]
            wording[j] = f"{levels[int(high)]} vs {levels[int(low)]}" if levels else f"{high:g} vs {low:g}"
        else:
            change[terms], is_number[j] = values.std() * held[1 + encoding.column[terms]], True
            wording[j] = f"+1 SD ({change[terms[0]]:.3g})"

    def by_column(by_term: np.ndarray) -> sparse.csr_array:
        terms = np.flatnonzero(by_term)
        places = encoding.source[terms], 1 + encoding.column[terms]
        weights = (by_term * encoding.loading)[terms].astype(np.float32)
        return sparse.csr_array((weights, places), shape=(count, 1 + encoding.n_columns))

    return _Steps(by_column(change), by_column(start), wording, is_number)


def _group(
    change: sparse.csr_array, columns: np.ndarray, strength: np.ndarray, stands_alone: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array]:
    """Each covariate's leader, and the matrix from covariates' own effects to those of their groups."""
    count, scores = change.shape[0], change @ columns
    lengths = np.sqrt(np.einsum("ij,ij->i", scores, scores)) + 1e-20
    scores /= lengths[:, None]
    in_sds = (change.multiply(change).sum(axis=1) + 1e-20) / lengths
    # Copies share their columns, and so one effect, which must be counted once.
    first_column = np.append(change.indices, 0)[change.indptr[:-1]]
    leader, needed = np.full(count, -1), np.where(stands_alone, 0.9999, CORRELATED)
    candidates = np.argsort(-strength, kind="stable")[:_LEADERS]
    parts = [(np.ones(count), np.arange(count), np.arange(count))]
    for start in range(0, len(candidates), 250):
        block = candidates[start : start + 250]
        for j, correlation in zip(block, scores[block] @ scores.T, strict=True):
            if leader[j] >= 0:
                continue
            leader[j] = j
            joined = np.flatnonzero((np.abs(correlation) >= needed) & (leader < 0))
            if len(joined):
                leader[joined] = j
                distinct = np.unique(first_column[np.append(j, joined)], return_index=True)[1]
                joined = joined[distinct[distinct > 0] - 1]
                # Members follow the leader as far as their correlation says, and each is shown its share.
                follows = correlation[joined] * in_sds[j] / in_sds[joined]
                parts.append((follows, np.full(len(joined), j), joined))
    leader = np.where(leader < 0, np.arange(count), leader)
    weights, rows, members = (np.concatenate(part) for part in zip(*parts, strict=True))
    pooling = sparse.csr_array((weights, (rows, members)), shape=(count, count))
    share = np.where(
        leader == np.arange(count), 1, np.einsum("ij,ij->i", scores, scores[leader]) * in_sds / in_sds[leader]
    )
    return leader, (sparse.diags_array(share) @ pooling[leader]).astype(np.float32)
