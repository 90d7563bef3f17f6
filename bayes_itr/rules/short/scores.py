"""Scores: sums of a few terms with whole coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayes_itr.rules.short.problem import Problem, round_cut, total
from bayes_itr.rules.short.terms import Terms
from bayes_itr.study.cells import Label
from bayes_itr.study.conditions import in_full
from bayes_itr.study.encoding import NUMBER

# What the smallest coefficient is tried as, and the significant digits of the others: from the roundest.
_ROUNDINGS = ((1, 1), (2, 1), (3, 1), (1, 2), (2, 2), (3, 2), (4, 2), (5, 2), (10, 2), (100, 3))
# Against the logistic regression's ridge, which is there only because the best arms may be separable.
_TOTAL_WEIGHT = 1e4


@dataclass(frozen=True)
class Score:
    """Each arm's score is its sum less its cut. A tie goes to the earlier arm. Of two arms, the first's is 0."""

    terms: Terms
    arms: np.ndarray
    points: np.ndarray  # (arm, term)
    cuts: np.ndarray  # by arm

    @property
    def length(self) -> int:
        return int(np.count_nonzero(self.points))

    @property
    def used(self) -> np.ndarray:
        return np.flatnonzero(self.points.any(axis=0))

    def choose(self, x: np.ndarray) -> np.ndarray:
        points, x = self.points[:, self.used], x[self.used]
        # A tie on paper, such as 3 × 0.1 against 0.3, must be one in floating point too.
        error = 1e-14 * (np.abs(points) @ np.abs(x) + np.abs(self.cuts)[:, None]).max(axis=0)
        return self.arms[(points @ x - self.cuts[:, None] - np.outer(range(len(points)), error)).argmax(axis=0)]

    def lines(self, arms: list[Label]) -> list[str]:
        labels = [arms[arm] for arm in self.arms]
        if len(labels) == 2:
            lines = [f"Give {labels[1]} if {self._sum(1, 0)} > {in_full(self.cuts[1])}", f"Otherwise give {labels[0]}"]
        else:
            lines = ["Give the arm of highest score, or in a tie the first of them"]
            lines += [f"{label}: {self._sum(row, -self.cuts[row])}" for row, label in enumerate(labels)]
        return lines + ["[...] is 1 if true, and else 0"] * bool((self.terms.level[self.used] != NUMBER).any())

    def _sum(self, row: int, constant: float) -> str:
        parts = []
        for term in np.flatnonzero(self.points[row]).tolist():
            size = abs(self.points[row, term])
            parts.append((self.points[row, term], f"{in_full(size)} × " * int(size != 1) + self.terms.name(term)))
        parts += [(constant, in_full(abs(constant)))] * bool(constant)
        text = "".join(f" {'-' if sign < 0 else '+'} {words}" for sign, words in parts)
        return text[3:] if text.startswith(" +") else f"-{text[3:]}" if text else "0"


def scores(problem: Problem) -> Iterator[Score]:
    """With one term, then two, and so on: logistic regressions of the best arm, weighted by what is at stake."""
    from sklearn.linear_model import LogisticRegression

    arms, x = _needed_arms(problem), problem.x
    net = problem.net[arms]
    label, weights = net.argmax(axis=0), net.max(axis=0) - net.mean(axis=0)
    if len(np.unique(label[weights > 0])) < len(arms):
        return
    weights *= _TOTAL_WEIGHT / weights.sum()
    centre, spread = x.mean(axis=1), np.where(np.ptp(x, axis=1) > 0, x.std(axis=1), 1)
    z, wanted = (x.T - centre) / spread, np.eye(len(arms))[label]
    chances, used = np.tile(weights @ wanted / _TOTAL_WEIGHT, (len(label), 1)), list[int]()
    while len(used) < len(x):
        used.append(_next_term(z, used, wanted, chances, weights))
        model = LogisticRegression(solver="newton-cholesky").fit(z[:, used], label, weights)
        chances, found = model.predict_proba(z[:, used]), np.zeros((len(arms), 1 + len(x)))
        found[-len(model.coef_) :, [-1, *used]] = np.column_stack([model.intercept_, model.coef_])
        found -= found[0]
        if len(arms) > 2:
            # Only differences count. Against its middle arm, a term that concerns one arm has one coefficient.
            found[:, :-1] -= np.quantile(found[:, :-1], 0.5, axis=0, method="lower")
        slopes, order = found[:, :-1] / spread, arms
        cuts = slopes @ centre - found[:, -1]
        if len(arms) == 2 and np.sign(slopes).sum() < 0:
            # Sums read better than differences.
            order, slopes, cuts = arms[::-1], -slopes, -cuts
        yield _rounded(Score(problem.terms, order, slopes, cuts), problem)


def _needed_arms(problem: Problem) -> np.ndarray:
    """Control first, and without those that add next to nothing."""
    arms = sorted(range(len(problem.net)), key=lambda arm: arm != problem.control)
    while len(arms) > 2:
        without = [problem.net[[other for other in arms if other != arm]].max(axis=0).sum() for arm in arms]
        if max(without) < problem.net[arms].max(axis=0).sum() - problem.slack:
            break
        del arms[int(np.argmax(without))]
    return np.array(arms)


def _next_term(z: np.ndarray, used: list[int], wanted: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> int:
    """By the score test, which spares a fit for each candidate."""
    root = np.sqrt(weights * (chances * (1 - chances)).sum(axis=1))[:, None]
    known = np.column_stack([np.ones(len(z)), z[:, used]])
    new = z - known @ np.linalg.lstsq(known * root, z * root)[0]
    evidence = (((wanted - chances).T * weights @ new) ** 2).sum(axis=0) / (((new * root) ** 2).sum(axis=0) + 1e-6)
    evidence[used] = -1
    return int(evidence.argmax())


def _rounded(score: Score, problem: Problem) -> Score:
    """Without the coefficients that it can spare, and with the roundest that cost next to nothing."""
    centre = problem.x.mean(axis=1)

    def with_points(points: np.ndarray, scale: float = 1, slack: float = 0) -> Score:
        cuts = scale * score.cuts + (points - scale * score.points) @ centre
        return _with_best_cuts(replace(score, points=points, cuts=cuts - cuts[0]), problem, slack)

    def value(one: Score) -> float:
        return total(problem.net, one.choose(problem.x))

    score = with_points(score.points)
    enough, sizes = value(score) - problem.slack, np.abs(score.points) * problem.x.std(axis=1)
    for size in np.sort(sizes[sizes > 0])[:-1]:
        if value(fewer := with_points(np.where(sizes == size, 0, score.points))) >= enough:
            score = fewer
    enough, smallest = value(score) - problem.slack, np.abs(score.points[score.points != 0]).min(initial=np.inf)
    for unit, digits in _ROUNDINGS:
        points = np.vectorize(lambda one, digits=digits: round(float(f"{one:.{digits}g}"), 0))
        whole = points(score.points * unit / smallest)
        if value(with_points(whole, unit / smallest)) >= enough:
            break
    return with_points(whole, unit / smallest, problem.slack)


def _with_best_cuts(score: Score, problem: Problem, slack: float) -> Score:
    sums, net, cuts = score.points @ problem.x, problem.net[score.arms], score.cuts.copy()
    patients = np.arange(sums.shape[1])
    for row in range(1, len(cuts)):
        others = sums - cuts[:, None]
        others[row] = -np.inf
        cut = round_cut(sums[row] - others.max(axis=0), net[row] - net[others.argmax(axis=0), patients], slack)
        cuts[row] = float(f"{cuts[row]:.2g}") if cut is None else cut
    return replace(score, cuts=cuts)
