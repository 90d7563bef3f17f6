"""The shortest rule that keeps enough of the full rule's gain, from expected outcomes alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_itr.errors import InputError, require_choice, require_count, require_number
from bayes_itr.rules.decisions import choose
from bayes_itr.rules.short.problem import Form, Problem, total
from bayes_itr.rules.short.scores import scores
from bayes_itr.rules.short.terms import Terms
from bayes_itr.rules.short.trees import Tree, trees
from bayes_itr.study.study import Study

KEEP, LONGEST = 0.9, 8
_MOST_TERMS = 12
# Rules are sought among this many patients at most, and then judged on all.
_MOST_PATIENTS = 10_000
# As shares of the gain: what a rounder number may cost, and what a longer rule must add if none keeps enough.
_FOR_ROUNDNESS, _FOR_LENGTH = 0.01, 0.02


@dataclass(frozen=True)
class Brevity:
    keep: float
    form: str
    longest: int

    def __post_init__(self) -> None:
        require_number("keep", self.keep)
        if not 0 < self.keep <= 1:
            raise InputError(f"keep must be a share of the gain, above 0 and at most 1, not {self.keep!r}.")
        require_choice("form", self.form, ("any", "tree", "score"))
        require_count("longest", self.longest, 1)
        if self.longest > _MOST_TERMS:
            raise InputError(f"longest can be at most {_MOST_TERMS} cuts or terms, not {self.longest}.")


class Candidate(NamedTuple):
    form: Form
    kept: float


def shortest(study: Study, net: np.ndarray, brevity: Brevity) -> tuple[Terms, Candidate]:
    """`net` is (arm, patient): the posterior mean utility less thresholds."""
    control = study.question.control
    net = net - net[control]
    one_arm = Tree([], int(choose(net.sum(axis=1), control)))
    # Against the best arm, so that a rule that gives it to everyone gains exactly 0.
    leads = net - net[one_arm.otherwise]
    gain = total(leads, choose(net, control))
    if gain <= 0:
        return Terms(study.covariates, *np.zeros((3, 0), dtype=int)), Candidate(one_arm, 1.0)
    rows = np.random.default_rng(0).permutation(len(study))[:_MOST_PATIENTS]
    terms = Terms.screened(study.encoding, study.values, net, rows, _MOST_TERMS)
    if not len(terms.source):
        return terms, Candidate(one_arm, 0.0)
    terms = replace(terms, covariates=study.question.naming.of(study.covariates))
    x = terms.of(study.values)
    slack = min(_FOR_ROUNDNESS, (1 - brevity.keep) / 4) * gain * len(rows) / len(study)
    problem = Problem(terms, x[:, rows], net[:, rows], control, slack)
    every: dict[str, Iterator[Form]] = {"tree": trees(problem), "score": scores(problem)}
    searches = [search for form, search in every.items() if brevity.form in (form, "any")]
    found = [Candidate(one_arm, 0.0)]
    for length in range(1, brevity.longest + 1):
        forms = [next(search, None) for search in searches]
        found += [Candidate(form, total(leads, form.choose(x)) / gain) for form in forms if form]
        allowed = [one for one in found if one.form.length <= length]
        if enough := [one for one in allowed if one.kept >= brevity.keep]:
            break
    else:
        most = max(one.kept for one in allowed)
        enough = [one for one in allowed if one.kept >= most - _FOR_LENGTH]
    # Of two that keep the same, the tree comes first.
    return terms, min(enough, key=lambda one: (one.form.length, one.form.length > 1 and -round(one.kept, 3)))
