"""Users' own scikit-learn models, and the folds in which models are cross-fitted."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bayes_itr.errors import InputError
from bayes_itr.interrupts import propagate_interrupt

CROSS_FITS = 5


def deal(arm: np.ndarray, rng: np.random.Generator, count: int = CROSS_FITS) -> np.ndarray:
    """Each patient's fold. Every arm is spread evenly, so one of two or more is in every training set."""
    shuffled, folds = rng.permutation(len(arm)), np.empty(len(arm), dtype=int)
    for code, size in enumerate(np.bincount(arm)):
        folds[shuffled[arm[shuffled] == code]] = (2 * np.arange(size) + 1) * count // (2 * size)
    return folds


def require_estimator(argument: str, model: Any, kind: str, example: str) -> None:
    """`kind` is "classifier" or "regressor"."""
    from sklearn.base import BaseEstimator
    from sklearn.utils import get_tags

    if not isinstance(model, BaseEstimator) or get_tags(model).estimator_type != kind:
        raise InputError(f"{argument} must be a scikit-learn {kind}, such as {example}, not {model!r:.80}.")


def fitted_copy(model: Any, x: np.ndarray, y: np.ndarray, seed: int, weights: np.ndarray | None = None) -> Any:
    """The user's own stays unfitted. Any seed that they left open is set, so that results repeat."""
    from sklearn.base import clone

    copy, options = clone(model), {}
    _seed_recursively(copy, seed % 2**32)
    if weights is not None and (argument := weights_argument(model)):
        options[argument] = weights
    elif weights is not None:
        # Evenly spaced, which adds less noise than a random sample does.
        places = (np.arange(len(y)) + 0.5) * weights.sum() / len(y)
        x, y = (part[np.searchsorted(weights.cumsum(), places)] for part in (x, y))
    # scikit-learn's neural networks catch KeyboardInterrupt and return a partly trained model.
    with _as_input_error(model, f"be fitted to {len(y):,} patients"), propagate_interrupt():
        return copy.fit(x, y, **options)


def _seed_recursively(component: Any, seed: int) -> None:
    """Set each `random_state` that is None: in estimators, in splitters, and in the candidates of a search grid."""
    from sklearn.frozen import FrozenEstimator

    # `clone` does not copy a frozen estimator, and it is never refitted.
    if isinstance(component, type | FrozenEstimator):
        return
    children: Iterable[Any] = ()
    if hasattr(component, "get_params"):
        parameters = component.get_params(deep=False)
        unset_names = [name for name, value in parameters.items() if name.endswith("random_state") and value is None]
        if unset_names:
            component.set_params(**dict.fromkeys(unset_names, seed))
        children = parameters.values()
    elif hasattr(component, "get_n_splits") and getattr(component, "random_state", seed) is None:
        component.random_state = seed
    elif isinstance(component, dict):
        children = component.values()
    elif isinstance(component, list | tuple):
        children = component
    for child in children:
        _seed_recursively(child, seed)


def predictions(fitted: Any, x: np.ndarray, method: str = "predict") -> np.ndarray:
    with _as_input_error(fitted, "predict"):
        found = np.asarray(getattr(fitted, method)(x))
        if not np.isfinite(found).all():
            raise ValueError("some of its predictions are missing or infinite.")
    return found


@contextmanager
def _as_input_error(model: Any, task: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{type(model).__name__} could not {task}: {error}") from error


def weights_argument(model: Any) -> str | None:
    """The name under which its `fit` takes patients' weights. A model that takes none gets a weighted resample."""
    from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return (argument := weights_argument(last)) and f"{name}__{argument}"
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return weights_argument(model.estimator)
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None
