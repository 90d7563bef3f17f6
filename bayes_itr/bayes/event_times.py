"""The likelihood of censored times, of which the AFT, Cox and flexible models are cases.

    survival(t) = family.survival(z),    z = clock_arm(t) ± predictor / scale_arm

Its own variables have normal priors. Each arm's log slopes of the clock, and its log scale, are linear in them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bayes_itr.bayes.clock import Clock
from bayes_itr.bayes.likelihoods import Expectation, Likelihood, Variables
from bayes_itr.bayes.variables import LIKELIHOOD_DIMENSIONS
from bayes_itr.rules.curves import Curves, RestrictedMean
from bayes_itr.rules.families import FAMILIES, STEEPEST, Family
from bayes_itr.rules.regression import sum_to_zero

# Prior SDs of logarithms: the clock's overall slope, and its change from one knot to the next.
_LEVEL, _STEP = 1.5, 0.6
# The same for the difference between two arms' clocks, and for that between their scales.
_ARM_LEVEL, _ARM_STEP, _ARM_SCALE = 0.2, 0.25, 0.35


class Variable(NamedTuple):
    shape: tuple[int, ...]
    covariance: np.ndarray  # along its last dimension
    loading: np.ndarray  # (arm × (each knot's log slope, then −log scale), element)


@dataclass(frozen=True, kw_only=True)
class EventTimes(Likelihood):
    clock: Clock
    on_hazard: bool  # a learned clock, and a predictor that raises the risk; else one that lengthens log time
    by_arm: bool  # whether arms have their own scales, and their own clocks if those are learned
    n_arms: int
    horizon: float
    follow_up: float  # how far the data that it is fitted to reach in every arm, rounded down

    kind = "event_times"

    @property
    def direction(self) -> int:
        return 1 if self.on_hazard else -1

    @property
    def _family(self) -> Family:
        return FAMILIES[self.clock.family]

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        return {"knot": list(range(len(self.clock.knots)))} if self.on_hazard else {}

    @cached_property
    def variables(self) -> dict[str, Variable]:
        n_knots, coding, every_arm = len(self.clock.knots), sum_to_zero(self.n_arms), np.ones((self.n_arms, 1))
        slopes, scale = np.eye(n_knots + 1, n_knots), -np.ones((n_knots + 1, 1))
        # A random walk over the knots, about its own mean.
        steps = np.tri(n_knots) - np.tri(n_knots).mean(axis=0)
        walk = steps @ steps.T
        if self.on_hazard:
            covariance = _LEVEL**2 + _STEP**2 * walk
            found = {"log_slope": Variable((n_knots,), covariance, np.kron(every_arm, slopes))}
        else:
            found = {"log_scale": Variable((), np.array([[_LEVEL**2]]), np.kron(every_arm, scale))}
        if self.by_arm:
            covariance = _ARM_SCALE**2 * np.eye(self.n_arms - 1)
            found["scale_contrast"] = Variable((self.n_arms - 1,), covariance, np.kron(coding, scale))
        if self.by_arm and self.on_hazard:
            covariance, shape = _ARM_LEVEL**2 + _ARM_STEP**2 * walk, (self.n_arms - 1, n_knots)
            found["slope_contrast"] = Variable(shape, covariance, np.kron(coding, slopes))
        return found

    @cached_property
    def loading(self) -> np.ndarray:
        return np.hstack([variable.loading for variable in self.variables.values()])

    @cached_property
    def prior_precision(self) -> np.ndarray:
        variables = self.variables.values()
        blocks = [np.linalg.inv(one.covariance) for one in variables for _ in range(int(np.prod(one.shape[:-1])))]
        return linalg.block_diag(*blocks)

    def flattened(self, named: Mapping[str, np.ndarray]) -> np.ndarray:
        """(draw, element) of its own variables."""
        return np.hstack([np.reshape(named[name], (-1, one.loading.shape[1])) for name, one in self.variables.items()])

    def named(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Views by variable of (..., element)."""
        ends = np.cumsum([one.loading.shape[1] for one in self.variables.values()])
        parts = zip(self.variables.items(), np.split(flat, ends[:-1], axis=-1), strict=True)
        return {name: part.reshape((*flat.shape[:-1], *one.shape)) for (name, one), part in parts}

    def standard_error(self, y: np.ndarray, seen: np.ndarray) -> float:
        basis, family = self.clock.basis(y, seen), self._family
        z = self.clock.offset + basis.rises.sum(axis=0)
        curvature = curvatures(family, z, basis.widths.sum(axis=0), seen, basis.is_tied)[0]
        return float(curvature[self.clock.informs(y, seen)].sum()) ** -0.5

    def curves(self, variables: Variables) -> Curves:
        return _ClockCurves(self, *self._slopes_and_gain(variables))

    def _slopes_and_gain(self, variables: Variables) -> tuple[np.ndarray, np.ndarray]:
        """(arm, knot, draw) and (arm, draw)."""
        factors = np.exp(self.loading @ self.flattened(variables).T).reshape(self.n_arms, len(self.clock.knots) + 1, -1)
        return factors[:, :-1], self.direction * factors[:, -1]

    def log_density(
        self, predictor: np.ndarray, variables: Variables, arm: np.ndarray, y: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        (slopes, gain), basis, family = self._slopes_and_gain(variables), self.clock.basis(y, seen), self._family
        z, width = self.clock.offset + gain[arm] * predictor, np.empty(predictor.shape)
        for code, own in enumerate(slopes):
            z[arm == code] += basis.rises.T[arm == code] @ own
            width[arm == code] = basis.widths.T[arm == code] @ own
        terms = family.terms(z, seen[:, None])[0] * self.clock.informs(y, seen)[:, None]
        smooth = seen & ~basis.is_tied
        terms[smooth] += np.log(width[smooth]) + self.clock.log_speed(y[smooth])[:, None]
        terms[basis.is_tied] = family.log_chance(z[basis.is_tied], width[basis.is_tied])
        return terms

    def replicate(
        self, predictor: np.ndarray, variables: Variables, arm: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        times = np.empty(predictor.shape)
        for code, (slopes, gain) in enumerate(zip(*self._slopes_and_gain(variables), strict=True)):
            times[arm == code] = self._random(gain * predictor[arm == code], slopes.T, rng, None)
        return times

    def expectation(self, variables: Variables) -> Expectation:
        return RestrictedMean(self.curves(variables), self.horizon)

    def distribution(self, predictor: Any, arm: np.ndarray, seen: np.ndarray) -> Callable[..., Any]:
        import pymc as pm
        import pytensor.tensor as pt

        logs: Any = 0
        for name, one in self.variables.items():
            if "knot" in (dims := LIKELIHOOD_DIMENSIONS[name]):
                variable = pm.MvNormal(name, 0, chol=np.linalg.cholesky(one.covariance), dims=dims)
            else:
                variable = pm.Normal(name, 0, one.covariance[0, 0] ** 0.5, dims=dims or None)
            logs += pt.dot(one.loading, variable.ravel())
        factors = pt.exp(logs).reshape((self.n_arms, len(self.clock.knots) + 1))
        shift, slopes = self.direction * factors[:, -1][arm] * predictor, factors[:, :-1][arm]
        options = {"logp": partial(self._logp, seen), "random": self._random, "signature": "(),(k)->()"}
        return lambda name, **stated: pm.CustomDist(name, shift, slopes, **options, **stated)

    def _logp(self, seen: np.ndarray, value: Any, shift: Any, slopes: Any) -> Any:
        """The density of an event's time, the chance of a tied one, or that of lasting past a censored one."""
        import pymc as pm
        import pytensor.tensor as pt

        time = pm.pytensorf.constant_fold([value])[0]
        basis, family = self.clock.basis(time, seen), self.clock.family
        z, width = self.clock.offset + (basis.rises.T * slopes).sum(-1) + shift, (basis.widths.T * slopes).sum(-1)

        def hazard(z: Any) -> Any:
            """Cumulative."""
            if family == "normal":
                return -pm.logcdf(pm.Normal.dist(), -z)
            if family == "logistic":
                return pt.softplus(z)
            return pt.exp(pt.minimum(z, STEEPEST)) * (1 + pt.maximum(z - STEEPEST, 0))

        if family == "normal":
            density = pm.logp(pm.Normal.dist(), z)
        else:
            density = z - hazard(z) * (2 if family == "logistic" else 1)
        terms = pt.switch(
            seen, density + pt.log(width) + self.clock.log_speed(time), -hazard(z) * self.clock.informs(time, seen)
        )
        if not (tied := np.flatnonzero(basis.is_tied)).size:
            return terms
        after, before = hazard(z[tied]), hazard((z - width)[tied])
        return terms[tied].set(pt.log(1e-300 - pt.expm1(before - after)) - before)

    def _random(self, shift: np.ndarray, slopes: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        """Event times, none of them censored."""
        z = self._family.draw(rng, np.shape(shift) if size is None else size) - shift
        return self.clock.time_at(z, np.broadcast_to(slopes, (*z.shape, slopes.shape[-1])))


class _ClockCurves(Curves):
    def __init__(self, likelihood: EventTimes, slopes: np.ndarray, gain: np.ndarray) -> None:
        super().__init__(FAMILIES[likelihood.clock.family], gain, likelihood.clock.ties)
        self._clock, self._slopes = likelihood.clock, slopes  # (arm, knot, draw)

    def baseline(self, times: np.ndarray) -> np.ndarray:
        return self._clock.offset + self._clock.rises(self._clock.position(times)).T @ self._slopes


def curvatures(family: Family, z: np.ndarray, width: np.ndarray, seen: np.ndarray, is_tied: np.ndarray) -> np.ndarray:
    """Each patient's information on z, that shared by z and log width, and that on log width."""
    found = np.array([family.terms(z, seen)[2], np.zeros(len(z)), seen])
    if is_tied.any():
        z, width, h = z[is_tied], width[is_tied], 1e-3
        at = np.array([[family.log_chance(z + i * h, width * (1 + j * h)) for j in (-1, 0, 1)] for i in (-1, 0, 1)])
        on_z, on_width = (-np.diff(line, 2, axis=0)[0] / h**2 for line in (at[:, 1], at[1]))
        shared = (at[0, 2] + at[2, 0] - at[0, 0] - at[2, 2]) / (4 * h**2)
        found[:, is_tied] = on_z.clip(1e-9), shared, on_width
    return found
