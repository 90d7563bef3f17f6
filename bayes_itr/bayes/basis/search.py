"""Narrowing the flexible basis down to the terms that its posterior could use.

Every term has a horseshoe prior whose scale is its share of all the candidates of its kind, so nearly all are shrunk
to nothing. Those are left out, and the rest keep the scale that they had among all. docs/methods.md has the details.
"""

from typing import NamedTuple

import numpy as np

from bayes_itr.bayes.basis import scans, terms
from bayes_itr.bayes.basis.basis import Basis, expanded
from bayes_itr.bayes.basis.candidates import Candidates
from bayes_itr.bayes.basis.density import dense_scales
from bayes_itr.bayes.basis.lines import Lines
from bayes_itr.bayes.basis.pilot import Pilot, as_chances
from bayes_itr.bayes.basis.shortlist import shortlist
from bayes_itr.bayes.basis.terms import Axis
from bayes_itr.bayes.basis.working import working_model
from bayes_itr.bayes.likelihoods import Likelihood
from bayes_itr.parallel import one_thread_each
from bayes_itr.study.study import Study

_MOST_PATIENTS, _MOST_CHOSEN, _ROUNDS = 16_000, 40, 4
# Columns whose terms are listed from the start; if there are more, those added in a round; and those that may pair.
_FEW, _A_ROUND, _PAIRED = 24, 12, 24
# Pairs added in a round; the χ² that they need; and how far from the scan's cuts corners are listed, as a quantile.
_PAIRS_A_ROUND, _PROMISING, _REACH = 3, 14.0, 0.18
# A cut with this chance of its place gets neighbours, spaced by these shares of the patients.
_PINNED, _FINER = 0.6, (1 / 200, 1 / 1000)


class Found(NamedTuple):
    basis: Basis
    leads: np.ndarray  # as from `shortlist`
    dense: list[float | None]  # by part: the SD of its slopes, if there are many small ones
    predictor: np.ndarray  # the pilot's, (arm, patient); on the outcome's scale if that is continuous


@one_thread_each()
def find_basis(
    study: Study, columns: np.ndarray, likelihood: Likelihood, y: np.ndarray, seen: np.ndarray, with_rivals: bool
) -> Found:
    """`columns` are the encoding's. Without rivals, only the likeliest term for each of the pilot's places is kept."""
    search = _Search(study, columns, likelihood, y, seen)
    search.list_columns(is_first=True)
    search.refit()
    for _ in range(_ROUNDS - 1):
        is_wider = search.list_columns() | search.list_pairs()
        if not (is_wider or search.has_moved):
            break
        search.refit()
    for spacing in _FINER:
        if search.list_finer(spacing):
            search.refit()
    candidates, pilot = search.candidates, search.pilot
    return Found(
        *shortlist(candidates, pilot, with_rivals), dense_scales(candidates, pilot), search.predictor(study, columns)
    )


class _Search:
    def __init__(
        self, study: Study, columns: np.ndarray, likelihood: Likelihood, y: np.ndarray, seen: np.ndarray
    ) -> None:
        patients = _sample(study.arm)
        self._sizes, self._powers = np.bincount(study.arm[patients]), study.weights[patients]
        self.candidates = Candidates(study, Lines.learn(columns), columns.take(patients, axis=1), self._sizes)
        self._working = working_model(likelihood, y[patients], seen[patients], study.arm[patients])
        self._problem, self._has_noise = self._working(None), likelihood.is_linear
        held = self._problem[0]
        self._centre, self._unit = (held.mean(), held.std() or 1.0) if self._has_noise else (0.0, 1.0)
        self._n_forced = 1 + (study.adjustment.sizes["propensity"] if study.adjustment else 0)
        self.candidates.add_lines(np.append(0, len(columns) + np.arange(self._n_forced - 1)))
        self._axes: dict[int, Axis] = {}
        self._pairs: set[object] = set()
        self._strength = np.zeros(len(self.candidates.x))
        self.refit()

    def refit(self) -> None:
        outcome, weights = (self._problem[0] - self._centre) / self._unit, self._problem[1] * self._powers
        self.pilot = Pilot(self.candidates.pool, self._sizes, outcome, weights, self._n_forced, self._has_noise)
        self.pilot.search(int(np.clip(self._sizes.min() // 8, 1, _MOST_CHOSEN)))
        fitted, noise = self.pilot.fitted(), self.pilot.noise.repeat(self._sizes)
        self._precision = (weights / noise).astype(np.float32)
        self._pull = (self._precision * (outcome - fitted)).astype(np.float32)
        self._problem = outcome, weights = self._working(self._centre + self._unit * fitted)
        # Whether a further round would see another problem: by over 1 in χ², summed over patients.
        change = weights * self._powers * ((outcome - self._centre) / self._unit - fitted) / noise - self._pull
        self.has_moved = bool(np.sum(change**2 / (self._precision + 1e-3)) > 1)

    def list_columns(self, is_first: bool = False) -> bool:
        """Add the lines, curves and steps of the most promising columns, and say whether there were any."""
        candidates, x = self.candidates, self.candidates.x
        new = np.setdiff1d(np.arange(len(x)), candidates.line)
        if len(x) > _FEW + 1 and len(new):
            strength = scans.by_column(x, self.pilot.arms, self._pull, self._precision)
            self._strength = np.maximum(self._strength, strength)
            new = new[np.argsort(-strength[new], kind="stable")[: _FEW if is_first else _A_ROUND]]
            new = new[is_first | (strength[new] > 2 * np.log(len(x)))]
        if not len(new):
            return False
        candidates.add_lines(new)
        lines, columns, own = candidates.lines, candidates.columns, new[new < len(candidates.columns)]
        self._axes |= {j: Axis(j, values) for j, values in zip(own.tolist(), lines.axes(columns, own), strict=True)}
        candidates.add_terms([terms.of_covariate(self._axes[j], lines, columns[j]) for j in own])
        return True

    def list_pairs(self) -> bool:
        if len(self._axes) < 2:
            return False
        places: dict[int, list[int]] = {}
        for place, (first, second) in enumerate(self.candidates.terms["columns"][self.pilot.chosen]):
            if first in self._axes and not second:
                places.setdefault(first, []).append(place)
        paired = sorted(sorted(self._axes, key=lambda j: (j not in places, -self._strength[j]))[:_PAIRED])
        axes = [self._axes[j] for j in paired]
        own = {k: self.pilot.fitted(places[j]) for k, j in enumerate(paired) if j in places}
        added, parts = 0, []
        for lead in scans.by_pair(axes, self.pilot.arms, self._pull, self._precision, own):
            if added == _PAIRS_A_ROUND or lead.gain < _PROMISING + 2 * np.log(self.candidates.counts[0, 0]):
                break
            two = [axes[k] for k in lead.pair]
            pair = two[0].column, two[1].column
            if pair not in self._pairs:
                parts.append(terms.of_pair(*two))
            if (corner := (pair, lead.sides, lead.near)) not in self._pairs:
                parts.append(terms.corners(two, lead.sides, lead.near, _REACH))
                added += 1
            self._pairs |= {pair, corner}
        return self._add(parts)

    def list_finer(self, spacing: float) -> bool:
        """Add the cuts around any that the data pin down more closely than the listed ones lie."""
        chosen = np.array(self.pilot.chosen[self._n_forced :], int)
        chances = as_chances(self.pilot.odds(self.pilot.places))
        pinned = self.candidates.terms[chosen[chances[2, np.arange(len(chosen)), chosen] > _PINNED]]
        cuts = pinned[terms.is_level(pinned) & (pinned["share"] > 0) & (pinned["turn"] == 0)]
        return self._add([terms.finer(term, self._axes, spacing) for term in cuts])

    def predictor(self, study: Study, columns: np.ndarray) -> np.ndarray:
        """For all of the study's patients."""
        chosen = np.array(self.pilot.chosen)
        line = self.candidates.line[chosen]
        x = expanded(
            columns, study.adjustment, self.candidates.basis(chosen[line < 0], np.ones(np.sum(line < 0), bool))
        )
        rows = np.where(line < 0, len(self.candidates.x) - 1 + np.cumsum(line < 0), line)
        return self._centre + self._unit * (self.pilot.slopes @ x[rows])

    def _add(self, parts: list[np.ndarray]) -> bool:
        if parts:
            self.candidates.add_terms(parts)
        return bool(parts)


def _sample(arm: np.ndarray) -> np.ndarray:
    """The patients to search among, sorted by arm: all, or an equal number of each large arm."""
    if len(arm) <= _MOST_PATIENTS:
        return np.argsort(arm, kind="stable")
    shuffled, most = np.random.default_rng(0).permutation(len(arm)), _MOST_PATIENTS // (arm.max() + 1)
    return np.concatenate([np.sort(shuffled[arm[shuffled] == code][:most]) for code in range(arm.max() + 1)])
