"""The distributions of the error in a survival model: the chance of no event yet is `survival(z)`."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import special

from bayes_itr.errors import require_choice

# Past this z, the extreme-value cumulative hazard goes on as a straight line, so that it never overflows.
STEEPEST = 100.0


class Family(ABC):
    name: ClassVar[str]

    @abstractmethod
    def survival(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def cumulative_hazard(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def z_at(self, cumulative_hazard: np.ndarray) -> np.ndarray: ...

    def log_hazard(self, z: np.ndarray) -> np.ndarray:
        return np.log(1e-300 - self.terms(z, np.array(False))[1])

    def log_chance(self, z: np.ndarray, width: np.ndarray) -> np.ndarray:
        """Of an error between z − width and z."""
        before = self.cumulative_hazard(z - width)
        return np.log(1e-300 - np.expm1(before - self.cumulative_hazard(z))) - before

    @abstractmethod
    def terms(self, z: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each patient's log likelihood in z, its slope, and its negative second derivative."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray: ...


class Normal(Family):
    name = "normal"

    def survival(self, z: np.ndarray) -> np.ndarray:
        return special.ndtr(-z)

    def cumulative_hazard(self, z: np.ndarray) -> np.ndarray:
        return -special.log_ndtr(-z)

    def z_at(self, cumulative_hazard: np.ndarray) -> np.ndarray:
        return -special.ndtri_exp(-cumulative_hazard)

    def terms(self, z: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hazard = np.sqrt(2 / np.pi) / special.erfcx(z / np.sqrt(2))
        return (
            np.where(seen, -(z**2 + np.log(2 * np.pi)) / 2, special.log_ndtr(-z)),
            -np.where(seen, z, hazard),
            np.where(seen, 1, np.clip(hazard * (hazard - z), 0, 1)),
        )

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(size)


class Logistic(Family):
    name = "logistic"

    def survival(self, z: np.ndarray) -> np.ndarray:
        return special.expit(-z)

    def cumulative_hazard(self, z: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, z)

    def z_at(self, cumulative_hazard: np.ndarray) -> np.ndarray:
        return cumulative_hazard + np.log(-np.expm1(-cumulative_hazard))

    def terms(self, z: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        risk, count = special.expit(z), 1.0 + seen
        return seen * z - count * np.logaddexp(0, z), seen - count * risk, count * risk * (1 - risk)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.logistic(size=size)


class Extreme(Family):
    """The smallest extreme value: z is the log of the cumulative hazard."""

    name = "extreme"

    def survival(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-np.exp(np.minimum(z, STEEPEST)))

    def cumulative_hazard(self, z: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(z, STEEPEST)) * (1 + np.maximum(z - STEEPEST, 0))

    def z_at(self, cumulative_hazard: np.ndarray) -> np.ndarray:
        return np.log(cumulative_hazard)

    def terms(self, z: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hazard = np.exp(np.minimum(z, STEEPEST))
        return seen * z - self.cumulative_hazard(z), seen - hazard, hazard

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return -rng.gumbel(size=size)


FAMILIES: dict[str, Family] = {family.name: family for family in (Normal(), Logistic(), Extreme())}
# The distribution of the time, when z is a straight line in its logarithm.
DISTRIBUTIONS: dict[str, Family] = {
    "lognormal": FAMILIES["normal"],
    "weibull": FAMILIES["extreme"],
    "loglogistic": FAMILIES["logistic"],
}


def distribution_named(name: object) -> str:
    """The key in `DISTRIBUTIONS`, from any usual spelling such as "log-normal" or "Weibull"."""
    key = "".join(filter(str.isalpha, name)).lower() if isinstance(name, str) else name
    require_choice("distribution", key if key in list(DISTRIBUTIONS) else name, DISTRIBUTIONS)
    return str(key)
