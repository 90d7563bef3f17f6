"""What the methods share that go straight from scores to a choice of arm, and the forms that their rules take."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from bayes_itr.parallel import one_thread_each
from bayes_itr.rules import linear
from bayes_itr.rules.decisions import choose
from bayes_itr.rules.fit import Fit
from bayes_itr.scores.contrasts import Scores
from bayes_itr.study.conditions import Branch, Condition, all_hold, in_words
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.estimators import predictions
from bayes_itr.study.question import Question
from bayes_itr.study.study import Study


class Rule(Protocol):
    def margins(self, columns: np.ndarray) -> np.ndarray:
        """(arm, patient), net of thresholds. The highest is chosen, and control in a tie."""

    def describe(self, question: Question, encoding: Encoding) -> str: ...


@dataclass(frozen=True)
class Problem:
    """To choose an arm for each patient so that their `net` scores add up to the most."""

    study: Study
    columns: np.ndarray  # the intercept and the predictive ones
    net: np.ndarray  # (patient, arm): more is better, and control's are 0
    seed: int

    @property
    def control(self) -> int:
        return self.study.question.control

    @property
    def order(self) -> np.ndarray:
        """The arms as they first appear. A learner that takes them so cannot depend on their labels."""
        return np.argsort(np.unique(self.study.arm, return_index=True)[1])

    def one_arm(self) -> Leaves:
        return Leaves([([], self.net.mean(axis=0))])


type Learner = Callable[[Problem], Rule]


class ChoiceFit(Fit):
    """`str()` of it is its rule. At another threshold, `recommend` learns the rule again from the same scores."""

    is_on_outcomes_scale = False

    def __init__(self, study: Study, scores: Scores, learn: Learner, seed: int) -> None:
        super().__init__(study.question, study.encoding, study)
        self.notes += scores.notes
        self._utility, self._learn, self._seed = study.outcome.sign * scores.by_arm, learn, seed
        self._decide_at(study.question.costs())

    def rule_in_words(self) -> str:
        return self.rule.describe(self.question, self.encoding)

    @one_thread_each()
    def _decide_at(self, costs: np.ndarray) -> None:
        study = self.study_for("learning the rule")
        columns = study.encoding.transform(study.values)[: 1 + study.encoding.n_predictive]
        net = self._utility - self._utility[:, [study.question.control]] - costs
        problem = Problem(study, columns, net, self._seed)
        is_plain = len(columns) == 1 or not np.ptp(choose(net.T, problem.control))
        self.rule, self._costs = problem.one_arm() if is_plain else self._learn(problem), costs

    def _learned_for(self, costs: np.ndarray) -> Self:
        if np.array_equal(costs, self._costs):
            return self
        other = copy(self)
        other._decide_at(costs)
        return other

    def _outcomes(self, columns: np.ndarray) -> np.ndarray:
        margins = self.rule.margins(columns[: 1 + self.encoding.n_predictive])
        return self.question.outcome.sign * (margins + self._costs[:, None])[..., None]


@dataclass(frozen=True)
class Line:
    contrasts: np.ndarray  # (other arm, column), against control
    control: int

    def margins(self, columns: np.ndarray) -> np.ndarray:
        return linear.by_arm(self.contrasts, columns, self.control)

    def describe(self, question: Question, encoding: Encoding) -> str:
        found, control = linear.formulas(question, encoding, self.contrasts), question.arms[question.control]
        if len(found) == 1:
            lines = [f"Give {found[0][0]} if {found[0][1]} > 0, and else {control}"]
        else:
            lines = ["Give the arm of highest score", f"{control}: 0", *(f"{arm}: {one}" for arm, one in found)]
        return "\n".join([*lines, *linear.fillings(encoding, self.contrasts)])


@dataclass(frozen=True)
class Leaves:
    leaves: list[tuple[list[Condition], np.ndarray]]  # each with its margins

    @classmethod
    def of(cls, root: Branch, margins: Callable[[Branch], np.ndarray], control: int) -> Self:
        """A branch whose leaves all choose one arm is one leaf."""

        def leaves(branch: Branch) -> Iterator[tuple[list[Condition], np.ndarray]]:
            found = [leaf for part in branch.parts for leaf in leaves(part)]
            if len({int(choose(own, control)) for _, own in found}) > 1:
                yield from found
            else:
                yield branch.conditions, margins(branch)

        return cls(list(leaves(root)))

    def margins(self, columns: np.ndarray) -> np.ndarray:
        return sum(np.outer(margins, all_hold(conditions, columns)) for conditions, margins in self.leaves)  # type: ignore[return-value]

    def describe(self, question: Question, encoding: Encoding) -> str:
        return "\n".join(
            f"Give {question.arms[int(choose(margins, question.control))]} "
            + (f"if {in_words(conditions)}" if conditions else "to everyone")
            for conditions, margins in self.leaves
        )


@dataclass(frozen=True)
class BlackBox:
    classifier: Any
    order: np.ndarray  # the arm of each class

    def margins(self, columns: np.ndarray) -> np.ndarray:
        chosen = predictions(self.classifier, columns[1:].T) if columns.shape[1] else np.zeros(0, dtype=int)
        return np.eye(len(self.order))[:, self.order[chosen]]

    def describe(self, question: Question, encoding: Encoding) -> str:
        return f"A rule with no short form, by {type(self.classifier).__name__}. Apply it with recommend()."
