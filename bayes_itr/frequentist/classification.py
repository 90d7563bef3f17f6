"""Rules by classification (Zhang et al. 2012), with virtual twins and outcome-weighted learning as cases."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

from bayes_itr.errors import InputError, require_choice, require_count
from bayes_itr.frequentist import classifiers
from bayes_itr.frequentist.choices import ChoiceFit, Learner
from bayes_itr.rules.fit import BenefitFit, is_method
from bayes_itr.scores import contrasts
from bayes_itr.scores.contrasts import Scores
from bayes_itr.study.estimators import require_estimator, weights_argument
from bayes_itr.study.study import Study

CLASSIFIERS = {"tree": "tree", "cart": "tree", "svm": "SVM", "kernel_svm": "kernel SVM", "adaboost": "AdaBoost"}
CONTRASTS = {"aipwe": "AIPWE", "ipwe": "IPWE", "regression": "regression", "forest": "forest"}
_DEPTH, _DEEPEST = 3, 10


@dataclass(frozen=True)
class WeightedClassifier:
    """Estimate each patient's contrast between arms, then classify patients by its sign, weighted by its size.

    Parameters
    ----------
    classifier
        ``"tree"`` (or ``"cart"``), ``"svm"``, ``"kernel_svm"``, ``"adaboost"``, or any scikit-learn classifier.
    contrast
        ``"aipwe"``, ``"ipwe"``, ``"regression"``, ``"forest"``, or any method that estimates benefits.
    outcome_model
        For ``"aipwe"`` and ``"regression"``: a scikit-learn regressor, fitted to each arm. Default: ridge regression.
    depth
        For ``"tree"``: the most cuts on the way to a leaf. Default: 3.
    """

    classifier: Any = "tree"
    contrast: Any = "aipwe"
    _: KW_ONLY
    outcome_model: Any = None
    depth: int | None = None

    def __post_init__(self) -> None:
        for argument, choices in (("classifier", CLASSIFIERS), ("contrast", CONTRASTS)):
            if isinstance(stated := getattr(self, argument), str):
                object.__setattr__(self, argument, stated.lower())
                require_choice(argument, stated.lower(), choices)
        if not isinstance(self.classifier, str):
            require_estimator("classifier", self.classifier, "classifier", "GradientBoostingClassifier()")
        if not (isinstance(self.contrast, str) or is_method(self.contrast)):
            raise InputError(
                f'contrast must be like "aipwe" or frequentist.ALearning(), not {self.contrast!r:.80}. '
                "A scikit-learn regressor goes under outcome_model=."
            )
        if self.outcome_model is not None:
            require_estimator("outcome_model", self.outcome_model, "regressor", "RandomForestRegressor()")
            if self.contrast not in ("aipwe", "regression"):
                raise InputError('outcome_model serves only the contrasts "aipwe" and "regression". Remove it.')
        if self.depth is not None:
            _require_depth(self.depth)
            if self.classifier not in ("tree", "cart"):
                raise InputError('depth serves only classifier="tree". Remove it.')

    @property
    def name(self) -> str:
        classifier = (
            CLASSIFIERS[self.classifier] if isinstance(self.classifier, str) else type(self.classifier).__name__
        )
        contrast = CONTRASTS[self.contrast] if isinstance(self.contrast, str) else type(self.contrast).__name__
        return f"Weighted classifier ({classifier}{f' of depth {self.depth}' * bool(self.depth)}, {contrast})"

    def fit(self, study: Study, seed: int, progress: bool) -> ChoiceFit:
        fitted = ChoiceFit(study, self.scores(study, seed), self.learner, seed)
        if not (isinstance(self.classifier, str) or weights_argument(self.classifier)):
            fitted.notes.append("The classifier takes no weights, so it got patients in proportion to theirs.")
        return fitted

    @property
    def learner(self) -> Learner:
        if not isinstance(self.classifier, str):
            return partial(classifiers.by_any, self.classifier)
        if self.classifier.endswith("svm"):
            return partial(classifiers.by_svm, "linear" if self.classifier == "svm" else "rbf")
        if self.classifier == "adaboost":
            return classifiers.by_adaboost
        return partial(classifiers.by_tree, self.depth or _DEPTH)

    def scores(self, study: Study, seed: int) -> Scores:
        match self.contrast:
            case "aipwe":
                return contrasts.doubly_robust(study, self.outcome_model, seed)
            case "ipwe":
                return contrasts.weighted(study)
            case "regression":
                return contrasts.by_regression(study, self.outcome_model, seed)
            case "forest":
                return contrasts.by_forest(study, seed)
        fitted = self.contrast.fit(study, seed, False)
        if not fitted.is_on_outcomes_scale:
            raise InputError(f"{self.contrast.name} gives no benefits on the outcome's scale, so it is no contrast.")
        return Scores(fitted.mean_outcomes(study.values).T, fitted.notes)


@dataclass(frozen=True)
class VirtualTwins:
    """Forests predict each patient under every arm, and a tree of up to `depth` cuts sums that up (Foster et al. 2011).

    Without a threshold, the tree divides patients by the sign of their benefit, however small it is.
    """

    depth: int = _DEPTH

    name: ClassVar[str] = "Virtual twins"

    def __post_init__(self) -> None:
        _require_depth(self.depth)

    def fit(self, study: Study, seed: int, progress: bool) -> VirtualTwinsFit:
        method = WeightedClassifier("tree", "forest", depth=self.depth)
        return VirtualTwinsFit(study, method.scores(study, seed), method.learner, seed)


class VirtualTwinsFit(ChoiceFit, BenefitFit):
    """A patient's benefit is the forests' average over their leaf."""

    is_on_outcomes_scale = True


@dataclass(frozen=True)
class OutcomeWeighted:
    """An SVM of the arms that patients got, weighted by their outcome over their propensity (Zhao et al. 2012).

    A patient who did worse than average counts for another arm instead. `kernel` is ``"linear"`` or ``"rbf"``.
    """

    kernel: str = "linear"

    def __post_init__(self) -> None:
        require_choice("kernel", self.kernel, ("linear", "rbf"))

    @property
    def name(self) -> str:
        return f"Outcome-weighted learning ({self.kernel})"

    def fit(self, study: Study, seed: int, progress: bool) -> ChoiceFit:
        return WeightedClassifier("svm" if self.kernel == "linear" else "kernel_svm", "ipwe").fit(study, seed, progress)


def _require_depth(depth: int) -> None:
    require_count("depth", depth, 1)
    if depth > _DEEPEST:
        raise InputError(f"depth must be at most {_DEEPEST}, not {depth:,}.")
