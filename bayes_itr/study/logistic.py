"""Multinomial logistic regression with a normal prior for each column, by Newton's method.

scikit-learn's has one penalty for all columns and gives no covariance, which the choice of terms needs.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, special


class Multinomial:
    """`x` is (column, patient), and coefficients are (contrast, column). No class is the reference."""

    def __init__(self, labels: np.ndarray, n_classes: int, weights: np.ndarray | float = 1.0) -> None:
        # Every two classes are a distance of 1 apart, so that with two the contrast is their log-odds.
        self.coding = -linalg.helmert(n_classes) / np.sqrt(2)
        self._observed, self._weights = np.eye(n_classes)[:, labels], weights

    def mode(self, x: np.ndarray, precision: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and their precision matrix in the order of `ravel`."""

        def at(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            logs = self.coding.T @ (coefficients @ x)
            logs -= logs.max(axis=0)
            logs -= np.log(np.exp(logs).sum(axis=0))
            return np.sum(self._weights * self._observed * logs) - np.sum(precision * coefficients**2) / 2, np.exp(logs)

        coefficients, (height, chances) = start, at(start)
        for _ in range(100):
            curvature = self.information(chances, x, x) + np.diag(np.tile(precision, len(start)))
            slope = self.surprise(chances) @ x.T - precision * coefficients
            step = np.linalg.solve(curvature, slope.ravel()).reshape(start.shape)
            # Within a tenth of a standard error, the next step leaves far less.
            if np.sum(step * slope) < 1e-2:
                return coefficients + step, curvature
            while (found := at(coefficients + step))[0] < height:
                step /= 2
            coefficients, (height, chances) = coefficients + step, found
        return coefficients, curvature

    def chances(self, coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
        """(class, patient)."""
        return special.softmax(self.coding.T @ (coefficients @ x), axis=0)

    def surprise(self, chances: np.ndarray) -> np.ndarray:
        """(contrast, patient): the slope of the log likelihood."""
        return self._weights * (self.coding @ (self._observed - chances))

    def information(self, chances: np.ndarray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Between the coefficients of two sets of columns."""
        size, means = len(self.coding), self.coding @ chances
        blocks = np.empty((size, len(x), size, len(z)))
        for a, b in combinations_with_replacement(range(size), 2):
            covariance = (self.coding[a] * self.coding[b]) @ chances - means[a] * means[b]
            blocks[a, :, b] = blocks[b, :, a] = x * (self._weights * covariance) @ z.T
        return blocks.reshape(size * len(x), size * len(z))
