"""Between the samplers' flat coefficient vectors and the PyMC model's named variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayes_itr.bayes.basis.basis import Basis, layout_of
from bayes_itr.bayes.likelihoods import Likelihood
from bayes_itr.bayes.posterior import CONTRAST, Draws, Group, Posterior
from bayes_itr.errors import InputError
from bayes_itr.rules.regression import Layout
from bayes_itr.study.cohort.adjustment import Adjustment, added_names
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.question import Question

LIKELIHOOD_DIMENSIONS: dict[str, tuple[str, ...]] = {
    "variance": ("arm",),
    "typical_variance": (),
    "excess": ("arm",),
    "log_scale": (),
    "scale_contrast": ("contrast",),
    "log_slope": ("knot",),
    "slope_contrast": ("contrast", "knot"),
}


def dimensions(groups: Sequence[Group]) -> dict[str, tuple[str, ...]]:
    """Every variable's dimensions. The groups that hold the intercept's column have no terms."""
    dims = dict(LIKELIHOOD_DIMENSIONS)
    for group in groups:
        terms = (f"{group.name}_term",) if group.start else ()
        dims[group.name] = dims[f"{group.name}_z"] = ("contrast",) * group.part + terms
        dims[f"{group.name}_lambda"], dims[f"{group.name}_tau"] = terms, ()
    return dims


def coordinates(
    likelihood: Likelihood,
    groups: Sequence[Group],
    question: Question,
    encoding: Encoding,
    adjustment: Adjustment | None,
    basis: Basis | None,
) -> dict[str, list[Any]]:
    coords = {"arm": [str(arm) for arm in question.arms], "contrast": question.contrasts}
    names = ["", *encoding.column_names, *added_names(question, encoding, adjustment)]
    names += [] if basis is None else basis.names(encoding)
    layout = layout_of(question, encoding, adjustment, basis)
    for group in groups:
        if group.start:
            coords[f"{group.name}_term"] = [names[j] for j in group.columns_in(layout)]
    return coords | likelihood.coordinates


def prior_sd(group: Group, tau: Any, local: Any) -> Any:
    """For arrays and for PyMC's variables alike."""
    spike = tau * local * np.asarray(group.leads, np.float32)
    return spike / (1 + (spike / group.scales.slab) ** 2) ** 0.5


def named(layout: Layout, groups: Sequence[Group], draws: Draws) -> dict[str, np.ndarray]:
    """Views of each group's coefficients, and the scales."""
    parts = layout.split(draws.coefficients)
    return {g.name: parts[g.part][..., g.columns if g.start else 0] for g in groups} | draws.scales


def flattened(layout: Layout, groups: Sequence[Group], values: Mapping[str, np.ndarray]) -> Draws:
    """The inverse of `named`."""
    coefficients = np.empty((*values[groups[0].name].shape[:2], layout.size), np.float32)
    views = named(layout, groups, Draws(coefficients, {}))
    for name, view in views.items():
        view[...] = values[name]
    is_scale = {name for name in dimensions(groups) if name not in views and not name.endswith("_z")}
    scales = {name: value.astype(np.float32, copy=False) for name, value in values.items() if name in is_scale}
    return Draws(coefficients, scales)


def non_centred(groups: Sequence[Group], values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The standard normal variables that the model multiplies by their prior SD."""
    return {f"{g.name}_z": values[g.name] / _sd(g, values) for g in groups if g.is_shrunk}


def from_free(groups: Sequence[Group], free: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The free variables, and the coefficients that follow from them."""
    return {**free, **{g.name: free[f"{g.name}_z"] * _sd(g, free) for g in groups if g.is_shrunk}}


def _sd(group: Group, values: Mapping[str, np.ndarray]) -> np.ndarray:
    sd = prior_sd(group, np.asarray(values[f"{group.name}_tau"])[..., None], values[f"{group.name}_lambda"])
    return sd[..., None, :] if group.part == CONTRAST else sd


def as_dataset(
    values: Mapping[str, np.ndarray], dims: Mapping[str, tuple[str, ...]], coords: Mapping[str, Any]
) -> xr.Dataset:
    dataset = xr.Dataset({name: (("chain", "draw", *dims.get(name, ())), value) for name, value in values.items()})
    return dataset.assign_coords({dim: coords.get(str(dim), np.arange(size)) for dim, size in dataset.sizes.items()})


def attach(model: Any, posterior: Posterior) -> None:
    """Let `BlockStep` find the arrays behind a model, and notice if the model is changed later."""
    model.block_posterior = posterior, len(model.named_vars)


def posterior_of(model: Any) -> Posterior:
    posterior, size = getattr(model, "block_posterior", (None, 0))
    if posterior is None or size != len(model.named_vars):
        raise InputError("BlockStep samples a fit's own, unchanged model (fit.model). Use NUTS for any other.")
    return posterior
