"""Priors for groups of coefficients, on the standardised scale."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

from bayes_itr.errors import InputError, require_number


@dataclass(frozen=True)
class Scales:
    """A prior as the samplers see it: coefficient j is normal with precision 1/(τλ_j)² + 1/slab².

    τ is half-Cauchy with scale `shrinkage` and each λ_j is half-Cauchy. With no shrinkage only the slab is left.
    If the terms were screened, τ is exponential with that mean, since the many left out speak against a large one.
    """

    slab: float
    shrinkage: float | None = None
    is_screened: bool = False

    def loosened(self, steps: int) -> Scales:
        """A looser prior, or for negative `steps` a tighter one."""
        if self.shrinkage is None:
            return Scales(3.0**steps * self.slab)
        return replace(self, shrinkage=10.0**steps * self.shrinkage)


@dataclass(frozen=True)
class Horseshoe:
    """The regularised horseshoe of Piironen and Vehtari (2017): most terms do nothing, and a few may do much.

    Parameters
    ----------
    expected
        A guess at how many terms matter, which the data can overrule. Default: a quarter of them, up to 5.
        It counts as at most 90% of the terms.
    slab
        The SD of the largest standardised coefficients.
    """

    expected: float | None = None
    _: KW_ONLY
    slab: float = 2.0

    kind: ClassVar[str] = "horseshoe"

    def __post_init__(self) -> None:
        if self.expected is not None:
            require_number("expected", self.expected, above=0)
        require_number("slab", self.slab, above=1e-6, below=1e6)

    def scales(self, n_terms: int, standard_error: float) -> Scales:
        expected = min(5, n_terms / 4) if self.expected is None else min(self.expected, 0.9 * n_terms)
        return Scales(self.slab, standard_error * expected / (n_terms - expected))


@dataclass(frozen=True)
class Normal:
    """Independent normal priors with mean 0 and SD `scale` on standardised coefficients."""

    scale: float = 1.0

    kind: ClassVar[str] = "normal"

    def __post_init__(self) -> None:
        require_number("scale", self.scale, above=1e-7, below=1e7)

    def scales(self, n_terms: int, standard_error: float) -> Scales:
        return Scales(self.scale)


type Prior = Horseshoe | Normal
PRIORS: dict[str, type[Prior]] = {Horseshoe.kind: Horseshoe, Normal.kind: Normal}


def require_prior(argument: str, prior: object) -> None:
    if not isinstance(prior, Horseshoe | Normal):
        raise InputError(f"{argument} must be like Horseshoe() or Normal(scale=1), not {prior!r}.")
