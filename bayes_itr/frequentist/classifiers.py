"""Choosing arms as weighted classification: a patient's label is an arm, and its weight what that arm would gain."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_itr.frequentist.choices import BlackBox, Leaves, Line, Problem, Rule
from bayes_itr.rules.decisions import choose
from bayes_itr.study.conditions import Branch, read_tree
from bayes_itr.study.estimators import deal, fitted_copy

_SMALLEST_LEAF = 20
# A split stays if it adds this share of what the whole tree gains over one arm for all.
_WORTH_A_SPLIT = 0.05
# The SVM's C times the number of patients, from the strongest penalty to the weakest.
_BUDGETS = (1, 10, 100, 1000)
_LANDMARKS = 200


def by_tree(depth: int, problem: Problem) -> Rule:
    """CART, pruned by value. Each leaf gets the arm of highest mean score among its patients."""
    from sklearn.tree import DecisionTreeClassifier

    n, arms = problem.net.shape
    tree = DecisionTreeClassifier(max_depth=depth, min_samples_leaf=(arms - 1) * max(min(_SMALLEST_LEAF, n // 10), 2))
    root = _root(_fitted(tree, problem, problem.columns[1:].T), problem)

    def pruned(branch: Branch, price: float) -> tuple[Branch, float]:
        alone, parts = problem.net[branch.rows].sum(axis=0).max(), [pruned(part, price) for part in branch.parts]
        if parts and (split := sum(value for _, value in parts) - price) > alone:
            return replace(branch, parts=[part for part, _ in parts]), split
        return replace(branch, parts=[]), alone

    gain = pruned(root, 0)[1] - problem.net.sum(axis=0).max()
    return Leaves.of(pruned(root, _WORTH_A_SPLIT * gain)[0], lambda one: problem.net[one.rows].mean(0), problem.control)


def by_svm(kernel: str, problem: Problem) -> Rule:
    """With the squared hinge, which takes time in proportion to the patients. The penalty is cross-validated."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    x, folds = problem.columns[1:].T, deal(problem.study.arm, np.random.default_rng([problem.seed, 7]))
    if kernel == "rbf":
        basis = fitted_copy(Nystroem(n_components=min(_LANDMARKS, len(x))), x, problem.study.arm, problem.seed)
        x = basis.transform(x)
    if is_wide := x.shape[1] > len(x):
        # The best slopes lie in the span of the patients, so their coordinates there give the same fit.
        span, coordinates = np.linalg.qr(x.T)
        x = coordinates.T
    # The intercept is penalised too, so its column is made large.
    models = [LinearSVC(C=budget / len(x), dual=False, intercept_scaling=30) for budget in _BUDGETS]
    values = np.zeros(len(models))
    # With about as many columns as patients, weak penalties can miss the tolerance. The folds judge them as they are.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for fold in np.unique(folds):
            learn, held = folds != fold, np.flatnonzero(folds == fold)
            if np.ptp(choose(problem.net[learn].T, problem.control)):
                chosen = [problem.order[_fitted(model, problem, x, learn).predict(x[held])] for model in models]
                values += problem.net[held, chosen].sum(axis=1)
        fitted = _fitted(models[np.argmax(values > values.max() - 1e-9 * np.abs(problem.net).sum())], problem, x)
    if is_wide and isinstance(fitted, LinearSVC):
        fitted.coef_, fitted.n_features_in_ = fitted.coef_ @ span.T, len(span)
    return _as_rule(make_pipeline(basis, fitted) if kernel == "rbf" else fitted, problem)


def by_adaboost(problem: Problem) -> Rule:
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    return by_any(
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=2, min_samples_leaf=10), learning_rate=0.5), problem
    )


def by_any(classifier: Any, problem: Problem) -> Rule:
    return _as_rule(_fitted(classifier, problem, problem.columns[1:].T), problem)


def _fitted(classifier: Any, problem: Problem, x: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Any:
    """A patient enters once for each arm but their worst, weighted by its lead over that.

    With two arms, that is the contrast's sign as the label and its size as the weight.
    """
    net = problem.net[rows][:, problem.order]
    leads = net - net.min(axis=1, keepdims=True)
    patient, label = np.nonzero(leads)
    weights = leads[patient, label] * len(net) / leads.sum()
    # Single precision, so that the same outcome in another unit breaks ties alike.
    return fitted_copy(classifier, x[rows][patient], label, problem.seed, weights.astype(np.float32).astype(float))


def _as_rule(fitted: Any, problem: Problem) -> Rule:
    """In a form that can be printed, if the classifier has one."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC
    from sklearn.tree import DecisionTreeClassifier

    n_arms, control = len(problem.order), problem.control
    if isinstance(fitted, DecisionTreeClassifier) and fitted.get_depth() <= 6:
        labels = problem.order[fitted.classes_[fitted.tree_.value[:, 0].argmax(axis=1)]]
        return Leaves.of(_root(fitted, problem), lambda branch: np.eye(n_arms)[labels[branch.node]], control)
    if isinstance(fitted, LinearSVC | LogisticRegression) and len(fitted.classes_) == n_arms:
        by_arm = np.zeros((n_arms, len(problem.columns)))
        by_arm[problem.order[-len(fitted.coef_) :], 0] = fitted.intercept_
        by_arm[problem.order[-len(fitted.coef_) :], 1:] = fitted.coef_
        return Line(np.delete(by_arm - by_arm[control], control, axis=0), control)
    return BlackBox(fitted, problem.order)


def _root(tree: Any, problem: Problem) -> Branch:
    columns = problem.columns
    return read_tree(tree, problem.study.encoding, columns, np.arange(1, len(columns)), np.arange(columns.shape[1]))
