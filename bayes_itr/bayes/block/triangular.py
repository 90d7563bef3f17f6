"""Cholesky factors and solves in place. numba's factor raises on failure, and it has no triangular solver."""

import math

import numpy as np

from bayes_itr.bayes.block.jit import jit


@jit
def factorise(matrix: np.ndarray) -> bool:
    """Overwrite the lower triangle with L, where L Lᵀ is the matrix. False if rounding makes that unsafe."""
    for r in range(len(matrix)):
        row = matrix[r]
        for c in range(r + 1):
            above, total = matrix[c], 0.0
            for k in range(c):
                total += row[k] * above[k]
            if c < r:
                row[c] = (row[c] - total) / above[c]
            elif row[r] - total > 1e-13 * row[r]:
                row[r] = math.sqrt(row[r] - total)
            else:
                return False
    return True


@jit
def solve_lower(factor: np.ndarray, vector: np.ndarray) -> None:
    for r in range(len(vector)):
        total = 0.0
        for k in range(r):
            total += factor[r, k] * vector[k]
        vector[r] = (vector[r] - total) / factor[r, r]


@jit
def solve_upper(factor: np.ndarray, vector: np.ndarray) -> None:
    for r in range(len(vector) - 1, -1, -1):
        solved = vector[r] / factor[r, r]
        vector[r] = solved
        for k in range(r):
            vector[k] -= factor[r, k] * solved
