"""The PyMC model of a posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayes_itr.bayes import variables
from bayes_itr.bayes.posterior import CONTRAST, MAIN, Group, Posterior


def build_model(posterior: Posterior, coords: Mapping[str, Any]) -> pm.Model:
    layout, dims = posterior.layout, variables.dimensions(posterior.groups)
    with pm.Model(coords={**coords, "patient": np.arange(len(posterior.y))}) as model:
        parts: dict[int, list[Any]] = {MAIN: [], CONTRAST: []}
        for group in posterior.groups:
            coefficients = _prior(group, dims)
            parts[group.part].append(coefficients if group.start else coefficients[..., None])
        main, contrasts = (pt.concatenate(parts[part], axis=-1) for part in (MAIN, CONTRAST))
        # Shared, so that the compiler does not copy the matrix; not pm.Data, since new patients need encoding.
        x = pytensor.shared(posterior.columns.astype(float), "columns", borrow=True)
        predictor = pt.dot(main, x)
        for k, code in enumerate(layout.coding.T):
            predictor += code[posterior.arm] * pt.dot(contrasts[k], x[layout.predictive])
        distribution = posterior.likelihood.distribution(predictor, posterior.arm, posterior.seen)
        outcome = distribution("outcome", observed=posterior.y, dims="patient")
        if (posterior.weights != 1).any():
            extra = (posterior.weights - 1) * pm.logp(outcome, posterior.y)
            pm.Potential("weighting", extra.sum())
    variables.attach(model, posterior)
    return model


def _prior(group: Group, dims: Mapping[str, tuple[str, ...]]) -> Any:
    name = group.name
    if not group.is_shrunk:
        return pm.Normal(name, 0, group.scales.slab, dims=dims[name] or None)
    if group.scales.is_screened:
        tau = pm.Exponential(f"{name}_tau", scale=group.scales.shrinkage)
    else:
        tau = pm.HalfCauchy(f"{name}_tau", group.scales.shrinkage)
    # One local scale a term, shared by its contrasts: that is what treats all arms alike.
    local = pm.HalfCauchy(f"{name}_lambda", 1, dims=dims[f"{name}_lambda"])
    z = pm.Normal(f"{name}_z", dims=dims[name])
    return pm.Deterministic(name, z * variables.prior_sd(group, tau, local), dims=dims[name])
