"""Whether a fit's residuals bear out its intervals and its gain."""

from dataclasses import dataclass

import numpy as np

from bayes_itr.bayes.posterior import Draws, Posterior
from bayes_itr.rules.decisions import choose
from bayes_itr.scores.observed import weighted_outcomes
from bayes_itr.scores.values import aipwe
from bayes_itr.study.outcomes import Survival
from bayes_itr.study.study import Study

# A ratio of variances below this is chance, or too small to mislead.
_UNEVEN = 1.5
_DRAWS = 100


@dataclass(frozen=True)
class Residuals:
    spread: float = 1.0  # their SD, as a share of the outcome's
    understatement: float = 1.0  # by what factor the intervals of the interactions should be wider
    shortfall: float = 0.0  # by how much the observed times fall short of the rule's gain, if clearly


def check_residuals(study: Study, posterior: Posterior, draws: Draws) -> Residuals:
    if isinstance(study.outcome, Survival):
        return Residuals(shortfall=_shortfall(study, posterior, draws))
    if posterior.likelihood.is_linear:
        return _check_noise(posterior, study.y, draws.coefficients.mean(axis=(0, 1), dtype=float))
    return Residuals()


def _shortfall(study: Study, posterior: Posterior, draws: Draws) -> float:
    """The doubly robust correction to Θ, if it is over two standard errors below 0.

    A survival model weighs early and late events alike, but early ones cost more time. If a marker's effect
    changes over time, the model can find a gain that the restricted times themselves do not show.
    """
    some, question, patients = draws.thinned(_DRAWS), study.question, np.arange(len(study))
    predictor = posterior.layout.predictor(posterior.columns, some.coefficients.reshape(-1, posterior.layout.size))
    means = posterior.likelihood.expectation(some.scales)(predictor).mean(axis=2, dtype=float)
    net = question.outcome.sign * means - question.costs()[:, None]
    chosen, best = choose(net, question.control), choose(net.mean(axis=1), question.control)
    outcome, weights = weighted_outcomes(study)
    corrections = question.outcome.sign * (aipwe(outcome, weights, study.arm, study.probabilities, means.T) - means.T)
    scores = corrections[patients, chosen] - corrections[:, best]
    return float(-scores.mean()) if scores.sum() < -2 * np.sqrt(scores @ scores) else 0.0


def _check_noise(posterior: Posterior, y: np.ndarray, coefficients: np.ndarray) -> Residuals:
    """Compare the sandwich variance with the model's, along the interactions that were found.

    They part when the patients with the most extreme markers are also the noisiest. The sandwich is of `y`, with no
    outcome held, since a few large ones may be just what an arm does for some patients.
    """
    layout, arm = posterior.layout, posterior.arm
    predictor = layout.predictor(posterior.columns, coefficients[None])[arm, np.arange(len(arm)), 0]
    squares = (posterior.likelihood.standardise(posterior.y) - predictor) ** 2
    spread = float(np.sqrt(squares.mean()))
    slopes = layout.split(coefficients)[1][:, 1:]
    if not slopes.size:
        return Residuals(spread)
    influence = posterior.weights * ((slopes @ posterior.columns[layout.predictive][1:]) ** 2).sum(axis=0)
    # An extreme patient pulls the line towards themselves, which hides part of their residual.
    leverage = np.minimum(influence / (np.bincount(arm, influence)[arm] + 1e-300), 0.9)
    typical = (np.bincount(arm, squares) / np.bincount(arm))[arm]
    unheld = (posterior.likelihood.standardise(y) - predictor) ** 2
    ratio = influence @ (unheld / (1 - leverage) ** 2) / (influence @ typical + 1e-300)
    return Residuals(spread, float(np.sqrt(ratio)) if ratio > _UNEVEN else 1.0)
