"""A quick Cox model on the few columns, among any number, that clearly predict an event."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayes_itr.scores.risk_sets import Ends, RiskSets

# A column enters at this level, shared out over all columns, and only with this many events a term.
_LEVEL = 0.05
_EVENTS_A_TERM = 10
_MOST_TERMS = 20
_BLOCK = 1000
# A covariate counts as at most this many SDs from its mean, or a skewed one would give a few patients all the risk.
_FARTHEST = 3


@dataclass(frozen=True)
class RiskScore:
    """`columns` is (column, patient), standardised."""

    terms: np.ndarray  # which columns
    slopes: np.ndarray

    @classmethod
    def learn(cls, columns: np.ndarray, ends: Ends, forced: int = 0) -> Self:
        """The first `forced` columns are in the model from the start."""
        score = cls(np.arange(forced), np.zeros(forced))._fitted(columns, ends)
        for _ in range(min(_MOST_TERMS, len(columns) - forced, ends.counted.sum() // _EVENTS_A_TERM)):
            evidence = _score_tests(score.risk_sets(columns, ends), columns, score.terms)
            if evidence.max() < special.chdtri(1, _LEVEL / len(columns)):
                break
            score = cls(np.append(score.terms, evidence.argmax()), np.append(score.slopes, 0))._fitted(columns, ends)
        return score

    def _fitted(self, columns: np.ndarray, ends: Ends) -> Self:
        """By Newton's method. A standard normal prior keeps slopes finite when a whole level has no event."""
        score, x = self, _tamed(columns[self.terms])
        for _ in range(100 if len(x) else 0):
            sets = score.risk_sets(columns, ends)
            step = np.linalg.solve(sets.information(x, x) + np.eye(len(x)), sets.score(x) - score.slopes)
            if (size := np.abs(step @ x).max()) < 1e-8:
                break
            score = replace(score, slopes=score.slopes + step / max(1, size / 2))
        return score

    def log_risk(self, columns: np.ndarray) -> np.ndarray:
        return self.slopes @ _tamed(columns[self.terms])

    def risk_sets(self, columns: np.ndarray, ends: Ends) -> RiskSets:
        return RiskSets(ends, np.exp(self.log_risk(columns)))


def _tamed(columns: np.ndarray) -> np.ndarray:
    return columns.astype(float).clip(-_FARTHEST, _FARTHEST)


def _score_tests(sets: RiskSets, columns: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """A chi-square for adding each column to those in the model."""
    chosen = _tamed(columns[terms])
    inverse = np.linalg.pinv(sets.information(chosen, chosen))
    evidence = []
    for start in range(0, len(columns), _BLOCK):
        x = _tamed(columns[start : start + _BLOCK])
        shared = sets.information(x, chosen)
        # The added unit of information keeps a rare level, or a copy of a chosen column, from entering by chance.
        variance = sets.own_information(x) - (shared @ inverse * shared).sum(axis=1) + 1
        evidence.append((sets.score(x) - shared @ inverse @ sets.score(chosen)) ** 2 / variance)
    tests = np.concatenate(evidence)
    tests[terms] = 0
    return tests
