"""Moves for correlated columns, between which a sweep passes effects only slowly."""

import math

import numpy as np
from numpy.random import Generator

from bayes_itr.bayes.block.jit import Data, Direction, State, global_variance, inline, jit, prior_precision, shift_fit
from bayes_itr.bayes.block.triangular import factorise, solve_lower, solve_upper


@inline
def _strength(data: Data, state: State, part: int, j: int) -> float:
    """Above 1, the data say more about this coefficient than its prior does."""
    if data.group[part, j] < 0:
        return 0.0
    return state.information[part, j] / prior_precision(data, state, part, j)


@jit
def swap_pairs(rng: Generator, data: Data, state: State, pairs: np.ndarray, direction: Direction) -> None:
    """Propose that the one of two columns with the wider prior hands its coefficients and prior variance to the other.

    It takes the other's λ, and its coefficients in units of their prior SD, which leaves their density as it was.
    """
    n_arms, beta = len(data.coding), state.coefficients
    given, taken = np.empty(n_arms), np.empty(n_arms)
    for place in range(len(pairs)):
        pair = -1 - place if direction < 0 else place
        for turn in range(2):
            part = 1 - turn if direction < 0 else turn
            j, other, sign = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
            group, others = data.group[part, j], data.group[part, other]
            if group < 0 or others < 0 or data.shrinkage[group] == 0 or data.shrinkage[others] == 0:
                continue
            scales, slab = state.lambda2[part], data.slab_precision[group]
            own, theirs = global_variance(data, state, part, j), global_variance(data, state, part, other)
            if own * scales[j] < theirs * scales[other]:
                j, other, own, theirs = other, j, theirs, own
            wide, narrow, new_narrow = own * scales[j], theirs * scales[other], own * scales[other]
            # Each of these holds for the reverse swap too.
            information = min(state.information[part, j], state.information[part, other])
            if wide * information < 2 or new_narrow >= wide or slab != data.slab_precision[others]:
                continue
            stretch = math.sqrt(own / theirs * (1 + narrow * slab) / (1 + new_narrow * slab))
            for k in range(n_arms):
                is_moved = (k > 0) == (part > 0)
                given[k] = sign * stretch * beta[other, k] - beta[j, k] if is_moved else 0.0
                taken[k] = sign * beta[j, k] - beta[other, k] if is_moved else 0.0
            # The half-Cauchy densities of the wide SD, under each column's scale.
            gain = math.log(math.sqrt(theirs / own) * (own + wide) / (theirs + wide))
            for arm in range(n_arms):
                first = second = 0.0
                for k in range(n_arms):
                    first += data.coding[arm, k] * given[k]
                    second += data.coding[arm, k] * taken[k]
                product, square, lost, won = np.float32(0), np.float32(0), np.float32(first), np.float32(second)
                for i in range(np.uint64(data.starts[arm]), np.uint64(data.starts[arm + 1])):
                    change = lost * data.x[j, i] + won * data.x[other, i]
                    product += change * state.residual[i]
                    square += change * change * state.omega[i]
                gain += state.precision[arm] * (float(product) - float(square) / 2)
            if gain > -rng.standard_exponential():
                for k in range(n_arms):
                    beta[j, k] += given[k]
                    beta[other, k] += taken[k]
                shift_fit(data, state, j, given)
                shift_fit(data, state, other, taken)
                scales[j], scales[other] = scales[other], wide / theirs


@jit
def draw_jointly(rng: Generator, data: Data, state: State, most: int) -> None:
    """Draw together all coefficients of the columns that the data inform, given their scales."""
    chosen, count, seen = np.empty(most, np.int64), 0, 0
    for j in range(len(data.x)):
        if max(_strength(data, state, 0, j), _strength(data, state, 1, j)) > 1:
            # When there are too many, a uniform sample of them.
            place = seen if seen < most else int(rng.random() * (seen + 1))
            seen += 1
            if place < most:
                chosen[place] = j
                count = min(seen, most)
    if count == 0:
        return
    n_arms, beta = len(data.coding), state.coefficients
    first = np.zeros(count + 1, np.int64)
    for c in range(count):
        first[c + 1] = first[c] + (1 if data.group[1, chosen[c]] < 0 else n_arms)
    size = first[count]
    precision, pull = np.zeros((size, size)), np.zeros(size)
    for arm in range(n_arms):
        products = _cross_products(data, state, chosen[:count], arm)
        for c in range(count):
            for k in range(first[c + 1] - first[c]):
                weight = state.precision[arm] * data.coding[arm, k]
                pull[first[c] + k] += weight * products[c, count]
                for d in range(count):
                    for m in range(first[d + 1] - first[d]):
                        precision[first[c] + k, first[d] + m] += weight * data.coding[arm, m] * products[c, d]
    for c in range(count):
        for k in range(first[c + 1] - first[c]):
            prior = prior_precision(data, state, min(k, 1), chosen[c])
            precision[first[c] + k, first[c] + k] += prior
            pull[first[c] + k] -= prior * beta[chosen[c], k]
    if not factorise(precision):
        return
    solve_lower(precision, pull)
    for r in range(size):
        pull[r] += rng.standard_normal()
    solve_upper(precision, pull)
    for c in range(count):
        change = pull[first[c] : first[c + 1]]
        for k in range(len(change)):
            beta[chosen[c], k] += change[k]
        shift_fit(data, state, chosen[c], change)


@jit
def _cross_products(data: Data, state: State, chosen: np.ndarray, arm: int) -> np.ndarray:
    """One arm's weighted products of the chosen columns and the working residual, in double precision."""
    count = len(chosen)
    products = np.zeros((count + 1, count + 1))
    for start in range(data.starts[arm], data.starts[arm + 1], 512):
        n = min(512, data.starts[arm + 1] - start)
        rows, root = np.empty((count + 1, n)), np.empty(n)
        for i in range(n):
            root[i] = math.sqrt(np.float64(state.omega[start + i]))
            rows[count, i] = state.residual[start + i] / root[i]
        for c in range(count):
            column = data.x[chosen[c], start : start + n]
            for i in range(n):
                rows[c, i] = column[i] * root[i]
        block = np.dot(rows, rows.T)
        for c in range(count):
            for d in range(count + 1):
                products[c, d] += block[c, d]
    return products
