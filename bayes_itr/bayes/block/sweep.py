"""The sweep: each column's local scales and coefficients in turn, on a running residual.

One pass over a column gives its sums by arm, which serve its main effect and all its contrasts.
Given those sums, a coefficient's likelihood is exp(score·β − information·β²/2).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayes_itr.bayes.block.jit import NORMAL, Data, Direction, State, global_variance, inline, jit

# A coefficient is likely to be marked active once its prior variance is this many squared standard errors.
_ACTIVE_FROM = 4.0


class Flags(NamedTuple):
    """Which shrunk coefficients a sweep marked as active, and what the global move needs of the others."""

    active: np.ndarray  # (part, column)
    fit: np.ndarray  # (group, row): the fit from inactive coefficients; two last rows for all the rest
    penalty: np.ndarray  # by group: scaling the inactive ones by f costs penalty·f² in log density


@jit
def whole_sweep(
    rng: Generator, data: Data, state: State, order: np.ndarray, flags: Flags, direction: Direction
) -> None:
    flags.fit.fill(0)
    flags.penalty.fill(0)
    sweep(rng, data, state, order, flags, direction)
    # The sweep added up the whole fit, so rounding errors need not build up in the residual.
    for i in range(len(data.y)):
        predictor = 0.0
        for row in range(len(flags.fit)):
            predictor += flags.fit[row, i]
        state.predictor[i] = predictor
        state.residual[i] = state.working[i] - state.omega[i] * predictor


@jit
def sweep(rng: Generator, data: Data, state: State, columns: np.ndarray, flags: Flags, direction: Direction) -> None:
    """A `direction` of −1 takes the steps of +1 in reverse. With 0 nothing moves, and only the flags are drawn."""
    x, coding, starts = data.x, data.coding, data.starts
    residual, omega, fit, beta = state.residual, state.omega, flags.fit, state.coefficients
    n_arms, precision = len(coding), state.precision
    whole, score, information = np.empty(n_arms), np.empty(n_arms), np.empty(n_arms)
    before, deviation = np.empty(n_arms), np.zeros(n_arms)
    reweighted, clock = data.kind != NORMAL, rng.standard_exponential()
    for place in range(len(columns)):
        j = columns[-1 - place if direction < 0 else place]
        main, total_information = beta[j, 0], 0.0
        for arm in range(n_arms):
            product, square = np.float32(0), np.float32(0)
            if reweighted:
                for i in range(np.uint64(starts[arm]), np.uint64(starts[arm + 1])):
                    product += x[j, i] * residual[i]
                    square += x[j, i] * x[j, i] * omega[i]
                information[arm] = square
            else:
                for i in range(np.uint64(starts[arm]), np.uint64(starts[arm + 1])):
                    product += x[j, i] * residual[i]
                information[arm] = precision[arm] * data.squares[j, arm]
            deviation[arm] = 0.0
            for k in range(1, n_arms):
                deviation[arm] += coding[arm, k] * beta[j, k]
            before[arm] = main + deviation[arm]
            whole[arm] = precision[arm] * product + information[arm] * before[arm]
            total_information += information[arm]

        # Each part adds to its group's fit if it is inactive, and else to one of the last two rows.
        main_row, contrast_row = len(fit) - 2, len(fit) - 1
        for turn in range(2):
            part = 1 - turn if direction < 0 else turn
            group = data.group[part, j]
            if group < 0:
                continue
            many = part == 1 and n_arms > 2
            if part == 0:
                b, s = 0.0, total_information
                for arm in range(n_arms):
                    b += whole[arm] - information[arm] * deviation[arm]
            else:
                for arm in range(n_arms):
                    score[arm] = whole[arm] - information[arm] * main
                b, s = (score[1] - score[0]) / 2, total_information / (2 * n_arms)
                if many:
                    b = math.sqrt(_squared_norm(score) / 2)
            state.information[part, j] = s

            slab, tau2 = data.slab_precision[group], global_variance(data, state, part, j)
            is_shrunk = data.shrinkage[group] > 0
            spike = 0.0
            if is_shrunk:
                lambda2 = state.lambda2[part, j]
                if direction:
                    lambda2, clock = _local_scale(rng, clock, lambda2, tau2, slab, b, s, many, score, information)
                    state.lambda2[part, j] = lambda2
                spike = tau2 * lambda2
            variance = spike / (1 + spike * slab) if is_shrunk else 1 / slab

            if not direction:
                size = 2 * _squared_norm(deviation) if part else main * main
            elif many:
                _draw_deviations(rng, variance / 2, score, information, deviation)
                for k in range(1, n_arms):
                    beta[j, k] = 0.0
                    for arm in range(n_arms):
                        beta[j, k] += 2 * coding[arm, k] * deviation[arm]
                size = 2 * _squared_norm(deviation)
            else:
                spread = variance / (1 + variance * s)
                drawn = spread * b + math.sqrt(spread) * rng.standard_normal()
                beta[j, part], size = drawn, drawn * drawn
                if part == 0:
                    main = drawn
                else:
                    deviation[0], deviation[1] = -drawn / 2, drawn / 2

            if is_shrunk:
                strength = spike * s / _ACTIVE_FROM
                # Any chance of being marked would be valid. This one cancels the slab's normalising
                # constant, so that the inactive coefficients enter the global move through a single sum.
                active, clock = _happens(rng, clock, strength, (n_arms - 1 if part else 1) / 2, 1 + spike * slab)
                flags.active[part, j] = active
                if not active:
                    flags.penalty[group] += strength + size * slab / 2
                    if part == 0:
                        main_row = group
                    else:
                        contrast_row = group

        for arm in range(n_arms):
            first, last = np.uint64(starts[arm]), np.uint64(starts[arm + 1])
            step = np.float32(main + deviation[arm] - before[arm])
            shared, own = np.float32(main), np.float32(deviation[arm])
            row0, row1 = np.uint64(main_row), np.uint64(contrast_row)
            for i in range(first, last):
                value = x[j, i]
                residual[i] -= step * value * omega[i] if reweighted else step * value
                fit[row0, i] += shared * value
                fit[row1, i] += own * value


@inline
def _happens(rng: Generator, clock: float, linear: float, weight: float, ratio: float) -> tuple[bool, float]:
    """Decide an event of probability 1 − exp(−linear − weight·log ratio), and wind on the clock.

    The clock is an exponential draw. What is left of it after a hazard that it outlasts is again one,
    so the many unlikely events of a sweep need neither a random number nor a logarithm each.
    """
    bound = max(linear + weight * (ratio - 1), 0.0)
    if clock > bound:
        return False, clock - bound
    return not clock > linear + weight * math.log(ratio), rng.standard_exponential()


@inline
def _local_scale(
    rng: Generator,
    clock: float,
    lambda2: float,
    tau2: float,
    slab: float,
    b: float,
    s: float,
    many: bool,
    score: np.ndarray,
    information: np.ndarray,
) -> tuple[float, float]:
    """Independence Metropolis steps on λ², with the coefficients integrated out. Also returns the clock.

    Most columns show no signal, and one proposal from the prior serves them. The rest also get proposals
    as wide as their estimate. The choice rests on nothing that the step changes.
    """
    is_quiet = b * b < 6 * s and tau2 * s < 0.1
    wide = 1.0 if is_quiet else (b * b + s) / (s * s * tau2 + 1e-300)
    factor, exponent = _evidence(lambda2, tau2, slab, b, s, many, score, information)
    if not is_quiet:
        factor *= _proposal_ratio(lambda2, wide) ** 2
    for _ in range(1 if is_quiet else 4):
        proposed = _squared_cauchy(rng)
        if not is_quiet and rng.random() < 0.5:
            proposed *= wide
        new_factor, new_exponent = _evidence(proposed, tau2, slab, b, s, many, score, information)
        if not is_quiet:
            new_factor *= _proposal_ratio(proposed, wide) ** 2
        rejected, clock = _happens(rng, clock, (exponent - new_exponent) / 2, 0.5, new_factor / factor)
        if not rejected:
            lambda2, factor, exponent = proposed, new_factor, new_exponent
    return lambda2, clock


@inline
def _evidence(
    lambda2: float, tau2: float, slab: float, b: float, s: float, many: bool, score: np.ndarray, information: np.ndarray
) -> tuple[float, float]:
    """The marginal likelihood of a local scale is the square root of exp(exponent) / factor."""
    variance = tau2 * lambda2 / (1 + tau2 * lambda2 * slab)
    if not many:
        factor = 1 + variance * s
        return factor, b * b * variance / factor
    # Independent deviations by arm, conditioned on a sum of zero: no matrix needed.
    factor, exponent, total, spread = 1.0, 0.0, 0.0, 0.0
    for arm in range(len(score)):
        inflation = 1 + variance / 2 * information[arm]
        factor *= inflation
        exponent += score[arm] ** 2 / inflation
        total += score[arm] / inflation
        spread += 1 / inflation
    return factor * spread, variance / 2 * (exponent - total * total / spread)


@inline
def _draw_deviations(
    rng: Generator, variance: float, score: np.ndarray, information: np.ndarray, deviation: np.ndarray
) -> None:
    total = total_spread = 0.0
    for arm in range(len(score)):
        spread = variance / (1 + variance * information[arm])
        deviation[arm] = spread * score[arm] + math.sqrt(spread) * rng.standard_normal()
        total += deviation[arm]
        total_spread += spread
    for arm in range(len(score)):
        deviation[arm] -= total / total_spread * variance / (1 + variance * information[arm])


@inline
def _proposal_ratio(lambda2: float, wide: float) -> float:
    """The mixture proposal's density over the prior's, up to a constant."""
    return 1 + math.sqrt(wide) * (1 + lambda2) / (wide + lambda2)


@inline
def _squared_cauchy(rng: Generator) -> float:
    """A squared tangent of a uniform angle, by Lambert's fraction (exact to 1e-13 within ±π/4)."""
    u = rng.random() - 0.5 + 2.0**-54
    a = (u * math.pi / 2) ** 2
    sine = a * (135135 - a * (17325 - a * (378 - a))) ** 2
    cosine = (135135 - a * (62370 - a * (3150 - 28 * a))) ** 2
    # The angle's sign is spare, and says whether to take the reciprocal.
    return (sine if u < 0 else cosine) / (cosine if u < 0 else sine)


@inline
def _squared_norm(values: np.ndarray) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k] ** 2
    return total
