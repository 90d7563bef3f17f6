"""Latent draws that turn a survival likelihood into a weighted normal one in the predictor.

With normal errors they are the censored times, and with logistic errors Pólya-Gamma weights.
"""

import math

import numpy as np
from numpy.random import Generator

from bayes_itr.bayes.block.jit import LOGISTIC_ERRORS, Data, Focus, State, inline, jit
from bayes_itr.bayes.block.likelihood import Curve
from bayes_itr.bayes.block.polya_gamma import polya_gamma
from bayes_itr.bayes.block.stand_in import draw_stand_in


@jit
def augment(rng: Generator, data: Data, state: State, focus: Focus, curve: Curve) -> None:
    times = data.times
    for arm in range(len(data.coding)):
        gain = curve.gain[arm]
        for i in range(np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1])):
            weight, seen, z = data.weights[i], times.seen[i], curve.base[i] + gain * state.predictor[i]
            if weight == 0:
                continue
            # Given the draw, the row's likelihood is exp(pull·z − precision·z²/2).
            if times.needs_test:
                precision, pull = draw_stand_in(rng, data, state, focus, curve, i, z)
            elif times.family == LOGISTIC_ERRORS:
                precision, pull = 1e-30 + polya_gamma(rng, weight, z), -weight / 2
                if seen:
                    # An event is two logistic outcomes: by the top of its step, and not before the bottom.
                    width = curve.width[i] if times.is_tied[i] else 0.0
                    second = polya_gamma(rng, weight, z - width)
                    precision, pull = precision + second, second * width
            else:
                precision, pull = weight, 0.0 if seen else z - _normal_above(rng, z)
            state.omega[i] = precision * gain * gain
            state.working[i] = gain * (pull - precision * curve.base[i])
            state.residual[i] = state.working[i] - state.omega[i] * state.predictor[i]


@inline
def _normal_above(rng: Generator, least: float) -> float:
    """A standard normal draw above `least`: by plain rejection, or by Robert's (1995) in the tail."""
    while least < 0:
        drawn = rng.standard_normal()
        if drawn > least:
            return drawn
    rate = (least + math.sqrt(least * least + 4)) / 2
    while True:
        drawn = least + rng.standard_exponential() / rate
        if not (drawn - rate) ** 2 > 2 * rng.standard_exponential():
            return drawn
