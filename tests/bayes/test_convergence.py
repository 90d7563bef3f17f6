import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import signal

import bayes_itr as bi
from bayes_itr.bayes import convergence
from bayes_itr.bayes.block.sampler import BlockSampler
from bayes_itr.bayes.diagnostics import rhat_and_ess


def by_arviz(draws):
    dataset = xr.Dataset({"x": (("quantity", "chain", "draw"), draws)})
    return az.rhat(dataset).x.values, az.ess(dataset).x.values


@pytest.mark.parametrize("shape", [(4, 1000), (2, 501)])
@pytest.mark.parametrize("correlation", [-0.3, 0, 0.9])
def test_diagnostics_equal_arviz(shape, correlation):
    draws = signal.lfilter([1], [1, -correlation], np.random.default_rng(0).standard_t(3, (40, *shape)))
    draws[:5, 0] *= 2
    (rhat, ess), (their_rhat, their_ess) = rhat_and_ess(draws), by_arviz(draws)
    assert np.allclose(rhat, their_rhat, rtol=1e-5)
    assert np.allclose(ess, their_ess, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:arviz_stats")
@pytest.mark.parametrize("shape", [(4, 1000), (2, 501)])
@pytest.mark.parametrize(
    "create_ties",
    [
        np.round,
        np.sign,
        lambda draws: np.maximum(draws, 4),
        lambda draws: draws > np.median(draws, axis=(1, 2), keepdims=True),
        lambda draws: draws * (np.arange(draws.shape[1]) > 0)[:, None],
    ],
    ids=["rounded", "two-valued", "mostly-constant", "constant-when-folded", "one-constant-chain"],
)
def test_diagnostics_of_tied_draws_equal_arviz(shape, create_ties):
    draws = signal.lfilter([1], [1, -0.95], np.random.default_rng(0).normal(size=(40, *shape)))
    draws = create_ties(draws).astype(float)
    rhat, ess = rhat_and_ess(draws)
    expected_rhat, expected_ess = by_arviz(draws)
    assert np.allclose(rhat, expected_rhat, rtol=1e-5)
    assert np.allclose(ess, expected_ess, rtol=1e-3)


def test_chains_stuck_at_different_values_look_unconverged():
    rhat, _ = rhat_and_ess(np.arange(4.0).repeat(1000).reshape(1, 4, 1000))
    assert rhat > 10


def test_a_fit_with_benefits_of_exactly_zero_converges():
    trial = bi.simulate.trial(300, 2, kind="binary", baseline=lambda x: 4 * x.x1, seed=1)
    trial.data.loc[trial.data.index[:3], ["x1", "y"]] = [[10, 1], [14, 1], [20, 1]]
    fit = bi.fit(trial.study(), bi.GLM(bi.Normal()), seed=1)
    assert (fit.benefit() == 0).mean(["chain", "draw"]).max() > 0.5
    assert fit.diagnostics.escalations == 0


def test_tied_draws_do_not_look_unconverged():
    rhat, ess = rhat_and_ess(np.zeros((1, 4, 1000)))
    assert rhat < 1.01
    assert ess > 2000


def test_reported_diagnostics_are_those_of_the_benefits():
    fit = bi.fit(bi.simulate.trial(150, 30, seed=1).study(), seed=1)
    rhat, ess = by_arviz(np.moveaxis(fit.benefit().values[..., 0], 2, 0))
    assert fit.diagnostics.max_rhat >= rhat.max() - 1e-4
    assert fit.diagnostics.min_ess == pytest.approx(ess.min(), rel=0.01)


def test_slow_chains_are_run_longer_and_still_return_the_stated_draws():
    study = bi.simulate.trial(40, 200, kind="binary", seed=2).study()
    fit = bi.fit(study, bi.GLM(draws=900, chains=3), seed=1)
    rhat, ess = by_arviz(np.moveaxis(fit.benefit().values[..., 0], 2, 0))
    assert fit.diagnostics.escalations > 0
    assert fit.theta().shape == (3, 900)
    assert rhat.max() <= 1.01
    assert ess.min() >= 400


@pytest.mark.parametrize("sampler", ["block", "nuts"])
def test_no_rule_comes_from_too_few_draws(sampler):
    with pytest.raises(bi.ConvergenceError, match="raise draws="):
        bi.fit(bi.simulate.trial(60, 2, seed=1).study(), bi.GLM(bi.Normal(), sampler=sampler, draws=20), seed=1)


def diverge(draws):
    draws.diverged = np.arange(100) < 2


def strand_a_chain(draws):
    draws.coefficients[0, :, -1] += 0.1


@pytest.mark.parametrize(("spoil", "message"), [(diverge, "2.0% of draws diverged"), (strand_a_chain, "R-hat")])
def test_faulty_chains_get_two_more_tries_and_then_an_error(spoil, message):
    posterior = bi.GLM().posterior(bi.simulate.trial(200, 2, seed=1).study())
    efforts = []

    class Spoiled(BlockSampler):
        def sample(self, draws, effort, advance):
            efforts.append(effort)
            spoil(result := super().sample(draws, effort, advance))
            return result

    sampler = Spoiled(posterior, 4, np.random.SeedSequence(1), 4000)
    with pytest.raises(bi.ConvergenceError, match=message):
        convergence.sample_until_converged(sampler, posterior, 0, (4, 1000), convergence.Limits(), False)
    assert len(efforts) == 3
    assert efforts[0] < efforts[1] < efforts[2]
