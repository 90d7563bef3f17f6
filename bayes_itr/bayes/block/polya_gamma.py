"""Pólya-Gamma draws, which turn a logistic likelihood into a weighted normal one.

See Polson, Scott and Windle (2013). The polyagamma package cannot be called from compiled code.
"""

import math

from numpy.random import Generator

from bayes_itr.bayes.block.jit import inline, jit

_CUT = 0.64
_EDGE = 1 / math.sqrt(_CUT)
_LEVY_MASS = 2 * math.erfc(_EDGE / math.sqrt(2))
_TERMS = 4


@inline
def polya_gamma(rng: Generator, weight: float, predictor: float) -> float:
    z = abs(predictor) / 2
    return _exact(rng, z) if weight == 1 else _series(rng, weight, z)


@inline
def _exact(rng: Generator, z: float) -> float:
    """Devroye's alternating series, under envelopes whose masses need no normal CDF."""
    rate = math.pi**2 / 8 + z * z / 2
    right = math.pi / 2 * math.exp(-rate * _CUT) / rate
    is_flat = z < 1 / _CUT
    left = _LEVY_MASS if is_flat else 2 * math.exp(-z)
    while True:
        u = rng.random()
        if rng.random() * (left + right) < right:
            x = _CUT + rng.standard_exponential() / rate
            decay = math.pi**2 * x / 2
        else:
            if is_flat:
                x = _truncated_levy(rng)
                u *= math.exp(z * z * x / 2)
            else:
                x = _inverse_gaussian(rng, 1 / z)
            if x > _CUT:
                continue
            decay = 2 / x
        # The series lies between 0.994 and 1, so it is seldom needed.
        if u < 0.994 or (u < 1 and u < _alternating_sum(decay)):
            return x / 4


@inline
def _truncated_levy(rng: Generator) -> float:
    while True:
        excess = rng.standard_exponential() / _EDGE
        if excess * excess < 2 * rng.standard_exponential():
            return 1 / (_EDGE + excess) ** 2


@inline
def _inverse_gaussian(rng: Generator, mean: float) -> float:
    half = mean * rng.standard_normal() ** 2 / 2
    ratio = 1 + half + math.sqrt(half * (2 + half))
    return mean / ratio if rng.random() * (1 + ratio) < ratio else mean * ratio


@inline
def _alternating_sum(decay: float) -> float:
    # With decay above 3, the next term is below double precision's last digit.
    return 1 - 3 * math.exp(-2 * decay) + 5 * math.exp(-6 * decay) - 7 * math.exp(-12 * decay)


@jit
def _series(rng: Generator, weight: float, z: float) -> float:
    """The defining sum of gammas, with its tail replaced by one gamma of the same mean and variance."""
    if z < 1e-2:
        mean, variance = 1 / 4 - z * z / 12, 1 / 24 - z * z / 30
    else:
        tanh = math.tanh(z)
        mean, variance = tanh / (4 * z), (tanh - z * (1 - tanh * tanh)) / (16 * z**3)
    total = 0.0
    for k in range(_TERMS + int(min(z, 100.0))):
        scale = 1 / (2 * (math.pi * (k + 0.5)) ** 2 + 2 * z * z)
        total += scale * rng.standard_gamma(weight)
        mean -= scale
        variance -= scale * scale
    return total + rng.standard_gamma(weight * mean * mean / variance) * variance / mean
