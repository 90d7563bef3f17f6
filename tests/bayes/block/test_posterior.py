"""The block sampler draws from the PyMC model's posterior. benchmarks/mutations.py shows that these tests can fail."""

from dataclasses import replace

import numpy as np
import nutpie
import pymc as pm
import pytest
from scipy import stats

import bayes_itr as bi
from bayes_itr.bayes import variables
from bayes_itr.bayes.block import focus
from bayes_itr.bayes.block.chain import Chain, as_draws, new_record
from bayes_itr.bayes.block.rows import prepare
from bayes_itr.bayes.block.sampler import BlockSampler
from bayes_itr.bayes.diagnostics import rhat_and_ess
from bayes_itr.bayes.event_times import EventTimes
from bayes_itr.bayes.model import build_model
from bayes_itr.bayes.posterior import CONTRAST, MAIN, Group
from bayes_itr.bayes.priors import Scales

SURVIVAL = {
    "lognormal": bi.AFT("lognormal"),
    "weibull": bi.AFT("weibull"),
    "flexible": bi.FlexibleSurvival(link="odds"),
    "flexible with ties": bi.FlexibleSurvival(link="odds"),
    "probit with ties": bi.FlexibleSurvival(link="probit"),
    "cox with ties": bi.Cox(),
}


def small_posterior(kind, n_arms, patients, weighted=False):
    """Correlated markers, unequal arms, a marker that is only prognostic, and groups of every prior."""
    effects = [lambda x: 0.3 + 0.8 * x.x2, lambda x: -0.6 * x.x4][: n_arms - 1]
    options = {"effects": effects, "allocation": [0.35, 0.65] if n_arms == 2 else [0.25, 0.45, 0.3], "correlation": 0.8}
    options |= {"kind": "survival", "censoring": 0.5, "horizon": 0.7} if kind in SURVIVAL else {"kind": kind}
    trial = bi.simulate.trial(patients, 7, seed=1, **options)
    if "ties" in kind:
        # Events and censorings at time 0 and at one visit, among others that do not tie.
        trial.data["y"] = np.select([trial.data.y < 0.1, trial.data.y.between(0.3, 0.6)], [0, 0.6], trial.data.y)
    study = trial.study(predictive=trial.covariates[:6], prognostic=["x7"])
    posterior = SURVIVAL.get(kind, bi.GLM()).posterior(study)
    groups = [
        Group("intercept", MAIN, 0, 1, Scales(1)),
        Group("arm_effect", CONTRAST, 0, 1, Scales(1)),
        Group("prognostic", MAIN, 1, 7, Scales(1, 0.15)),
        Group("adjustment", MAIN, 7, 8, Scales(0.5)),
        Group("predictive", CONTRAST, 1, 3, Scales(1, 0.2)),
        Group("screened", CONTRAST, 3, 5, Scales(1, 0.5, is_screened=True), leads=[0.2, 1.0]),
        Group("other", CONTRAST, 5, 7, Scales(0.7, 0.1)),
    ]
    weights = np.resize([1, 0.4, 2.5], patients) if weighted else posterior.weights
    # The marker without contrasts comes before one that has them, as on a flexible basis.
    return replace(posterior, groups=groups, weights=weights, layout=replace(posterior.layout, further=(7,)))


def model_of(posterior):
    coords = {f"{group.name}_term": range(group.start, group.stop) for group in posterior.groups}
    arms = range(posterior.layout.n_arms)
    return build_model(posterior, coords | {"arm": arms, "contrast": arms[1:]} | posterior.likelihood.coordinates)


def quantities(posterior, draws):
    """(quantity, chain, draw): coefficients, scales, and some patients' benefits."""
    shape = draws.coefficients.shape[:2]
    flat = draws.coefficients.reshape(-1, posterior.layout.size)
    mean = posterior.likelihood.expectation(draws.scales)(
        posterior.layout.predictor(posterior.columns[:, :3].astype(float), flat)
    )
    parts = [draws.coefficients, *(draws.scales[name] for name in sorted(draws.scales)), (mean[1:] - mean[0]).T]
    parts[-1] = parts[-1].reshape(*shape, -1)
    return np.moveaxis(np.concatenate([part.reshape(*shape, -1) for part in parts], axis=2), 2, 0)


def largest_gap(first, second):
    """The largest difference in the share of draws below a decile or the median, in Monte Carlo errors."""
    gaps = []
    for cut in np.quantile(np.concatenate([first, second], axis=2), [0.1, 0.5, 0.9], axis=(1, 2)):
        below = [(draws <= cut[:, None, None]).reshape(len(cut), 40, -1).mean(axis=2) for draws in (first, second)]
        gaps.append(stats.ttest_ind(*below, axis=1).statistic)
    return np.abs(gaps).max()


def short_run(posterior, seed):
    """19 nearly independent draws."""
    if isinstance(posterior.likelihood, EventTimes):
        return BlockSampler(posterior, 1, np.random.SeedSequence(seed), 19 * 12).sample(19, 1, lambda steps: None)
    chain = Chain(prepare(posterior), np.random.default_rng(seed))
    watch, record = focus.Watch(chain.data), new_record(posterior, (19,))
    chain.run(focus.initial_focus(posterior, chain.data, chain.state), 5, record)
    watch.look(chain.state)
    chain.run(focus.learned_focus(posterior, chain.data, [watch]), 12, record)
    return as_draws(posterior, record._make(array[None] for array in record), chain.rng)


def by_block(posterior, draws=None):
    draws = draws or (5000 if isinstance(posterior.likelihood, EventTimes) else 10_000)
    return BlockSampler(posterior, 4, np.random.SeedSequence(1), 8 * draws).sample(draws, 1, lambda steps: None)


@pytest.mark.parametrize(
    ("kind", "n_arms"),
    [
        ("binary", 2),
        ("flexible with ties", 3),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ("continuous", 2),
                ("continuous", 3),
                ("binary", 3),
                ("weibull", 2),
                ("lognormal", 3),
                ("cox with ties", 2),
            ]
        ),
    ],
)
def test_agrees_with_a_long_nuts_run(kind, n_arms):
    posterior = small_posterior(kind, n_arms, 90, weighted=n_arms == 3)
    compiled = nutpie.compile_pymc_model(model_of(posterior))
    # A survival model's gradient costs several times as much.
    draws, care = (2500, 0.95) if kind in SURVIVAL else (6000, 0.98)
    trace = nutpie.sample(compiled, draws=draws, tune=800, chains=4, target_accept=care, seed=1, progress_bar=False)
    values = {name: array.values for name, array in trace["posterior"].data_vars.items()}
    nuts = quantities(posterior, variables.flattened(posterior.layout, posterior.groups, values))
    assert rhat_and_ess(nuts)[1].min() > draws / 3
    assert largest_gap(quantities(posterior, by_block(posterior)), nuts) < 4.2


@pytest.mark.parametrize(
    ("kind", "n_arms"),
    [
        ("continuous", 3),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [("continuous", 2), ("binary", 2), ("binary", 3), ("flexible", 2), ("weibull", 3)]
        ),
    ],
)
def test_simulation_based_calibration_gives_uniform_ranks(kind, n_arms, uncompiled):
    posterior, trials = small_posterior(kind, n_arms, 40), 500 if kind in SURVIVAL else 1500
    model = model_of(posterior)
    drawn = pm.draw(list(model.named_vars.values()), trials, random_seed=1)
    prior = {name: values[None] for name, values in zip(model.named_vars, drawn, strict=True)}
    truth = quantities(posterior, variables.flattened(posterior.layout, posterior.groups, prior))[:, 0]

    ranks, lost = [], np.random.default_rng(1).uniform(0.05, 3, 40) if kind in SURVIVAL else np.inf
    for trial, y in enumerate(prior["outcome"][0]):
        simulated = replace(posterior, y=np.minimum(y, lost), seen=y <= lost)
        draws = quantities(posterior, short_run(simulated, trial))
        ranks.append((draws[:, 0] < truth[:, trial, None]).sum(axis=1))
    counts = np.array([np.bincount(of_one // 2, minlength=10) for of_one in np.transpose(ranks)])
    assert stats.chisquare(counts, axis=1).pvalue.min() > 0.005 / len(counts)


@pytest.mark.parametrize("kind", ["continuous", "binary", pytest.param("flexible", marks=pytest.mark.long), "weibull"])
def test_moves_on_a_part_of_the_columns_agree_with_moves_on_all(kind, monkeypatch):
    posterior = small_posterior(kind, 3, 90)
    whole = quantities(posterior, by_block(posterior, 10_000))
    # As on wide data, where the joint draw samples columns and the trajectory takes the leading ones.
    monkeypatch.setattr(focus, "_JOINT_SPARSE", 9)
    monkeypatch.setattr(focus, "_JOINT_DENSE", 0)
    monkeypatch.setattr(focus, "_LEADING_IF_WIDE", 2)
    assert largest_gap(whole, quantities(posterior, by_block(posterior, 10_000))) < 4.2


@pytest.mark.parametrize("kind", ["continuous", "binary", "lognormal"])
def test_a_weight_of_two_is_a_patient_counted_twice(kind):
    posterior = small_posterior(kind, 2, 60)
    rows = np.append(np.arange(60), np.arange(30))
    parts = {name: getattr(posterior, name)[..., rows] for name in ("columns", "arm", "y", "seen")}
    repeated = replace(posterior, **parts, weights=np.ones(90))
    weighted = replace(posterior, weights=np.bincount(rows).astype(float))
    assert largest_gap(*(quantities(posterior, by_block(one)) for one in (weighted, repeated))) < 4.2


@pytest.mark.parametrize(
    "kind", ["probit with ties", *(pytest.param(kind, marks=pytest.mark.long) for kind in ("continuous", "binary"))]
)
def test_pymc_samples_the_same_posterior_with_the_step_method(kind):
    posterior = small_posterior(kind, 3, 90)
    with model_of(posterior):
        trace = pm.sample(2000, step=bi.BlockStep(), tune=300, chains=4, cores=1, random_seed=1, progressbar=False)
    values = {name: array.values for name, array in trace["posterior"].data_vars.items()}
    stepped = quantities(posterior, variables.flattened(posterior.layout, posterior.groups, values))
    assert largest_gap(stepped, quantities(posterior, by_block(posterior))) < 4.2


def test_the_step_method_refuses_a_changed_model():
    with model_of(small_posterior("continuous", 2, 40)) as model:
        pm.Potential("extra", model["intercept"])
        with pytest.raises(bi.InputError, match="unchanged model"):
            bi.BlockStep()


def test_tiny_weights_give_the_exact_logistic_posterior():
    trial = bi.simulate.trial(2000, 2, kind="binary", baseline=-1, effects=[2], seed=1)
    posterior = replace(bi.GLM().posterior(trial.study(predictive=[])), weights=np.resize([0.003] * 99 + [1], 2000))
    intercept, effect = np.meshgrid(np.linspace(-5, 5, 300), np.linspace(-5, 9, 300))
    density = -(intercept**2 + effect**2) / 50
    for arm in (0, 1):
        own, predictor = posterior.weights * (posterior.arm == arm), intercept + (arm - 0.5) * effect
        density += own @ posterior.y * predictor - own.sum() * np.logaddexp(0, predictor)
    exact = np.average(effect, weights=np.exp(density - density.max()))
    assert by_block(posterior, 600).coefficients[..., 1].mean() == pytest.approx(exact, abs=0.06)


def test_every_chain_reaches_a_strong_effect_in_warm_up_under_the_stand_in():
    trial = bi.simulate.trial(2000, 1500, kind="survival", distribution="weibull", baseline=lambda x: x.x1, seed=3)
    sampler = BlockSampler(
        bi.FlexibleSurvival(link="hazards").posterior(trial.study()), 8, np.random.SeedSequence(1), 8
    )
    first_draws = sampler.sample(1, 1, lambda steps: None).coefficients[:, 0, 1]
    assert np.allclose(first_draws, -1, atol=0.25)
