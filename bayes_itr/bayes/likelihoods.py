"""Likelihoods: how a standardised linear predictor relates to the outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from bayes_itr.errors import counted

# Each arm has its own variance, drawn towards the typical one as if by this many patients.
POOLING = 4.0
# A floor under the typical variance keeps the posterior proper when an arm's outcomes are all alike.
LEAST_VARIANCE = 1e-6

# From the standardised predictor (arm, patient, draw), which it may overwrite, to the expected outcome.
type Expectation = Callable[[np.ndarray], np.ndarray]
# (chain, draw, ...) of the model's variables, by name.
type Variables = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Likelihood(ABC):
    """The model's own linear predictor is ``centre + scale * standardised predictor``."""

    centre: float = 0.0
    scale: float = 1.0

    kind: ClassVar[str]
    is_linear: ClassVar[bool] = False  # whether the expected outcome is the predictor itself
    outcome_type: ClassVar[type] = float

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        return {}

    @property
    def notes(self) -> list[str]:
        return []

    @property
    def held(self) -> int:
        """How many extreme outcomes were held nearer to the rest."""
        return 0

    def excess(self, variables: Variables) -> np.ndarray | None:
        """(arm, draw): what holding them may have taken off each arm's mean."""
        return None

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return (y - self.centre) / self.scale

    @abstractmethod
    def standard_error(self, y: np.ndarray, seen: np.ndarray) -> float:
        """About the standard error of a standardised main effect."""

    @abstractmethod
    def expectation(self, variables: Variables) -> Expectation:
        """For these draws."""

    @abstractmethod
    def distribution(self, predictor: Any, arm: np.ndarray, seen: np.ndarray) -> Callable[..., Any]:
        """What makes the outcome's PyMC variable from its name, inside a model's context."""

    # The next two repeat `distribution` in numpy, since compiling it would take longer than a whole fit.
    @abstractmethod
    def log_density(
        self, predictor: np.ndarray, variables: Variables, arm: np.ndarray, y: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        """(patient, draw), as is the predictor."""

    @abstractmethod
    def replicate(
        self, predictor: np.ndarray, variables: Variables, arm: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """(patient, draw) of new outcomes, none of them censored."""


@dataclass(frozen=True)
class Gaussian(Likelihood):
    held: int = 0
    excess_errors: Sequence[float] = ()  # by arm: the standard error of the `excess`

    kind = "normal"
    is_linear = True

    @property
    def notes(self) -> list[str]:
        note = (
            f"For {counted(self.held, 'patient')} the outcome lies far from what the model expects. It was held nearer "
            "so that it does not drive the rule, and still counts in full towards the average outcome."
        )
        return [note] * bool(self.held)

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        return cls(float(y.mean()), float(y.std()))

    def standard_error(self, y: np.ndarray, seen: np.ndarray) -> float:
        return len(y) ** -0.5

    def expectation(self, variables: Variables) -> Expectation:
        excess = self.excess(variables)
        return self._mean if excess is None else partial(self._mean, excess=excess[:, None])

    def excess(self, variables: Variables) -> np.ndarray | None:
        if not self.held:
            return None
        draws = np.vstack(list(variables["excess"]), dtype=float)
        # Its mean is known to be 0. One wild outcome would otherwise move the rule by Monte Carlo error alone.
        return ((draws - draws.mean(axis=0)) * self.excess_errors).T

    def _mean(self, predictor: np.ndarray, excess: np.ndarray | float = 0.0) -> np.ndarray:
        predictor *= self.scale
        predictor += self.centre + excess
        return predictor

    def distribution(self, predictor: Any, arm: np.ndarray, seen: np.ndarray) -> Callable[..., Any]:
        import pymc as pm

        if self.held:
            pm.Normal("excess", dims="arm")
        typical = pm.Exponential("typical_variance", 1) + LEAST_VARIANCE
        variance = pm.InverseGamma("variance", alpha=POOLING / 2, beta=POOLING / 2 * typical, dims="arm")
        return partial(pm.Normal, mu=self.centre + self.scale * predictor, sigma=self.scale * (variance**0.5)[arm])

    def log_density(
        self, predictor: np.ndarray, variables: Variables, arm: np.ndarray, y: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        noise = _noise(variables, arm)
        z = (self.standardise(y)[:, None] - predictor) / noise
        return -(z**2) / 2 - np.log(np.sqrt(2 * np.pi) * self.scale * noise)

    def replicate(
        self, predictor: np.ndarray, variables: Variables, arm: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self._mean(rng.normal(predictor, _noise(variables, arm)))


class Logistic(Likelihood):
    kind = "logistic"
    outcome_type = int

    def standard_error(self, y: np.ndarray, seen: np.ndarray) -> float:
        return float(len(y) * y.var()) ** -0.5

    def expectation(self, variables: Variables) -> Expectation:
        return _risk

    def distribution(self, predictor: Any, arm: np.ndarray, seen: np.ndarray) -> Callable[..., Any]:
        import pymc as pm

        return partial(pm.Bernoulli, logit_p=predictor)

    def log_density(
        self, predictor: np.ndarray, variables: Variables, arm: np.ndarray, y: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        return -np.logaddexp(0, (1 - 2 * y)[:, None] * predictor)

    def replicate(
        self, predictor: np.ndarray, variables: Variables, arm: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return 1 * (rng.logistic(size=predictor.shape) < predictor)


def _noise(variables: Variables, arm: np.ndarray) -> np.ndarray:
    """(patient, draw) of standardised SDs."""
    return np.sqrt(np.vstack(list(variables["variance"])), dtype=float).T[arm]


def _risk(predictor: np.ndarray) -> np.ndarray:
    # Three times the speed of scipy's expit, since numpy's exp is vectorised.
    with np.errstate(over="ignore"):
        np.exp(np.negative(predictor, out=predictor), out=predictor)
    predictor += 1
    return np.reciprocal(predictor, out=predictor)
