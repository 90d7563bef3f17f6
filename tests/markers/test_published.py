import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from typer.testing import CliRunner

import bayes_itr as bi
from bayes_itr.cli import app
from bayes_itr.markers import from_hazard_ratios, from_rates

CELLS = "positive_treated", "positive_control", "negative_treated", "negative_control"
KRAS, COUNTS = (0.607, 0.37, 0.327, 0.489), ((37, 61), (27, 73), (17, 52), (23, 47))
N = 400_000


def rates(cells=KRAS, prevalence=0.575):
    return from_rates(**dict(zip(CELLS, cells, strict=True)), prevalence=prevalence)


def ratios(**options):
    return from_hazard_ratios(**{"positive": 0.5, "negative": 1.25, "prevalence": 0.575} | options)


def counted(positive, benefits):
    shares = benefits[positive], ~benefits[~positive], positive[benefits], ~positive[~benefits]
    return pytest.approx([share.mean() for share in shares], abs=0.005)


def test_kras_gives_the_computed_figures():
    table = rates().summary()
    assert table.index.tolist() == ["ppv", "npv", "sensitivity", "specificity"]
    assert table.estimate.tolist() == pytest.approx([0.38241, 0.83290, 0.75588, 0.49920], abs=5e-6)
    assert table[["lower", "upper", "bootstrap_lower", "bootstrap_upper"]].isna().all(axis=None)
    assert rates().bounds().least.tolist() == pytest.approx([0.237, 0.673, 0.495, 0.395], abs=5e-4)
    assert rates().bounds().most.tolist() == pytest.approx([0.607, 1, 1, 0.653], abs=5e-4)
    with pytest.raises(
        bi.InputError, match=r"negative patients had the good outcome less often on it, by 16\.2 per 100"
    ):
        rates().monotone()


def test_kras_without_an_effect_in_mutants_gives_the_computed_figures():
    changed = (0.607, 0.37, 0.4, 0.4)
    assert rates(changed).summary().estimate.tolist() == pytest.approx([0.3824, 0.76, 0.6831, 0.4763], abs=5e-5)
    assert rates(changed, 0.5).summary().estimate.iloc[2:].tolist() == pytest.approx([0.61, 0.55], abs=0.005)
    assert rates(changed).monotone().estimate.tolist() == pytest.approx([0.237, 1, 1, 0.4921], abs=5e-5)


def test_dependent_times_give_the_computed_figures():
    assert ratios().copula([0, 0.5, -0.5]).ppv.tolist() == pytest.approx([0.66667, 0.72850, 0.63668], abs=1e-5)
    # Hazards of 1, 3 and a shared 1.
    assert ratios().marshall_olkin([0.5, 0]).ppv.tolist() == pytest.approx([0.6, 2 / 3])


@pytest.mark.parametrize("correlation", [0, 0.6, -0.8])
def test_simulating_both_outcomes_agrees_under_the_copula(correlation):
    rng = np.random.default_rng(1)
    positive, z = rng.random(N) < 0.575, rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], N).T
    treated, control = special.ndtr(z) < np.where(positive, np.c_[list(KRAS[:2])], np.c_[list(KRAS[2:])])
    assert rates().copula([correlation]).iloc[0].tolist() == counted(positive, treated & ~control)
    treated, control = (-special.log_ndtr(z) / [np.where(positive, 0.5, 1.25), np.ones(N)]) ** 0.7
    for better, benefits in (("higher", treated > control), ("lower", treated < control)):
        found = ratios(better=better)
        estimates = found.copula([correlation]).iloc[0] if correlation else found.summary().estimate
        assert estimates.tolist() == counted(positive, benefits)


def test_simulating_both_outcomes_agrees_under_marshall_and_olkin():
    rng = np.random.default_rng(1)
    positive = rng.random(N) < 0.575

    def times(of_positive, of_negative):
        hazards = np.where(positive, np.c_[of_positive], np.c_[of_negative])
        shared = 0.6 * hazards.min(axis=0)
        return np.minimum(rng.exponential(1 / (hazards - shared)), rng.exponential(1 / shared))

    assert ratios().marshall_olkin([0.6]).iloc[0].tolist() == counted(positive, np.greater(*times([0.5, 1], [1.25, 1])))
    treated, control = times(-np.log(KRAS[:2]), -np.log(KRAS[2:])) > 1
    assert rates().marshall_olkin([0.6]).iloc[0].tolist() == counted(positive, treated & ~control)


def test_simulating_both_outcomes_agrees_if_nobody_is_harmed_and_for_an_uninformative_marker():
    rng, found = np.random.default_rng(1), rates((0.6, 0.3, 0.5, 0.4))
    positive, (u, v) = rng.random(N) < 0.575, rng.random((2, N))
    treated, control = np.where(positive, [[0.6], [0.3]], [[0.5], [0.4]])
    assert found.monotone().estimate.tolist() == counted(positive, (u < treated) & (u >= control))
    assert found.summary().estimate.tolist() == counted(positive, benefits := (u < treated) & (v >= control))
    assert found.summary().uninformative.tolist() == counted(rng.permutation(positive), benefits)


def test_the_bounds_for_times_are_reached_by_some_pairing():
    quantiles = -np.log(np.arange(0.5, 1000) / 1000)
    shares = np.array(
        [[np.mean(quantiles / ratio > np.roll(quantiles, k)) for k in range(1000)] for ratio in (0.5, 1.25)]
    )
    bounds = ratios().bounds()[["least", "most"]]
    assert bounds.loc["ppv"].tolist() == pytest.approx([shares[0].min(), shares[0].max()], abs=0.003)
    assert bounds.loc["npv"].tolist() == pytest.approx([1 - shares[1].max(), 1 - shares[1].min()], abs=0.003)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).filter(any), min_size=4, max_size=4))
def test_any_counts_give_intervals_of_some_width_and_estimates_within_the_bounds(cells):
    found = rates([(responders, responders + others) for responders, others in cells], None)
    table, bounds = found.summary(), found.bounds()
    assert (table.lower < table.upper).all() and (table.bootstrap_lower < table.bootstrap_upper)[:2].all()
    assert not ((table.estimate < table.lower) | (table.estimate > table.upper)).any()
    for estimates in (found.copula([-0.9, 0.9]), found.marshall_olkin([1])):
        assert not ((estimates < bounds.least - 1e-6) | (estimates > bounds.most + 1e-6)).any(axis=None)


def test_a_cell_without_responders_has_an_interval():
    ppv = rates(((0, 30), *COUNTS[1:])).summary().loc["ppv"]
    assert ppv.estimate == ppv.lower == ppv.bootstrap_lower == 0
    assert 0.03 < ppv.upper < 0.1 and 0.03 < ppv.bootstrap_upper < 0.1


def test_events_and_confidence_intervals_give_the_same_intervals():
    by_events = ratios(positive_events=100, negative_events=400).summary()
    limits = np.exp(1.645 * np.array([-1, 1]))
    options = {"positive_interval": 0.5 * limits**0.2, "negative_interval": 1.25 * limits**0.1, "interval_level": 0.9}
    assert np.allclose(ratios(**options).summary(), by_events, atol=1e-4)
    expected = special.expit(np.log(2) + 1.96 * 0.2 * np.array([-1, 1]))
    assert by_events.loc["ppv", ["lower", "upper"]].tolist() == pytest.approx(expected, abs=0.003)


def test_an_estimated_prevalence_widens_sensitivity_and_specificity_alone():
    known, estimated = (rates(COUNTS, one).summary().eval("upper - lower") for one in (0.575, (23, 40)))
    assert known[:2].equals(estimated[:2]) and (estimated[2:] > 1.3 * known[2:]).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rates((60.7, *KRAS[1:])), r"positive_treated must be a share from 0 to 1, not 60.7.*write 0.607"),
        (lambda: rates(prevalence=1), "no marker-negative patients"),
        (lambda: rates(prevalence=None), "State the prevalence"),
        (lambda: rates((np.nan, *KRAS[1:])), "must be a share such as"),
        (lambda: rates(((61, 37), *COUNTS[1:])), "61 of 37 patients"),
        (lambda: rates(((0.607, 61), *COUNTS[1:])), "whole numbers"),
        (lambda: rates((0.607, *COUNTS[1:])), "for 'positive_treated' too"),
        (lambda: ratios(negative=-0.3), "hazard ratio .* above 0, not -0.3"),
        (lambda: ratios(prevalence=57.5), "write 0.575"),
        (lambda: ratios(positive_events=40), "negative_events or negative_interval too"),
        (lambda: ratios(positive_interval=(0.6, 0.9)), "around the ratio 0.5"),
        (lambda: ratios(positive_interval=(0.45, 6.5)), "near 1.71"),
        (lambda: ratios().monotone(), "needs a binary outcome"),
        (lambda: ratios().copula([1]), "below 1"),
    ],
)
def test_bad_numbers_get_a_clear_error(make, message):
    with pytest.raises(bi.InputError, match=message):
        make()


def test_the_command_takes_rates_counts_and_hazard_ratios(tmp_path):
    def run(cells, *more):
        options = [f"--{name.replace('_', '-')}={cell}" for name, cell in zip(CELLS, cells, strict=False)]
        return CliRunner().invoke(app, ["markers", *options, *more])

    assert run(["60.7%", *KRAS[1:]], "--prevalence=0.575").stdout == f"{rates()}\n"
    assert run([f"{a}/{b}" for a, b in COUNTS], f"--plot={tmp_path / 'a.svg'}").stdout == f"{rates(COUNTS, None)}\n"
    assert "Marshall-Olkin" in (tmp_path / "a.svg").read_text("utf-8")
    typed = "--positive-hr 0.5 --negative-hr 1.25 --prevalence 0.575 --positive-events 90 --negative-interval 1 1.56"
    assert run([], *typed.split()).stdout == f"{ratios(positive_events=90, negative_interval=(1, 1.56))}\n"
    for refused in (
        run([60.7, *KRAS[1:]]),
        run(["0,6", *KRAS[1:]]),
        run(KRAS[:3]),
        run(KRAS, "--better=lower"),
        run([]),
    ):
        assert refused.exit_code == 2 and refused.stderr.startswith("Error: ")
