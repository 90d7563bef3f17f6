"""The keys that a plan may have, section by section."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from bayes_itr import frequentist
from bayes_itr.bayes.priors import PRIORS
from bayes_itr.errors import InputError, listing, suggestion
from bayes_itr.study.cohort.design import Observational
from bayes_itr.study.columns import loose
from bayes_itr.study.designs import Randomized
from bayes_itr.study.missing_codes import as_values, by_column
from bayes_itr.study.outcomes import OUTCOMES, Outcome

REFERENCES = {
    "glm": frequentist.GLM,
    "aft": frequentist.AFT,
    "cox": frequentist.Cox,
    "a_learning": frequentist.ALearning,
    "value_search": frequentist.ValueSearch,
    "weighted_classifier": frequentist.WeightedClassifier,
    "virtual_twins": frequentist.VirtualTwins,
    "outcome_weighted": frequentist.OutcomeWeighted,
    "boosting": frequentist.Boosting,
}
_DESIGNS = {"randomized": Randomized, "observational": Observational}


def _lower(word: Any) -> Any:
    return word.strip().lower().replace("randomised", "randomized") if isinstance(word, str) else word


def _without_cuts(names: Any) -> Any:
    names = [names] if isinstance(names, str) else names
    return dict.fromkeys(names) if isinstance(names, list) and all(isinstance(one, str) for one in names) else names


def _conditions(stated: Any) -> Any:
    if not isinstance(stated, dict) or [] in stated.values():
        raise ValueError('state a column and its value or values, as in keep = { PARAMCD = "OS" }.')
    return {name: as_values(values, "keep") for name, values in stated.items()}


_ANY_CASE = BeforeValidator(_lower)
type Word = Annotated[str, _ANY_CASE]
_ONE_OR_SEVERAL = BeforeValidator(lambda one: [one] if isinstance(one, dict) else one)
type Keep = Annotated[dict[str, list[Any]], BeforeValidator(_conditions)]
type Names = Annotated[list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, stated: Any) -> Any:
        if isinstance(stated, str) and "kind" in cls.model_fields:
            return {"kind": stated}
        for key in stated if isinstance(stated, dict) else ():
            if key not in cls.model_fields:
                way_out = suggestion(key, cls.model_fields)
                if cls is not PlanFile and key in PlanFile.model_fields:
                    way_out = "Move it above the first [section]."
                elif cls is PlanFile and key in OutcomeSection.model_fields:
                    way_out = "Move it under [outcome]."
                elif cls is PlanFile and key in DesignSection.model_fields:
                    way_out = "Move it under [design]."
                raise ValueError(f"unknown key {key!r}. {way_out}")
        return stated

    def build(self, maker: Callable[..., Any]) -> Any:
        """Call `maker` with the keys that the plan states, so that defaults are written in one place."""
        stated = {key: getattr(self, key) for key in self.model_fields_set - {"kind"}}
        if stray := stated.keys() - maker.__dataclass_fields__.keys():  # type: ignore[attr-defined]
            raise InputError(f"In the plan, {listing(sorted(stray))} does not apply to {maker.__name__}. Remove it.")
        priors = {key: one.build(PRIORS[one.kind]) for key, one in stated.items() if isinstance(one, PriorSection)}
        return maker(**stated | priors)


class OutcomeSection(Section):
    kind: Annotated[Literal["continuous", "binary", "survival"], _ANY_CASE]
    better: Annotated[Literal["higher", "lower"], _ANY_CASE]
    column: str | None = None
    time: str | None = None
    status: str | None = None
    event: Any = None
    nonevent: Any = None
    censored: Any = None
    horizon: float | None = None
    time_unit: str | None = None

    @property
    def coded_column(self) -> str | None:
        """The column that `event` is a value of."""
        return self.column if self.kind == "binary" else self.status

    def built(self) -> Outcome:
        return self.build(OUTCOMES[self.kind])


class DesignSection(Section):
    kind: Annotated[Literal["randomized", "observational"], _ANY_CASE] = "randomized"
    probabilities: Any = None
    by: str | None = None
    confounders: Names | None = None
    use: Word | None = None
    missing: Word | None = None
    least_chance: float | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> DesignSection:
        if (self.kind == "observational") != (self.confounders is not None):
            raise ValueError(
                'kind = "observational" and confounders = [...] go together. The confounders are the columns that may '
                "have influenced both the choice of arm and the outcome."
            )
        return self

    def built(self) -> Randomized | Observational:
        return self.build(_DESIGNS[self.kind])


class PriorSection(Section):
    kind: Annotated[Literal["horseshoe", "normal"], _ANY_CASE]
    expected: float | None = None
    slab: float | None = None
    scale: float | None = None


class MethodSection(Section):
    kind: Annotated[Literal["glm", "aft", "cox", "flexible_survival"] | None, _ANY_CASE] = None
    distribution: str | None = None
    scale: Word | None = None
    link: Word | None = None
    prior: PriorSection | None = None
    prognostic_prior: PriorSection | None = None
    basis: Word | None = None
    sampler: Word | None = None
    draws: int | None = None
    chains: int | None = None


class ReferenceSection(Section):
    kind: Word
    distribution: str | None = None
    variant: Word | None = None
    penalty: Word | None = None
    tuning: Word | None = None
    estimator: Word | None = None
    classifier: Word | None = None
    contrast: Word | None = None
    depth: int | None = None
    kernel: Word | None = None
    working_model: Word | None = None
    rounds: int | None = None
    power: float | None = None
    most_weight: float | None = None

    @model_validator(mode="after")
    def _is_known(self) -> ReferenceSection:
        if self.kind not in REFERENCES:
            raise ValueError(f"there is no reference method {self.kind!r}. {suggestion(self.kind, REFERENCES)}")
        return self


class MarkerSection(Section):
    column: str
    positive: Any
    cutoff: float | None = None
    arm: Any = None
    adjust: Names = []
    frailty: float | None = None
    missing: Word | None = None
    cutoffs: list[float] | None = None
    frailties: list[float] | None = None


class FileSection(Section):
    sheet: str | None = None
    encoding: str | None = None
    catalog: str | None = None
    decimal: Literal[".", ","] | None = None
    id: str | None = None
    keep: Keep = {}


class JoinSection(FileSection):
    data: str
    transposed: bool = False
    prefix: str = ""


class PlanFile(FileSection):
    data: str | None = None
    dataset: str | None = None
    join: Annotated[list[JoinSection], _ONE_OR_SEVERAL] = []
    missing_codes: Annotated[dict[str, list[Any]], BeforeValidator(by_column)] = {}
    numeric: Names = []
    outcome: OutcomeSection
    treatment: str
    control: Any
    predictive: Names
    prognostic: Names = []
    categorical: Names = []
    design: DesignSection = Field(default_factory=DesignSection)
    threshold: Any = 0.0
    missing_outcomes: Word = "refuse"
    seed: int = Field(0, ge=0)
    method: MethodSection = Field(default_factory=MethodSection)
    compare: list[ReferenceSection] | None = None
    subgroups: Annotated[dict[str, Any] | None, BeforeValidator(_without_cuts)] = None
    markers: Annotated[list[MarkerSection], _ONE_OR_SEVERAL] = []
    labels: dict[str, str] = {}
    units: dict[str, str] = {}
    arm_labels: dict[str, str] = {}

    @model_validator(mode="after")
    def _is_consistent(self) -> PlanFile:
        if self.data is None and (stray := self.model_fields_set & {"sheet", "encoding", "catalog", "decimal"}):
            raise ValueError(f'{listing(sorted(stray))} applies only to data = "file". Remove it.')
        if both := [name for name in self.numeric if loose(name) in map(loose, self.categorical)]:
            raise ValueError(f"{listing(both)} is both numeric and categorical. Choose one.")
        return self
