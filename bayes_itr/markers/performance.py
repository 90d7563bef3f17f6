"""A marker's four indices, and how much they owe to the assumption of independent potential outcomes."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, listing, require_number
from bayes_itr.markers.formulas import INDICES, Chances, Hazards, Numbers, chance_in_all, indices
from bayes_itr.markers.strata import Share, Stratum
from bayes_itr.notebook import card
from bayes_itr.rules.decisions import interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INDEPENDENCE = (
    "No patient shows both outcomes, so these figures assume that a patient's outcomes on the two arms are "
    "independent. No trial can check that. The bounds, least and most, hold however they depend on each other."
)
_INFORMATIVE = "Probability that positives are the likelier to benefit"
_IF_MONOTONE = "If the treatment is worse for nobody"
STRATA = ("positive", "negative")
_CORRELATIONS = tuple(np.arange(-9, 10) / 10)
_SHARED = tuple(np.arange(10) / 10)
_ROWS = pd.Index(INDICES, name="index")

# From the positive and the negative stratum, the chance of benefit in each.
type Pick = Callable[[Chances, Chances], tuple[Numbers, Numbers]]


class Performance:
    """Made by `from_rates`, `from_hazard_ratios`, `from_study` and `from_rule`.

    Attributes
    ----------
    description
        Who is marker-positive, and how the arms were compared.
    notes
        Patients left out, and reasons for doubt.
    """

    def __init__(
        self,
        strata: Sequence[Stratum],
        prevalence: Share,
        description: str,
        notes: Sequence[str] = (),
        patients: Sequence[int] | None = None,
    ) -> None:
        self._strata, self._prevalence, self._patients = strata, prevalence, patients
        self.description, self.notes = description, list(notes)
        positive, negative = (one.estimate.chances().independent for one in strata)
        if positive < negative - 1e-9:
            self.notes.append("By the estimates, it is the marker-negative patients who are the likelier to benefit.")

    def __repr__(self) -> str:
        tables = [one.to_string(float_format="{:.3f}".format, index_names=False) for one in self._tables()]
        lines = [f"{self.description} Prevalence {self.prevalence:.3f}.", tables[0], self.assumptions]
        if len(self.draws):
            lines.append(f"{_INFORMATIVE}: {self.probability_informative:.3f}.")
        lines.append(self.against_monotone or f"{_IF_MONOTONE}:\n{tables[1]}")
        return "\n".join([*lines, *self.notes])

    def _repr_html_(self) -> str:
        facts = {"Prevalence": f"{self.prevalence:.3f}", "Assumptions": self.assumptions}
        if len(self.draws):
            facts[_INFORMATIVE] = f"{self.probability_informative:.3f}"
        if notes := " ".join(filter(None, [self.against_monotone, *self.notes])):
            facts["Notes"] = notes
        return card(self.description, facts, dict(zip(("Indices", _IF_MONOTONE), self._tables(), strict=False)))

    def _tables(self) -> list[pd.DataFrame]:
        """The indices with their bounds, and the monotone method's if it applies."""
        tables = [self.summary().join(self.bounds()[["least", "most"]])]
        tables += [] if self.against_monotone else [self.monotone()]
        return [table.dropna(axis=1, how="all") for table in tables]

    @property
    def prevalence(self) -> float:
        return self._prevalence.estimate

    @property
    def assumptions(self) -> str:
        return f"{_INDEPENDENCE} {self._strata[0].estimate.caveat}"

    @property
    def effect_name(self) -> str:
        return self._strata[0].estimate.effect_name

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Each index's plug-in `estimate`, with the posterior's interval and the bootstrap's.

        `uninformative` is its value for a marker that is as often positive, but unrelated to benefit.
        """
        return self._table(_independent, level)

    def monotone(self, *, level: float = 0.95) -> pd.DataFrame:
        """As `summary`, if instead the treatment is worse than control for nobody (Huang et al.)."""
        if reason := self.against_monotone:
            raise InputError(reason)
        return self._table(lambda positive, negative: (positive.least, negative.least), level)

    @property
    def against_monotone(self) -> str | None:
        """Why the monotone method does not apply; None if it does."""
        if isinstance(self._strata[0].estimate, Hazards):
            return (
                "The monotone method needs a binary outcome. That no patient's time is worse on the treatment does "
                "not tell for how many it is better."
            )
        effects = [float(one.estimate.chances().effect) for one in self._strata]
        if min(effects) > -1e-9:
            return None
        return (
            "The monotone method would assume instead that the treatment harms nobody. It is not used, as marker-"
            f"{STRATA[np.argmin(effects)]} patients had the good outcome less often on it, by "
            f"{-100 * min(effects):.3g} per 100."
        )

    def bounds(self, *, level: float = 0.95) -> pd.DataFrame:
        """The `least` and `most` that each index can be, however a patient's two outcomes depend on each other.

        `lower` and `upper` widen them by sampling error.
        """
        least = self._table(lambda positive, negative: (positive.least, negative.most), level)
        most = self._table(lambda positive, negative: (positive.most, negative.least), level)
        columns = {
            "least": least["estimate"],
            "most": most["estimate"],
            "lower": least["lower"],
            "upper": most["upper"],
        }
        return pd.DataFrame(columns)

    def copula(self, correlations: Sequence[float] = _CORRELATIONS) -> pd.DataFrame:
        """The estimates if a normal copula with each correlation joins a patient's two outcomes."""
        for correlation in (correlations := np.atleast_1d(correlations).tolist()):
            require_number("Each correlation", correlation, above=-1, below=1)
        chances = [[one.estimate.with_copula(value) for value in correlations] for one in self._strata]
        return self._by(pd.Index(correlations, name="correlation"), chances)

    def marshall_olkin(self, shared: Sequence[float] = _SHARED) -> pd.DataFrame:
        """The estimates if each share of the smaller hazard ends a patient's time under both arms at once."""
        shared = np.atleast_1d(shared).tolist()
        if not all(isinstance(share, int | float) and 0 <= share <= 1 for share in shared):
            raise InputError(f"shared must list shares from 0 to 1, not {listing(shared)}.")
        chances = [[one.estimate.with_shock(share) for share in shared] for one in self._strata]
        return self._by(pd.Index(shared, name="shared"), chances)

    def strata(self, *, level: float = 0.95) -> pd.DataFrame:
        """The treatment's `effect` in each stratum: a difference in response rates, or a hazard ratio."""
        rows = []
        for one in self._strata:
            estimate = float(one.estimate.chances().effect)
            rows.append([estimate, *_limits(estimate, None if one.posterior is None else one.posterior.effect, level)])
        table = pd.DataFrame(rows, pd.Index(STRATA, name="marker"), ["effect", "lower", "upper"])
        return table.assign(patients=np.nan if self._patients is None else self._patients)

    @property
    def draws(self) -> pd.DataFrame:
        """Of the indices' posterior. Empty without counts."""
        found = self._sampled("posterior", _independent)
        return pd.DataFrame(None if found is None else found.T, columns=_ROWS, dtype=float)

    @property
    def probability_informative(self) -> float:
        """That marker-positive patients are the likelier to benefit, so that every index beats `uninformative`."""
        draws = self.draws
        return float((draws["ppv"] + draws["npv"] > 1).mean())

    def plot(self) -> "Figure":
        """Each index under independence, under other dependence, and between its bounds."""
        from bayes_itr.markers.figures import by_assumption

        return by_assumption(self)

    def _by(self, index: pd.Index, chances: list[list[Numbers]]) -> pd.DataFrame:
        return pd.DataFrame(indices(np.array(chances[0]), np.array(chances[1]), self.prevalence).T, index, _ROWS)

    def _sampled(self, kind: str, pick: Pick) -> np.ndarray | None:
        positive, negative = (getattr(one, kind) for one in self._strata)
        return None if positive is None else indices(*pick(positive, negative), getattr(self._prevalence, kind))

    def _table(self, pick: Pick, level: float) -> pd.DataFrame:
        chances = pick(*(one.estimate.chances() for one in self._strata))
        table = pd.DataFrame({"estimate": indices(*chances, self.prevalence)}, _ROWS)
        for kind, prefix in (("posterior", ""), ("bootstrap", "bootstrap_")):
            found = self._sampled(kind, pick)
            limits = [_limits(one, None if found is None else found[k], level) for k, one in enumerate(table.estimate)]
            table[[f"{prefix}lower", f"{prefix}upper"]] = limits
        overall = chance_in_all(*chances, self.prevalence)
        return table.assign(uninformative=indices(overall, overall, self.prevalence))


def _independent(positive: Chances, negative: Chances) -> tuple[Numbers, Numbers]:
    return positive.independent, negative.independent


def _limits(estimate: float, draws: Numbers | None, level: float) -> tuple[float, float]:
    """Stretched to hold an estimate on the edge, such as a rate of 0, which no draw reaches."""
    require_number("level", level, above=0, below=1)
    if draws is None or not len(known := np.asarray(draws)[~np.isnan(draws)]):
        return np.nan, np.nan
    lower, upper = interval(known, level)
    return float(np.fmin(lower, estimate)), float(np.fmax(upper, estimate))
