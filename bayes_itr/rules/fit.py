"""What every fitted method offers, given only its expected outcomes."""

import math
import textwrap
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from bayes_itr.errors import CovariateWarning, InputError, counted, listing
from bayes_itr.notebook import card
from bayes_itr.progress import progress_bar
from bayes_itr.rules import decisions
from bayes_itr.rules.capacity import Capacity, Rationing, read_limits
from bayes_itr.study.cohort.overlap import Overlap
from bayes_itr.study.encoding import Encoding
from bayes_itr.study.frames import TableLike, convert_to_frame
from bayes_itr.study.limits import FEWER_AT_ONCE, SMALLER_STUDY, require_memory, within_memory
from bayes_itr.study.question import Question, Threshold
from bayes_itr.study.study import Study
from bayes_itr.study.units import check_ranges

# Patients are taken in chunks of about this many (arm, patient, draw) cells, which stay in the CPU's cache.
_CHUNK_CELLS = 500_000
_LONGEST_SHOWN = 2000  # characters of a rule


class Fit(ABC):
    """A fitted rule. Each method says only how covariates become outcomes by arm."""

    # Chains and draws of a Bayesian fit; none for a point estimate.
    sample_shape: tuple[int, ...] = ()
    is_on_outcomes_scale = True  # of its benefits
    name = ""  # of a reference method

    def __init__(self, question: Question, encoding: Encoding, study: Study | None) -> None:
        self.question, self.encoding, self.study = question, encoding, study
        self.overlap: Overlap | None = None if study is None else study.overlap
        self.notes: list[str] = []

    def __repr__(self) -> str:
        question, by, names = self.question, f"{self.name}, " * bool(self.name), self.encoding.covariates.names
        return (
            f"<{type(self).__name__}: {by}for {question.outcome.name!r}; arms {listing(question.arms)} "
            f"(control {question.arms[question.control]!r}); {counted(len(names), 'covariate')}>"
        )

    def __str__(self) -> str:
        return self.rule_in_words() or repr(self)

    def _repr_html_(self) -> str:
        outcome, (facts, tables) = self.question.outcome, self._shown()
        return card(
            f"A rule for {outcome.title}, where {outcome.better} is better",
            {name: fact for name, fact in facts.items() if fact},
            tables,
        )

    def _shown(self) -> tuple[dict[str, object], dict[str, pd.DataFrame]]:
        """The facts and tables on its card."""
        rule = textwrap.shorten(
            "; ".join(self.rule_in_words().splitlines()), _LONGEST_SHOWN, placeholder=" … (print it for the rest)"
        )
        counts = np.bincount(self.choices(), minlength=len(self.question.arms))
        arms = pd.DataFrame({"recommended": counts}, pd.Index(self.question.arm_names, name="arm"))
        return {"Method": self.name, "Rule": rule, "Notes": " ".join(self.notes)}, {"The study's patients": arms}

    def rule_in_words(self) -> str:
        """The rule as it is applied, if it has a printed form."""
        return ""

    @property
    def n_draws(self) -> int:
        """Over all chains; 1 for a point estimate."""
        return math.prod(self.sample_shape)

    @abstractmethod
    def _outcomes(self, columns: np.ndarray) -> np.ndarray:
        """(arm, patient, draw): expected outcomes, or those less any baseline that all arms share.

        A method that only chooses gives any numbers that rank the arms, net of thresholds, as it does.
        """

    def recommend(
        self,
        patients: TableLike | None = None,
        threshold: Threshold | None = None,
        capacity: Capacity | None = None,
        *,
        level: float = 0.95,
        progress: bool = False,
        allow_extrapolation: bool = False,
    ) -> pd.DataFrame:
        """One row a patient, with the input's index.

        `arm` has the highest expected benefit net of `threshold` (default: the study's). `benefit`, if the
        method estimates it, is that of `benefit_arm`, the best arm besides control, before the threshold. Bayesian
        fits add its interval at `level`, the probability that `arm` is the best, and the benefit that choosing it
        is expected to forgo. `no_overlap` marks patients like whom the study had none in some arm.

        `capacity` maps arms to the share of patients who can get them. It becomes a cut-off on benefit that is fixed
        on the study's patients, so a patient's arm does not depend on who else is in `patients`.

        If most of ten or more `patients` are far outside the study's range in a covariate, its unit is probably
        another, and `InputError` is raised unless `allow_extrapolation` is true. A warning names any other covariate
        that has such values or is empty.
        """
        costs, chunks = self.question.costs(threshold), []
        learned = self._learned_for(costs)
        index, values = self._read(patients, allow_extrapolation)
        prices = learned._prices(costs, read_limits(self.question, capacity))
        with progress_bar("Recommending", len(index), progress) as advance:
            for utility in learned._utilities(values):
                chunks.append(self._decide(utility, costs, prices, level))
                advance(utility.shape[1])
        table: dict[str, Any] = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        for name in table.keys() & {"arm", "benefit_arm"}:
            table[name] = self.question.labels.to_numpy()[table[name]]
        flags = self.encoding.flags(values) | {"no_overlap": self._lacks_overlap(values)}
        return pd.DataFrame(table | flags, index=index)

    def _learned_for(self, costs: np.ndarray) -> Fit:
        """Most methods estimate benefits, which serve any threshold. Others must learn their rule again."""
        return self

    def _prices(self, costs: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """By arm, what its benefit must exceed beyond its threshold, for it to keep within its limit."""
        return self._rationing(costs, limits).prices if (limits < 1).any() else np.zeros(len(costs))

    def _rationing(self, costs: np.ndarray, limits: np.ndarray) -> Rationing:
        raise InputError(
            "This rule chooses arms without estimating benefits, so it cannot rank patients for a capacity. "
            "Use a fit that has benefit(), such as that of GLM() or frequentist.ALearning()."
        )

    def _lacks_overlap(self, values: np.ndarray) -> np.ndarray:
        if self.overlap is None:
            # Randomisation gives every kind of patient a chance of every arm.
            return np.zeros(values.shape[1], dtype=bool)
        return self.overlap.is_lacking(self.encoding, values)

    def mean_outcomes(self, values: np.ndarray) -> np.ndarray:
        """(arm, patient), averaged over draws, from (covariate, patient) as `Covariates.read` gives it."""
        return np.hstack([chunk.mean(axis=2) for chunk in self._chunks(values)])

    def own_values(self, values: np.ndarray) -> np.ndarray:
        """Of all its study's covariates, those that it reads."""
        return values

    def mean_utilities(self, study: Study) -> np.ndarray:
        """(arm, patient) for its study or a part of it, signed so that more is better."""
        return self.question.outcome.sign * self.mean_outcomes(self.own_values(study.values))

    def choices(self) -> np.ndarray:
        """The position of the arm that the rule gives each of the study's comparable patients."""
        means = self.mean_utilities(self.study_for("the rule's choices"))
        return decisions.choose(means - self.question.costs()[:, None], self.question.control)

    def _decide(self, utility: np.ndarray, costs: np.ndarray, prices: np.ndarray, level: float) -> dict[str, Any]:
        return {"arm": decisions.choose(utility.mean(axis=2) - costs[:, None], self.question.control)}

    def study_for(self, purpose: str) -> Study:
        """The patients that it was fitted to."""
        return self.whole_study(purpose).comparable

    def whole_study(self, purpose: str) -> Study:
        if self.study is None:
            raise InputError(
                f"A saved fit holds no patients, and {purpose} needs them. Load it with load(path, study=study)."
            )
        return self.study

    def _read(self, patients: TableLike | None, allow_extrapolation: bool = True) -> tuple[pd.Index, np.ndarray]:
        if patients is None:
            study = self.whole_study("scoring without a table of patients")
            return study.index, self.own_values(study.values)
        frame = convert_to_frame(patients)
        size = 8 * len(frame) * len(self.encoding.covariates.names)
        with within_memory(size, "Reading these patients", FEWER_AT_ONCE):
            values = self.encoding.covariates.read(frame)
        ranges = check_ranges(self.encoding, values)
        if ranges.wrong_units and not allow_extrapolation:
            raise InputError(
                f"{ranges.wrong_units} To score these values as they are, pass allow_extrapolation=True, or "
                "--allow-extrapolation on the command line."
            )
        for message in ranges.messages:
            warnings.warn(message, CovariateWarning, skip_file_prefixes=(str(Path(__file__).parent),))
        return frame.index, values

    def _columns(self, values: np.ndarray) -> Iterator[np.ndarray]:
        n_columns = 1 + self.encoding.n_columns
        size = _CHUNK_CELLS // (len(self.question.arms) * self.n_draws + n_columns)
        # A wide fit reads all its draws for each chunk, so it needs larger ones.
        size = max(1, size, min(256, n_columns // 4))
        for start in range(0, max(1, values.shape[1]), size):
            yield self.encoding.transform(values[:, start : start + size])

    def _chunks(self, values: np.ndarray) -> Iterator[np.ndarray]:
        return map(self._outcomes, self._columns(values))

    def _utilities(self, values: np.ndarray) -> Iterator[np.ndarray]:
        for outcomes in self._chunks(values):
            yield outcomes if self.question.outcome.sign > 0 else np.negative(outcomes, out=outcomes)

    def _labelled(self, name: str, chunks: Iterator[np.ndarray], index: pd.Index, arms: pd.Index) -> xr.DataArray:
        whole, start = self._empty(name, len(index), arm=len(arms)), 0
        for chunk in chunks:
            whole[:, start : start + chunk.shape[1]] = chunk
            start += chunk.shape[1]
        return self._label(name, whole, index, arm=arms)

    def _empty(self, name: str, n_patients: int, **first: int) -> np.ndarray:
        """(..., patient, draw), if there is memory for it. `first` has the other dimensions' sizes."""
        sizes = first | {"patient": n_patients, "draw": self.n_draws}
        task = f"{name}() of {' × '.join(counted(size, noun) for noun, size in sizes.items())}"
        way_out = f"Ask for fewer patients{' or times' * ('time' in first)} at once"
        if self.sample_shape:
            way_out += ", take fewer draws with fit.thinned(200), use predict() or recommend(), which keep no draws"
        with within_memory(8 * math.prod(sizes.values()), task, way_out):
            return np.empty([*sizes.values()])

    def _label(self, name: str, whole: np.ndarray, index: pd.Index, **last: Any) -> xr.DataArray:
        """From (..., patient, draw), with the dimensions of `last` in reverse."""
        coords: dict[str, Any] = dict(zip(("chain", "draw"), map(np.arange, self.sample_shape), strict=False))
        coords |= {"patient": index.to_flat_index().rename("patient"), **last}
        shaped = whole.T.reshape(*self.sample_shape, *whole.T.shape[1:])
        return xr.DataArray(shaped, coords=coords, dims=list(coords), name=name)


class BenefitFit(Fit):
    """A fit that estimates how much better one arm is than another, and not only which to choose."""

    def benefit(self, patients: TableLike | None = None) -> xr.DataArray:
        """Each other arm against control, signed so that positive is better. Default: the study's patients."""
        index, values = self._read(patients)
        return self._labelled("benefit", self.benefits(values), index, self.question.labels[self.question.others])

    def benefits(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """(other arm, patient, draw), some patients at a time, from (covariate, patient)."""
        return (utility[self.question.others] - utility[self.question.control] for utility in self._utilities(values))

    def cutoffs(self, threshold: Threshold | None = None, capacity: Capacity | None = None) -> dict[Any, float]:
        """The benefit over control that each other arm must exceed under `capacity`; the largest excess wins.

        Given to `recommend` as its `threshold`, they yield the same arms, also from a fit loaded without its study.
        """
        costs = self.question.costs(threshold)
        prices = self._learned_for(costs)._prices(costs, read_limits(self.question, capacity))
        if np.isinf(prices[self.question.control]):
            raise InputError("With a capacity of 0 for control, there is no cut-off on the benefit over it.")
        bars = costs + prices - prices[self.question.control]
        return {self.question.arms[arm]: float(bars[arm]) for arm in self.question.others}

    def _rationing(self, costs: np.ndarray, limits: np.ndarray) -> Rationing:
        # Patients without overlap are recommended arms too, so they take up places.
        net = self.mean_utilities(self.whole_study("a capacity")) - costs[:, None]
        rationing = Rationing.of(net, limits, self.question.control)
        for note in rationing.notes(self.question):
            warnings.warn(note, skip_file_prefixes=(str(Path(__file__).parent),))
        return rationing

    def _decide(self, utility: np.ndarray, costs: np.ndarray, prices: np.ndarray, level: float) -> dict[str, Any]:
        control = self.question.control
        net = utility.mean(axis=2) - costs[:, None] - prices[:, None]
        chosen, other = decisions.choose(net, control), decisions.best_other(net, control)
        benefit = utility[other, np.arange(len(other))]
        benefit -= utility[control]
        table = {"arm": chosen, "benefit": benefit.mean(axis=1)}
        if self.sample_shape:
            table["lower"], table["upper"] = decisions.interval(benefit, level)
            if costs.any():
                utility -= costs[:, None, None]
            table |= decisions.doubt(utility, chosen)
        return table | {"benefit_arm": other}


class OutcomeFit(BenefitFit):
    """A fit that estimates the outcome under each arm, and not only differences between arms."""

    def expected(self, patients: TableLike | None = None) -> xr.DataArray:
        """The expected outcome on its own scale under each arm. Default: the study's patients."""
        index, values = self._read(patients)
        return self._labelled("expected", self._chunks(values), index, self.question.labels)

    def predict(self, patients: TableLike | None = None) -> pd.DataFrame:
        """`expected` averaged over draws, a column an arm. It keeps no draws, so it suits any number of patients."""
        index, values = self._read(patients)
        return pd.DataFrame(self.mean_outcomes(values).T, index=index, columns=self.question.labels)


class Method[F: Fit](Protocol):
    def fit(self, study: Study, seed: int, progress: bool) -> F: ...


def is_method(method: object) -> bool:
    """scikit-learn's models have a `fit` too."""
    return not isinstance(method, type) and type(method).__module__.startswith("bayes_itr") and hasattr(method, "fit")


def least_bytes(method: Method[Any], study: Study) -> int:
    """What a fit must hold at once. A method that needs much more than the columns has a `least_bytes` of its own."""
    return method.least_bytes(study) if hasattr(method, "least_bytes") else study.column_bytes


def require_room(method: Method[Any], study: Study) -> None:
    """Refuse a fit that cannot fit in memory, before any long work that comes ahead of it."""
    require_memory(*_needs(method, study.comparable))


def _needs(method: Method[Any], study: Study) -> tuple[int, str, str]:
    way_out = f"Lower draws= or chains=. {SMALLER_STUDY}" if getattr(method, "draws", None) else SMALLER_STUDY
    return least_bytes(method, study), f"A fit of {type(method).__name__} to {study.size_in_words}", way_out


def fit_comparable[F: Fit](method: Method[F], study: Study, seed: int, progress: bool) -> F:
    """Learned from the patients who have counterparts in every arm, and ready to recommend for all."""
    with within_memory(*_needs(method, study.comparable)):
        fitted = method.fit(study.comparable, seed, progress)
    fitted.study, fitted.name = study, getattr(method, "name", fitted.name)
    return fitted
