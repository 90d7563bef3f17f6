"""Which coefficients share a prior and a global scale."""

from dataclasses import replace

import numpy as np

from bayes_itr.bayes.basis.search import Found
from bayes_itr.bayes.basis.terms import KINDS
from bayes_itr.bayes.posterior import CONTRAST, MAIN, Group
from bayes_itr.bayes.priors import Horseshoe, Prior, Scales
from bayes_itr.rules.regression import Layout
from bayes_itr.study.study import Study

# For the intercept and arm effects: 5 outcome SDs, or 5 on the log-odds scale, shrinks nothing that is real.
UNSHRUNK = Scales(5.0)
_DENSE_REACH = 10
_PARTS = ("prognostic", "predictive")


def prior_groups(
    study: Study, layout: Layout, priors: tuple[Prior, Prior], error: float, found: Found | None
) -> list[Group]:
    """`priors` are by part, and `error` is about the standard error of a main effect."""
    groups = [Group("intercept", MAIN, 0, 1, UNSHRUNK), Group("arm_effect", CONTRAST, 0, 1, UNSHRUNK)]

    def add(name: str, part: int, size: int, scales: Scales) -> Group:
        start = max(group.stop for group in groups if group.part == part)
        groups.append(Group(name, part, start, start + size, scales))
        return groups[-1]

    # A difference between two arms' slopes is that much less precise than their average.
    errors = error, error * (2 * layout.n_arms) ** 0.5
    for part, count in enumerate((study.encoding.n_columns, study.encoding.n_predictive)):
        if not count:
            continue
        prior = priors[part]
        lines = add(_PARTS[part], part, count, prior.scales(count, errors[part]))
        for name, size in study.adjustment.sizes.items() if study.adjustment and part == MAIN else ():
            if size:
                # Shrinking the propensity would leak confounding into the arms' effects.
                add(name, MAIN, size, UNSHRUNK if name == "propensity" else prior.scales(size, error))
        if found is None:
            continue
        if (dense := found.dense[part]) and prior == Horseshoe():
            # With so large a global scale, nearly every slope has the slab for its prior.
            groups[groups.index(lines)] = replace(lines, scales=Scales(dense, _DENSE_REACH * dense))
        elif lines.scales.shrinkage is not None:
            leads = 1 + found.leads[part, lines.columns] * errors[part] / lines.scales.shrinkage
            groups[groups.index(lines)] = replace(lines, leads=leads.round(3).tolist())
        kinds = found.basis.terms["kind"][found.basis.is_predictive | (part == MAIN)]
        for kind, size in zip(*np.unique(kinds, return_counts=True), strict=True):
            scales = Scales(lines.scales.slab, errors[part], is_screened=True)
            group = add(f"{_PARTS[part]}_{KINDS[kind]}", part, int(size), scales)
            groups[-1] = replace(group, leads=found.leads[part, group.columns_in(layout)].tolist())
    return groups
