"""Trees of up to four levels, chosen by their value.

Two levels are searched at once: in a corner or a U, the first cut alone may change nobody's arm.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from bayes_itr.rules.decisions import choose
from bayes_itr.rules.short.problem import Problem, round_cut
from bayes_itr.rules.short.terms import Terms
from bayes_itr.study.cells import Label
from bayes_itr.study.conditions import Condition, all_hold, in_words, narrowed

# Where cuts are first tried. Those that stay are then moved freely.
_QUANTILES = np.array([0, 0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])
# Enough for a range on each of two covariates.
_DEEPEST = 4


class Split(NamedTuple):
    term: int
    cut: float
    low: Node
    high: Node


type Node = Split | int  # a leaf is its arm
type Best = dict[int, tuple[float, Node]]  # by the number of cuts, with its value


@dataclass(frozen=True)
class Tree:
    cases: list[tuple[list[Condition], int]]  # no patient meets two
    otherwise: int
    length: int = 0

    @classmethod
    def of(cls, root: Node, terms: Terms, control: int) -> Self:
        def leaves(node: Node, conditions: list[Condition]) -> Iterator[tuple[list[Condition], int]]:
            if not isinstance(node, Split):
                yield conditions, node
                return
            for is_above, part, wording in zip((False, True), node[2:], terms.sides(*node[:2]), strict=True):
                yield from leaves(part, narrowed(conditions, Condition(node.term, node.cut, is_above, wording)))

        found = list(leaves(root, []))
        # The arm that would take the most words goes without saying.
        words = np.bincount([arm for _, arm in found], [1 + len(one) for one, _ in found], control + 1)
        otherwise = int(choose(words, control))
        return cls([leaf for leaf in found if leaf[1] != otherwise], otherwise, len(found) - 1)

    @property
    def used(self) -> np.ndarray:
        return np.unique([one.column for conditions, _ in self.cases for one in conditions]).astype(int)

    def choose(self, x: np.ndarray) -> np.ndarray:
        chosen = np.full(x.shape[1], self.otherwise)
        for conditions, arm in self.cases:
            chosen[all_hold(conditions, x)] = arm
        return chosen

    def lines(self, arms: list[Label]) -> list[str]:
        cases = [f"Give {arms[arm]} if {in_words(conditions)}" for conditions, arm in self.cases]
        return [
            *cases,
            f"Otherwise give {arms[self.otherwise]}" if cases else f"Give {arms[self.otherwise]} to everyone",
        ]


def trees(problem: Problem) -> Iterator[Tree]:
    """The best found with one cut, then with two, and so on."""
    cuts = [
        (term, float(cut))
        for term, row in enumerate(problem.x)
        for cut in np.unique(np.quantile(row, _QUANTILES, method="lower"))
        if cut < row.max()
    ]
    if not cuts:
        return
    is_above = np.array([problem.x[term] > cut for term, cut in cuts])
    best, as_root = _two_levels(cuts, is_above, problem.net)
    for size in count(1):
        if size == 3:
            best = _three_levels(cuts, is_above, problem.net, best, as_root)
        if size not in best:
            return
        value, root = best[size]
        for slack in (0, problem.slack):
            root = _polished(root, problem.x, problem.net, problem.control, slack)
        yield Tree.of(root, problem.terms, problem.control)
        if size > 1:
            for added, gain, grown in _grown(best[size][1], np.arange(is_above.shape[1]), cuts, is_above, problem):
                _offer(best, size + added, value + gain, grown)


def _two_levels(cuts: list[tuple[int, float]], is_above: np.ndarray, net: np.ndarray) -> tuple[Best, np.ndarray]:
    """The best of all trees of two levels, and the value that each cut reaches as the root."""
    above = is_above.astype(float)
    whole, upper = net.sum(axis=1), net @ above.T
    # (arm, first cut, second cut). Control's are 0.
    both = np.array([(above * row) @ above.T if row.any() else np.zeros((len(cuts),) * 2) for row in net])
    sides = []
    for sums, beyond in ((whole[:, None] - upper, upper[:, None] - both), (upper, both)):
        parted = beyond.max(axis=0) + (sums[..., None] - beyond).max(axis=0)
        sides.append((sums, beyond, parted.argmax(axis=1), (sums.max(axis=0), parted.max(axis=1))))

    def part(side: int, first: int, is_split: int) -> Node:
        sums, beyond, seconds, _ = sides[side]
        if not is_split:
            return int(sums[:, first].argmax())
        (term, cut), high = cuts[seconds[first]], beyond[:, first, seconds[first]]
        return Split(term, cut, int((sums[:, first] - high).argmax()), int(high.argmax()))

    best: Best = {0: (whole.max(), int(whole.argmax()))}
    for low, high in ((0, 0), (0, 1), (1, 0), (1, 1)):
        values = sides[0][3][low] + sides[1][3][high]
        first = int(values.argmax())
        term, cut = cuts[first]
        _offer(best, 1 + low + high, values[first], Split(term, cut, part(0, first, low), part(1, first, high)))
    return best, values


def _three_levels(
    cuts: list[tuple[int, float]], is_above: np.ndarray, net: np.ndarray, shallow: Best, as_root: np.ndarray
) -> Best:
    """Trying every root would be slow, so those of the best shallow trees are, and each term's most promising one."""
    roots = list({cuts[first][0]: first for first in np.argsort(as_root).tolist()}.values())
    for _, root in shallow.values():
        if isinstance(root, Split):
            roots += [cuts.index(one[:2]) for one in (root, root.low, root.high) if isinstance(one, Split)]
    best = dict(shallow)
    for first in dict.fromkeys(roots):
        term, cut = cuts[first]
        lows, highs = (_two_levels(cuts, is_above[:, rows], net[:, rows])[0] for rows in _halves(is_above[first]))
        for low, (low_value, low_part) in lows.items():
            for high, (high_value, high_part) in highs.items():
                _offer(best, 1 + low + high, low_value + high_value, Split(term, cut, low_part, high_part))
    return best


def _grown(
    node: Node, rows: np.ndarray, cuts: list[tuple[int, float]], is_above: np.ndarray, problem: Problem, depth: int = 0
) -> Iterator[tuple[int, float, Node]]:
    """The tree with one leaf split by one or two more levels, after the cuts and the value that this adds."""
    if isinstance(node, Split):
        for side, own in zip(("low", "high"), _halves(problem.x[node.term, rows] > node.cut), strict=True):
            for added, gain, part in _grown(getattr(node, side), rows[own], cuts, is_above, problem, depth + 1):
                yield added, gain, node._replace(low=part) if side == "low" else node._replace(high=part)
    elif depth < _DEEPEST:
        for added, (value, part) in _two_levels(cuts, is_above[:, rows], problem.net[:, rows])[0].items():
            if added == 1 or (added and depth + 2 <= _DEEPEST):
                yield added, value - problem.net[node, rows].sum(), part


def _offer(best: Best, size: int, value: float, root: Node) -> None:
    if size not in best or value > best[size][0]:
        best[size] = value, root


def _polished(node: Node, x: np.ndarray, net: np.ndarray, control: int, slack: float) -> Node:
    """With each cut moved to a round number near its best place, and without cuts that part nothing."""
    if not isinstance(node, Split):
        return int(choose(net.sum(axis=1), control))
    patients = np.arange(x.shape[1])
    advantage = net[_arms(node.high, x), patients] - net[_arms(node.low, x), patients]
    if (cut := round_cut(x[node.term], advantage, slack)) is None:
        return _polished(node.high if advantage.sum() > 0 else node.low, x, net, control, slack)
    parts = zip(node[2:], _halves(x[node.term] > cut), strict=True)
    low, high = (_polished(part, x[:, rows], net[:, rows], control, slack) for part, rows in parts)
    return low if low == high else Split(node.term, cut, low, high)


def _halves(is_above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return ~is_above, is_above


def _arms(node: Node, x: np.ndarray) -> np.ndarray | int:
    if not isinstance(node, Split):
        return node
    return np.where(x[node.term] > node.cut, _arms(node.high, x), _arms(node.low, x))
