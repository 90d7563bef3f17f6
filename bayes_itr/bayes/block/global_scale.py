"""The move that lets a global scale travel, though thousands of coefficients hang on it.

τ → fτ. An active coefficient keeps its value and its prior variance, so its λ → λ/f. An inactive one
keeps its λ and is multiplied by f. The fit changes along one vector, so trying an f costs almost nothing.
"""

import math

import numpy as np
from numpy.random import Generator

from bayes_itr.bayes.block.jit import Data, State, jit, log_global_prior, log_product
from bayes_itr.bayes.block.sweep import Flags


@jit
def _log_density(
    f: float, slope: float, curvature: float, penalty: float, relative: float, is_screened: bool, active: np.ndarray
) -> float:
    """Of log f, up to a constant."""
    likelihood = (f - 1) * slope - (f - 1) ** 2 * curvature / 2
    priors = log_global_prior(relative * f * f, is_screened) - log_product(active, 1 / (f * f))
    # Of τ and the active λ. The inactive coefficients' cancels against their prior.
    jacobian = (1 - len(active)) * math.log(f)
    return likelihood + priors + jacobian - penalty * f * f


@jit
def move_global_scale(rng: Generator, data: Data, state: State, flags: Flags, group: int) -> None:
    fit = flags.fit[group]
    slope = curvature = 0.0
    for arm in range(len(data.coding)):
        for i in range(np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1])):
            slope += state.precision[arm] * fit[i] * state.residual[i]
            curvature += state.precision[arm] * fit[i] * fit[i] * state.omega[i]
    active, n_active = np.empty(data.group.shape[1]), 0
    for part in range(2):
        for j in range(data.group.shape[1]):
            if data.group[part, j] == group and flags.active[part, j]:
                active[n_active] = state.lambda2[part, j]
                n_active += 1
    relative = state.tau2[group] / data.shrinkage[group] ** 2

    # Over-relaxed slice sampling on a lattice through the current τ: find the run of points whose density
    # is above a random level, and jump to the mirror image. That carries τ twice as far as a fresh draw.
    orbit = (slope, curvature, flags.penalty[group], relative, data.is_screened[group], active[:n_active])
    spacing = 0.3 * 0.2 ** rng.random() / math.sqrt(1 + n_active)
    level, reach = _log_density(1.0, *orbit) - rng.standard_exponential(), 0
    for direction in range(-1, 2, 2):
        steps = direction
        while _log_density(math.exp(steps * spacing), *orbit) > level:
            steps += direction
        reach += steps
    f = math.exp(reach * spacing)

    state.tau2[group] *= f * f
    for part in range(2):
        for j in range(data.group.shape[1]):
            if data.group[part, j] != group:
                continue
            if flags.active[part, j]:
                state.lambda2[part, j] /= f * f
            else:
                for k in range(part, len(data.coding) if part else 1):
                    state.coefficients[j, k] *= f
    for i in range(len(fit)):
        state.predictor[i] += (f - 1) * fit[i]
        state.residual[i] -= (f - 1) * fit[i] * state.omega[i]
