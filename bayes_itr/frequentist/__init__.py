"""Frequentist reference methods, to set beside the Bayesian rule."""

from bayes_itr.frequentist.a_learning import ALearning
from bayes_itr.frequentist.aft import AFT
from bayes_itr.frequentist.boosting import Boosting
from bayes_itr.frequentist.classification import OutcomeWeighted, VirtualTwins, WeightedClassifier
from bayes_itr.frequentist.cox import Cox
from bayes_itr.frequentist.glm import GLM
from bayes_itr.frequentist.value_search import ValueSearch

Reference = GLM | AFT | Cox | ALearning | ValueSearch | WeightedClassifier | VirtualTwins | OutcomeWeighted | Boosting

__all__ = [
    "AFT",
    "GLM",
    "ALearning",
    "Boosting",
    "Cox",
    "OutcomeWeighted",
    "ValueSearch",
    "VirtualTwins",
    "WeightedClassifier",
]
