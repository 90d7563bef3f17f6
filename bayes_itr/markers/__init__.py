"""How well one marker picks out the patients who benefit: its ppv, npv, sensitivity and specificity."""

from bayes_itr.markers.curves import Curve, over_cutoffs, over_frailties
from bayes_itr.markers.patients import from_rule, from_study
from bayes_itr.markers.performance import Performance
from bayes_itr.markers.published import from_hazard_ratios, from_rates
from bayes_itr.markers.request import Marker

__all__ = [
    "Curve",
    "Marker",
    "Performance",
    "from_hazard_ratios",
    "from_rates",
    "from_rule",
    "from_study",
    "over_cutoffs",
    "over_frailties",
]
