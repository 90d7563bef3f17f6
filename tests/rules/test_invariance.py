"""What should not matter does not: exactly for least squares, and within Monte Carlo error for draws."""

from dataclasses import replace

import numpy as np
import pytest

import bayes_itr as bi

RENAMED = {"placebo": 1, "drug A": 3, "drug B": 2}


def flipped(table, outcome):
    if outcome.kind == "survival":
        return table.assign(status=(table.status == "alive") * 1), {"outcome": replace(outcome, event=0)}
    if outcome.kind == "binary":
        return table, {"outcome": replace(outcome, event="no", better="lower")}
    return table.assign(score=100 - table.score), {"outcome": replace(outcome, better="lower")}


CHANGES = {
    "row order": lambda t, o: (t.sample(frac=1, random_state=0), {}),
    "arm labels": lambda t, o: (t.assign(arm=t.arm.map(RENAMED)), {"control": 1}),
    "control": lambda t, o: (t, {"control": "drug B"}),
    "units": lambda t, o: (t.assign(marker=7 - t.marker * 1e6, age=t.age / 1e4 + 5, smoker=~t.smoker), {}),
    "level labels": lambda t, o: (t.replace({"north": "z", "west": "a"}), {}),
    "flipped outcome": flipped,
}


def answer(fit, index):
    names = {code: name for name, code in RENAMED.items()}
    expected = fit.expected().sel(patient=index) * fit.question.outcome.sign
    expected["arm"] = [names.get(arm, arm) for arm in expected.arm.values]
    contrasts = expected.sel(arm=["drug A", "drug B"]) - expected.sel(arm="placebo", drop=True)
    return contrasts, fit.recommend().arm[index].map(lambda arm: names.get(arm, arm))


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_results_do_not_change_with(table, make_study, outcome, change):
    data, options = change(table, outcome)
    studies = make_study(outcome=outcome), make_study(data, **{"outcome": outcome} | options)

    twin = bi.frequentist.Cox() if outcome.kind == "survival" else bi.frequentist.GLM()
    (before, rule), (after, new_rule) = (answer(bi.fit(study, twin), table.index) for study in studies)
    assert np.allclose(before, after, atol=1e-6)
    assert rule.equals(new_rule)

    fits = [bi.fit(study, seed=seed) for seed, study in enumerate(studies)]
    (before, rule), (after, new_rule) = (answer(fit, table.index) for fit in fits)
    samples = ("chain", "draw")
    error = np.sqrt(sum(1 / fit.diagnostics.min_ess for fit in fits))
    assert (abs(before.mean(samples) - after.mean(samples)) < 4 * error * before.std(samples)).all()
    # Not SDs, which hang on the few draws in which some unlikely term is large.
    lower, upper = before.quantile([0.05, 0.95], samples)
    assert (abs(((lower < after) & (after < upper)).mean(samples) - 0.9) < 4 * error * np.sqrt(0.9 * 0.1)).all()
    assert (rule == new_rule).mean() > 0.98
    assert abs(fits[0].theta().mean() - fits[1].theta().mean()) < 4 * error * fits[0].theta().std()
