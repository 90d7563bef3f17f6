"""`fit`: any method on any study."""

from typing import Any, overload

import numpy as np

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.bayes.models import default_method
from bayes_itr.errors import InputError, require_count
from bayes_itr.rules.fit import Fit, Method, fit_comparable, is_method
from bayes_itr.study.study import Study, require_study


@overload
def fit(study: Study, method: None = None, seed: int | None = None, progress: bool = True) -> BayesianFit: ...
@overload
def fit[F: Fit](study: Study, method: Method[F], seed: int | None = None, progress: bool = True) -> F: ...
def fit(study: Study, method: Any = None, seed: int | None = None, progress: bool = True) -> Fit:
    """Fit a treatment rule. The default method is `GLM` or `FlexibleSurvival` on the flexible basis.

    The same `seed` gives the same result. Without one, a seed is drawn, and a Bayesian fit keeps it as `.seed`.
    """
    require_study(study)
    return fit_comparable(checked_method(method, study), study, checked_seed(seed), progress)


def checked_method(method: Any, study: Study) -> Method[Any]:
    if method is None:
        return default_method(study.outcome)
    if not is_method(method):
        raise InputError(f"method must be like GLM() or frequentist.ALearning(), not {method!r}.")
    return method


def checked_seed(seed: int | None) -> int:
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    require_count("seed", seed, 0)
    return int(seed)
