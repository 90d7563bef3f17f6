"""The posterior to be sampled, and draws from it, as plain arrays that every sampler understands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from bayes_itr.bayes.basis.basis import Basis
from bayes_itr.bayes.likelihoods import Likelihood
from bayes_itr.bayes.priors import Scales
from bayes_itr.rules.regression import Layout

MAIN, CONTRAST = 0, 1


@dataclass(frozen=True)
class Group:
    """Coefficients with one prior and one global scale: the main effects, or contrasts, of a run of columns.

    Contrasts count only the predictive columns.
    """

    name: str
    part: int
    start: int
    stop: int
    scales: Scales
    leads: Sequence[float] | float = 1.0  # by which each term's prior scale is multiplied

    @property
    def columns(self) -> slice:
        return slice(self.start, self.stop)

    def columns_in(self, layout: Layout) -> np.ndarray:
        """Among all of the model's."""
        return np.arange(layout.n_main)[layout.predictive if self.part else slice(None)][self.columns]

    @property
    def is_shrunk(self) -> bool:
        return self.scales.shrinkage is not None


@dataclass(frozen=True)
class Posterior:
    layout: Layout
    likelihood: Likelihood
    groups: Sequence[Group]  # together they cover every coefficient, in order
    columns: np.ndarray  # (column, patient), single precision
    arm: np.ndarray
    y: np.ndarray
    seen: np.ndarray  # false where `y` is a censored time
    weights: np.ndarray  # positive powers of each patient's likelihood
    basis: Basis | None = None

    def loosened(self, steps: int) -> Self:
        """With a looser prior on the interactions, or for negative `steps` a tighter one."""
        groups = [
            replace(one, scales=one.scales.loosened(steps)) if one.part and one.start else one for one in self.groups
        ]
        return replace(self, groups=groups)


@dataclass
class Draws:
    """Arrays with leading dimensions (chain, draw)."""

    coefficients: np.ndarray
    # Other variables by name: the likelihood's own, and each shrunk group's "{name}_tau" and "{name}_lambda".
    scales: dict[str, np.ndarray]
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    # Whether each transition diverged, those between the kept draws too.
    diverged: np.ndarray = field(default_factory=lambda: np.zeros(1, dtype=bool))

    def thinned(self, count: int) -> Draws:
        """About `count` in all, evenly spaced."""
        every = max(1, self.coefficients[..., 0].size // count)
        return Draws(self.coefficients[:, ::every], {name: values[:, ::every] for name, values in self.scales.items()})


class Sampler(Protocol):
    name: str

    def sample(self, draws: int, effort: int, advance: Callable[[int], None]) -> Draws:
        """Return `draws` a chain after about `effort` times the usual work, calling `advance` with draws done.

        A later call has more effort, and follows a failure to converge.
        """
