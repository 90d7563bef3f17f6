"""The binary and survival likelihoods themselves, and their gradients, for the moves that use no latent variable."""

import math
from typing import NamedTuple

import numpy as np

from bayes_itr.bayes.block.jit import BINARY, EXTREME_ERRORS, LOGISTIC_ERRORS, Data, inline, jit
from bayes_itr.rules.families import STEEPEST

_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
# Past this the normal tail underflows, and a continued fraction is exact to double precision.
_FAR = 30.0


class Curve(NamedTuple):
    """A survival likelihood at given values of its own variables: z = base + gain · predictor."""

    base: np.ndarray  # by row
    width: np.ndarray  # by row: the clock's slope, or the height of its step at a tied event
    factors: np.ndarray  # (arm, knot): the clock's slopes, then 1/scale
    gain: np.ndarray  # by arm


@jit
def curve_at(data: Data, shape: np.ndarray) -> Curve:
    times, n_arms = data.times, len(data.coding)
    n_knots, n_rows = times.rises.shape
    base, width = np.full(n_rows, times.offset), np.zeros(n_rows)
    factors, gain = np.empty((n_arms, n_knots + 1)), np.empty(n_arms)
    for arm in range(n_arms):
        for k in range(n_knots + 1):
            log_factor = 0.0
            for r in range(len(shape)):
                log_factor += times.loading[arm, k, r] * shape[r]
            factor = factors[arm, k] = math.exp(log_factor)
            if k < n_knots:
                for i in range(np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1])):
                    base[i] += factor * times.rises[k, i]
                    width[i] += factor * times.widths[k, i]
        gain[arm] = times.direction * factors[arm, n_knots]
    return Curve(base, width, factors, gain)


@inline
def log_term(family: int, z: float, seen: float) -> float:
    """One patient's log likelihood in z, up to a constant."""
    if family == LOGISTIC_ERRORS:
        return seen * z - (1 + seen) * (max(z, 0.0) + math.log1p(math.exp(-abs(z))))
    if family == EXTREME_ERRORS:
        return seen * z - math.exp(min(z, STEEPEST)) * (1 + max(z - STEEPEST, 0.0))
    if seen:
        return -z * z / 2
    if z > _FAR:
        return -z * z / 2 - _LOG_ROOT_2PI - math.log(_far_hazard(z))
    tail = math.erfc(abs(z) / math.sqrt(2)) / 2
    return math.log(tail) if z > 0 else math.log1p(-tail)


@inline
def term_slope(family: int, z: float, seen: float) -> float:
    if family == LOGISTIC_ERRORS:
        return seen - (1 + seen) / (1 + math.exp(-z))
    if family == EXTREME_ERRORS:
        return seen - math.exp(min(z, STEEPEST))
    if seen:
        return -z
    if z > _FAR:
        return -_far_hazard(z)
    return -2 * math.exp(-z * z / 2 - _LOG_ROOT_2PI) / math.erfc(z / math.sqrt(2))


@inline
def tied_terms(family: int, z: float, width: float) -> tuple[float, float, float]:
    """The log chance of an error between z − width and z, and its slopes in both."""
    after, before = log_term(family, z, 0.0), log_term(family, z - width, 0.0)
    chance = 1e-300 - math.expm1(after - before)
    at_top, at_bottom = -term_slope(family, z, 0.0) * (1 - chance), -term_slope(family, z - width, 0.0)
    return math.log(chance) + before, (at_top - at_bottom) / chance, at_bottom / chance


@inline
def _above_half(z: float) -> float:
    """The logistic function less 1/2. A gradient only steers a proposal, so a quick one that vectorises will do."""
    a = min(abs(z), 30.0) / 8
    return math.copysign(0.5 - 1 / (1 + (1 + a * (1 + a * (1 / 2 + a * (1 / 6 + a / 24)))) ** 8), z)


@inline
def _far_hazard(z: float) -> float:
    return z + 1 / (z + 2 / (z + 3 / (z + 4 / (z + 5 / z))))


@jit
def log_likelihood(data: Data, curve: Curve, predictor: np.ndarray, f: float) -> float:
    """Of f times the predictor."""
    total, product = 0.0, 1.0
    if data.kind != BINARY:
        family, seen = data.times.family, data.times.seen
        for arm in range(len(data.coding)):
            gain = f * curve.gain[arm]
            for i in range(np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1])):
                weight, z = data.weights[i], curve.base[i] + gain * predictor[i]
                slope = curve.width[i] if seen[i] else 1.0
                if data.times.is_tied[i]:
                    total += weight * tied_terms(family, z, slope)[0]
                elif weight == 1 and family == LOGISTIC_ERRORS:
                    odds = 1 + math.exp(-abs(z))
                    total += seen[i] * z - (1 + seen[i]) * max(z, 0.0)
                    product *= slope / (odds * odds if seen[i] else odds)
                elif weight == 1:
                    total, product = total + log_term(family, z, seen[i]), product * slope
                elif weight > 0:
                    total += weight * (log_term(family, z, seen[i]) + math.log(slope))
                if not 1e-100 < product < 1e100:
                    total, product = total + math.log(product), 1.0
        return total + math.log(product)
    for i in range(len(predictor)):
        size = abs(f * predictor[i])
        total += data.y[i] * f * predictor[i] - data.weights[i] * size / 2
        # One logarithm serves hundreds of rows.
        if data.weights[i] == 1:
            product *= 1 + math.exp(-size)
        else:
            total -= data.weights[i] * math.log1p(math.exp(-size))
        if product > 1e200:
            total, product = total - math.log(product), 1.0
    return total - math.log(product)


@jit
def gradients(data: Data, curve: Curve, predictor: np.ndarray, by_row: np.ndarray, by_shape: np.ndarray) -> None:
    """Write the log likelihood's gradient in each row's predictor, and in its own variables."""
    if data.kind == BINARY:
        for i in range(len(by_row)):
            by_row[i] = data.y[i] - data.weights[i] * _above_half(predictor[i])
        return
    times, seen, n_knots = data.times, data.times.seen, len(data.times.rises)
    by_z, by_width = np.empty(len(by_row)), np.empty(len(by_row))
    by_shape.fill(0)
    for arm in range(len(data.coding)):
        first, last, gain = np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1]), curve.gain[arm]
        if times.family == LOGISTIC_ERRORS:
            for i in range(first, last):
                by_z[i] = seen[i] - (1 + seen[i]) * (0.5 + _above_half(curve.base[i] + gain * predictor[i]))
        else:
            for i in range(first, last):
                by_z[i] = term_slope(times.family, curve.base[i] + gain * predictor[i], seen[i])
        for i in range(first, last):
            by_width[i] = seen[i] / (curve.width[i] + 1e-30)
        for i in range(first, last if times.has_ties else first):
            if times.is_tied[i]:
                _, by_z[i], by_width[i] = tied_terms(times.family, curve.base[i] + gain * predictor[i], curve.width[i])
        for i in range(first, last):
            by_z[i] *= data.weights[i]
            by_width[i] *= data.weights[i]
            by_row[i] = gain * by_z[i]
        for k in range(n_knots + 1):
            total = 0.0
            if k < n_knots:
                for i in range(first, last):
                    total += by_z[i] * times.rises[k, i] + by_width[i] * times.widths[k, i]
            else:
                for i in range(first, last):
                    total += times.direction * by_z[i] * predictor[i]
            for r in range(len(by_shape)):
                by_shape[r] += total * curve.factors[arm, k] * times.loading[arm, k, r]
