"""Penalised A-learning (Lu, Zhang and Zeng 2013): the benefit is modelled, and the baseline may be wrong."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd

from bayes_itr.errors import InputError, require_choice
from bayes_itr.parallel import one_thread_each
from bayes_itr.rules import linear
from bayes_itr.rules.fit import BenefitFit
from bayes_itr.rules.regression import Layout
from bayes_itr.scores.kaplan_meier import KaplanMeier
from bayes_itr.scores.observed import follow_up_notes, weighted_outcomes
from bayes_itr.study import designs
from bayes_itr.study.outcomes import require_survival
from bayes_itr.study.study import Study
from bayes_itr.study.times import positive_times

PENALTIES = ("lasso", "adaptive_lasso", "scad", "elastic_net", "ridge")


def is_wide(study: Study, informative: np.ndarray) -> bool:
    """Whether there are fewer than two informative patients for each coefficient."""
    return 2 * Layout.of(study.question, study.encoding).size > int(informative.sum())


@dataclass(frozen=True)
class ALearning:
    """Regress the outcome, less a baseline, on (1, covariates) × (arm − its probability), with a penalty.

    A survival time is cut off at the horizon and weighted for censoring, so benefits are in restricted mean time.

    Parameters
    ----------
    penalty
        ``"lasso"`` (the default), ``"adaptive_lasso"``, ``"scad"``, ``"elastic_net"`` or ``"ridge"``.
    tuning
        ``"cv"`` (the default) for five-fold cross-validation, or ``"bic"``.
    variant
        ``"geng"`` is the published recipe for survival, with the adaptive lasso and BIC by default. Its benefits
        are in log time, and it counts only patients with an event, so it serves to reproduce, not to decide.
    """

    penalty: str | None = None
    tuning: str | None = None
    _: KW_ONLY
    variant: str | None = None

    def __post_init__(self) -> None:
        if self.variant is not None:
            require_choice("variant", self.variant, ("geng",))
        defaults = ("adaptive_lasso", "bic") if self.variant else ("lasso", "cv")
        for name, choices, default in zip(("penalty", "tuning"), (PENALTIES, ("cv", "bic")), defaults, strict=True):
            if getattr(self, name) is None:
                object.__setattr__(self, name, default)
            require_choice(name, getattr(self, name), choices)

    @property
    def name(self) -> str:
        recipe = "Geng's recipe, " if self.variant else ""
        return f"A-learning ({recipe}{str(self.penalty).replace('_', ' ')}, {str(self.tuning).upper()})"

    @one_thread_each()
    def fit(self, study: Study, seed: int, progress: bool) -> ALearningFit:
        from bayes_itr.frequentist.penalties import FOLDS, Regression

        outcome, weights = _as_geng(study) if self.variant else weighted_outcomes(study)
        # The published BIC counts censored patients too.
        known, question = np.flatnonzero((weights > 0) | bool(self.variant)), study.question
        wide, root = is_wide(study, weights > 0), np.sqrt(weights[known] / weights[known].mean())
        # Every one of three or more arms gets its own terms, so that the penalty favours no control.
        arms = question.others if len(study.arms) == 2 or self.variant else list(range(len(study.arms)))
        columns = study.encoding.transform(study.values, np.float32 if wide else float)
        if len(known) < len(study):
            columns = columns[:, known]
        columns *= root.astype(columns.dtype)
        width = 1 + study.encoding.n_predictive
        chances = designs.observed_shares(study.arm) if self.variant else study.probabilities
        surprise = ((study.arm[:, None] == arms) - chances[:, arms])[known]
        spread = np.sqrt(np.mean(surprise**2, axis=0))
        x = np.vstack([columns[:width] * arm.astype(columns.dtype) for arm in (surprise / spread).T]).T
        unit = outcome[known].std() or 1.0
        y = root * (outcome[known] - outcome[known].mean()) / unit
        # Dealt out arm by arm, so that every fold has its share of each.
        folds = np.empty(len(y), dtype=int)
        folds[np.lexsort((np.random.default_rng(seed).random(len(y)), study.arm[known]))] = np.arange(len(y)) % FOLDS

        if self.variant:
            columns = columns[:1]
        if wide and len(columns) > 1:
            # Held-out predictions, since a baseline fitted to a patient would absorb some of their benefit.
            baseline = Regression(columns.T, y, np.array([0]), "lasso", wide).by_cross_validation(folds)[1]
        else:
            design = columns.T if wide else np.hstack([columns.T, x])
            baseline = np.linalg.lstsq(design, y)[0][: len(columns)] @ columns
        # The published adaptive lasso penalises the arm effects too, by their least-squares estimates.
        as_published = self.penalty == "adaptive_lasso" and not wide
        free = np.arange(0 if as_published else len(arms)) * width
        regression = Regression(x, y - baseline, free, str(self.penalty), wide)
        found = regression.by_bic() if self.tuning == "bic" else regression.by_cross_validation(folds)[0]
        by_arm = np.zeros((len(study.arms), width))
        by_arm[arms] = found.reshape(len(arms), width) * unit / spread[:, None]
        return (GengFit if self.variant else ALearningFit)(study, by_arm[question.others] - by_arm[question.control])


def _as_geng(study: Study) -> tuple[np.ndarray, np.ndarray]:
    """Log time, and the weights of the review's equation 10 as printed: event / G(time), from one curve for all."""
    require_survival(study.outcome, 'variant="geng"', "ALearning() without it")
    _refuse_threshold(study.question.costs())
    weights = np.zeros(len(study))
    weights[study.seen] = 1 / KaplanMeier(study.y, ~study.seen).at(study.y[study.seen])
    return np.log(positive_times(study.y)), weights


def _refuse_threshold(costs: np.ndarray) -> None:
    if costs.any():
        raise InputError(
            'With variant="geng" benefits are in log time, so a threshold in units of time cannot apply. '
            "Use ALearning() without the variant, or no threshold."
        )


class ALearningFit(BenefitFit):
    def __init__(self, study: Study, contrasts: np.ndarray) -> None:
        super().__init__(study.question, study.encoding, study)
        self._contrasts = contrasts  # (other arm, predictive column), against control
        self.notes += follow_up_notes(study)

    def rule_in_words(self) -> str:
        return linear.benefit_formulas(self.question, self.encoding, self._contrasts)

    def _outcomes(self, columns: np.ndarray) -> np.ndarray:
        return linear.by_arm(self._contrasts, columns, self.question.control)[..., None]

    def coefficients(self) -> pd.DataFrame:
        """The arm effects and interactions, in the covariates' own units. A penalised estimate has no interval."""
        return linear.coefficient_table(self.question, self.encoding, self._contrasts)


class GengFit(ALearningFit):
    """Its benefits are differences in log time."""

    is_on_outcomes_scale = False

    def _decide(
        self, utility: np.ndarray, costs: np.ndarray, prices: np.ndarray, level: float
    ) -> dict[str, np.ndarray]:
        _refuse_threshold(costs)
        return super()._decide(utility, costs, prices, level)
