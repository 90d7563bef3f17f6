"""`modifier_curve`: the benefit along one covariate, with the others as the patients have them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_itr.bayes.fit import BayesianFit
from bayes_itr.errors import InputError, require_number
from bayes_itr.rules.decisions import summary
from bayes_itr.study.columns import Columns
from bayes_itr.study.disclosure import smooth_quantiles

_PATIENTS, _DRAWS = 100, 1000
# A number with at most this many values is read at each of them, and any other at these quantiles.
FEW_VALUES, _POINTS = 5, np.linspace(0.05, 0.95, 19)


def modifier_curve(fit: BayesianFit, covariate: Any, along: Sequence[Any] = (), *, level: float = 0.95) -> pd.DataFrame:
    """Each other arm's average benefit, by `arm` and `value`, if every patient had that value of `covariate`.

    The numbers under `along`, such as the rest of its group in `modifiers()`, follow it as they do in the study.
    """
    if not isinstance(fit, BayesianFit):
        raise InputError(f"modifier_curve needs a Bayesian fit, from fit(study), not {type(fit).__name__}.")
    require_number("level", level, above=0, below=1)
    study = fit.study_for("modifier_curve()")
    question, names, levels = study.question, study.covariates.names, study.covariates.levels
    known, places = Columns(pd.DataFrame(columns=names)), {name: j for j, name in enumerate(names)}
    j = places[known.find(covariate, "covariate of the study")]
    followers = [places[name] for name in known.expand(along, "along")]
    followers = [k for k in followers if k != j and not (levels[j] or levels[k])]

    recorded = study.values[j][~np.isnan(study.values[j])]
    points = np.unique(recorded)
    if not len(points):
        raise InputError(f"No patient has {covariate!r} recorded, so there is no curve along it.")
    if not levels[j] and len(points) > FEW_VALUES:
        points = np.unique(smooth_quantiles(recorded, _POINTS))
        # Quantiles alone would draw a long straight line across a thin tail.
        points = np.union1d(points, np.linspace(points[0], points[-1], 8)) if len(points) > FEW_VALUES else points

    # Evenly spread over the range of benefit, so that their average is near that of all.
    means = fit.mean_utilities(study)
    order = np.argsort(means[question.others].mean(axis=0) - means[question.control], kind="stable")
    count = min(len(order), _PATIENTS)
    patients = study.values.take(order[((np.arange(count) + 0.5) * len(order) / count).astype(int)], axis=1)
    slopes, some, draws = _slopes(study.values[followers], study.values[j]), fit.thinned(_DRAWS), []
    for point in points:
        moved = patients.copy()
        moved[followers] += np.outer(slopes, np.nan_to_num(point - patients[j]))
        moved[j] = point
        draws.append(sum(chunk.sum(axis=1) for chunk in some.benefits(moved)) / count)
    values = [own[int(point)] for point in points] if (own := levels[j]) else points
    index = pd.MultiIndex.from_product([question.labels[question.others], values], names=["arm", "value"])
    return summary(np.stack(draws, axis=1).reshape(len(index), -1), index, level)


def _slopes(followers: np.ndarray, leader: np.ndarray) -> np.ndarray:
    centred = leader - np.nanmean(leader)
    products = (followers - np.nanmean(followers, axis=1, keepdims=True)) * centred
    return np.nansum(products, axis=1) / (np.nansum(centred**2 * ~np.isnan(products), axis=1) + 1e-300)
