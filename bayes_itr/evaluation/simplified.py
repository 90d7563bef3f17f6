"""`Simplified`: fitting and then simplifying as one method, so that the two are validated together."""

from dataclasses import KW_ONLY, dataclass

from bayes_itr.bayes.method import BayesianMethod
from bayes_itr.bayes.models import default_method
from bayes_itr.errors import InputError
from bayes_itr.rules.gain import PosteriorFit
from bayes_itr.rules.short.rule import ShortRule
from bayes_itr.rules.short.search import KEEP, LONGEST, Brevity
from bayes_itr.study.study import Study


@dataclass(frozen=True)
class Simplified:
    """The short rule of a Bayesian `method`, by default that of `fit`. The other options are those of `simplify`."""

    method: BayesianMethod | None = None
    keep: float = KEEP
    _: KW_ONLY
    form: str = "any"
    longest: int = LONGEST

    def __post_init__(self) -> None:
        if not isinstance(self.method, BayesianMethod | None):
            raise InputError(f"Simplified needs a Bayesian method such as GLM(), or None, not {self.method!r}.")
        Brevity(self.keep, self.form, self.longest)

    def model(self, study: Study) -> BayesianMethod:
        return self.method or default_method(study.outcome)

    def least_bytes(self, study: Study) -> int:
        return self.model(study).least_bytes(study)

    def fit(self, study: Study, seed: int, progress: bool) -> ShortRule:
        return self.model(study).fit(study, seed, progress).simplify(self.keep, form=self.form, longest=self.longest)

    def shortened(self, full: PosteriorFit) -> ShortRule:
        """For refits, which give no warnings."""
        return ShortRule(full, Brevity(self.keep, self.form, self.longest))
