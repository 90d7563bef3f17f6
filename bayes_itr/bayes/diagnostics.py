"""Rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021), for many quantities at once.

They equal ArviZ's, which takes several times as long as the block sampler's whole run.
"""

import numpy as np
from scipy import fft, special


def rhat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both, by quantity, from (quantity, chain, draw). A constant quantity has R-hat 1, where ArviZ gives NaN."""
    half = draws.shape[2] // 2
    halves = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1).reshape(len(draws), -1)
    total = halves.shape[1]
    # At steps of half a rank, because tied draws share the mean of their ranks.
    scores = special.ndtri((np.arange(2 * total - 1) / 2 + 0.625) / (total + 0.25)).astype(np.float32)
    rhat, ess = np.empty((2, len(draws)))
    for start in range(0, len(draws), 32):
        block = slice(start, start + 32)
        values = halves[block]
        bulk, sorted_values = _rank_normalize(values, scores)
        median = sorted_values[:, total // 2 - 1 : total // 2 + 1].mean(axis=1, keepdims=True)
        tail, _ = _rank_normalize(np.abs(values - median), scores)
        bulk = bulk.reshape(len(values), -1, half)
        tail = tail.reshape(len(values), -1, half)
        is_constant = sorted_values[:, 0] == sorted_values[:, -1]
        with np.errstate(divide="ignore", invalid="ignore"):
            # The folded draws alone can be constant, and fmax then ignores their NaN.
            rhat[block] = np.where(is_constant, 1, np.fmax(_rhat(bulk), _rhat(tail)))
            ess[block] = np.where(is_constant, total, _ess(bulk))
    return rhat, ess


def _rank_normalize(values: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the normal scores of each row's average ranks, and the sorted rows. Rank r, from 0, has `scores[2 * r]`.

    `scipy.stats.rankdata` gives the same ranks, but its stable sort is several times slower.
    """
    row_count, draw_count = values.shape
    flat_order = (values.argsort(axis=1) + draw_count * np.arange(row_count)[:, None]).ravel()
    sorted_values = values.take(flat_order).reshape(values.shape)
    sorted_scores = np.tile(scores[::2], row_count)

    equals_next = np.zeros(values.shape, bool)
    equals_next[:, :-1] = sorted_values[:, :-1] == sorted_values[:, 1:]
    tie_indices = np.flatnonzero(equals_next)
    # Consecutive indices belong to one run of equal values.
    run_starts = np.flatnonzero(np.diff(tie_indices, prepend=-2) > 1)
    run_lengths = np.diff(run_starts, append=len(tie_indices))
    first_ranks = tie_indices[run_starts] % draw_count
    tie_scores = scores[2 * first_ranks + run_lengths].repeat(run_lengths)
    sorted_scores[tie_indices] = tie_scores
    sorted_scores[tie_indices + 1] = tie_scores

    normalized = np.empty_like(sorted_scores)
    normalized[flat_order] = sorted_scores
    return normalized.reshape(values.shape), sorted_values


def _rhat(chains: np.ndarray) -> np.ndarray:
    n = chains.shape[2]
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt((n - 1) / n + chains.mean(axis=2).var(axis=1, ddof=1) / within)


def _ess(chains: np.ndarray) -> np.ndarray:
    _, m, n = chains.shape
    means = chains.mean(axis=2, keepdims=True)
    size = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(chains - means, size)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), size)[:, :n] / n
    variance = covariance[:, :1]
    rho = 1 - (variance * n / (n - 1) - covariance) / (variance + means.var(axis=1, ddof=1))
    rho[:, 0] = 1
    # Geyer's initial monotone sequence: sums of neighbouring lags, up to the first that is not positive.
    n_pairs = max(1, (n - 1) // 2)
    even = rho[:, 0 : 2 * n_pairs : 2]
    pairs = even + rho[:, 1 : 2 * n_pairs : 2]
    pairs[:, -1] = 0
    last = (pairs <= 0).argmax(axis=1)
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=1).sum(axis=1) - 1
    time += np.maximum(even[np.arange(len(even)), last], 0)
    return m * n / np.maximum(time, 1 / np.log10(m * n))
