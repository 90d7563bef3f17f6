"""Penalised least squares along a path of ever weaker penalties, and the choice of a point on it."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path, lars_path, ridge_regression

FOLDS = 5
# Penalties as shares of the one that removes every term, so that each fold's path has the same steps.
_SHARES = np.geomspace(1, 1e-4, 75)
# Tuning stops this many steps past its best, which spares wide tables their slow, overfitted end.
_PATIENCE = 8
_SCAD_SHAPE = 3.7

type Path = Iterator[tuple[np.ndarray, float]]  # coefficients and their degrees of freedom


@dataclass(frozen=True)
class Regression:
    x: np.ndarray
    y: np.ndarray
    free: np.ndarray  # the columns that are not penalised
    penalty: str
    is_wide: bool  # too many columns for plain least squares

    def by_cross_validation(self, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients at the penalty of least held-out error, and the held-out predictions there."""
        paths = [self._path(folds != fold) for fold in np.unique(folds)]
        own_fold = np.unique(folds, return_inverse=True)[1]
        predictions, errors = [], []
        for points in zip(*paths, strict=True):
            by_fold = self.x @ np.column_stack([coefficients for coefficients, _ in points]).astype(self.x.dtype)
            predictions.append(by_fold[np.arange(len(folds)), own_fold])
            errors.append(np.sum((self.y - predictions[-1]) ** 2))
            if self.is_wide and len(errors) - np.argmin(errors) > _PATIENCE:
                break
        del paths
        best = int(np.argmin(errors))
        return next(point for step, (point, _) in enumerate(self._path()) if step == best), predictions[best]

    def by_bic(self) -> np.ndarray:
        n, p = self.x.shape
        full = None if self.is_wide else self._squares(np.linalg.lstsq(self.x, self.y)[0])
        points: list[np.ndarray] = []
        scores = []
        for coefficients, degrees in self._path(knots=not self.is_wide):
            if full is not None:
                scores.append(self._squares(coefficients) / full + degrees * np.log(n) / n)
            elif degrees <= n / 4 or not points:
                # The extended BIC of Chen and Chen (2008): with no full model, the variance is estimated too.
                scores.append(np.log(self._squares(coefficients)) + degrees * np.log(n * p) / n)
            else:
                break
            points.append(coefficients)
        return points[np.argmin(scores)]

    def _squares(self, coefficients: np.ndarray) -> float:
        return float(np.sum((self.y - self.x @ coefficients.astype(self.x.dtype)) ** 2)) + 1e-20

    def _path(self, rows: np.ndarray | slice = slice(None), knots: bool = False) -> Path:
        y = self.y[rows].astype(self.x.dtype)
        unpenalised = self.x[:, self.free][rows]
        # The free columns are fitted exactly by taking them out of everything else.
        solve = np.linalg.pinv(unpenalised, rtol=1e-5)
        x = np.array(self.x[rows], order="F")
        x_part, y_part = solve @ x, solve @ y
        x -= unpenalised @ x_part
        x[:, self.free] = 0
        y -= unpenalised @ y_part
        n = len(y)
        if not self.is_wide:
            # The triangular factor stands in for any number of patients.
            factor = np.linalg.qr(np.column_stack([x, y]), mode="r")
            factor *= np.sqrt(len(factor) / n)
            x, y = np.asfortranarray(factor[:, :-1]), factor[:, -1].copy()
        for coefficients, degrees in self._penalised(x, y, knots):
            whole = coefficients.astype(float)
            whole[self.free] = y_part - x_part @ coefficients
            yield whole, degrees + len(self.free)

    def _penalised(self, x: np.ndarray, y: np.ndarray, knots: bool) -> Path:
        if np.abs(y @ x).max() < 1e-12:
            yield from ((np.zeros(x.shape[1]), 0) for _ in _SHARES)
            return
        if self.penalty == "ridge":
            yield from _ridge(x, y)
            return
        stretch = np.ones(x.shape[1])
        if self.penalty == "adaptive_lasso":
            stretch = np.abs(ridge_regression(x, y, x.size / 10) if self.is_wide else np.linalg.lstsq(x, y)[0])
            stretch /= stretch.max()
            x *= stretch
        if knots and self.penalty.endswith("lasso"):
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                points = lars_path(x, y, method="lasso", max_iter=10 * x.shape[1])[2].T
        else:
            points = _descend(x, y, self.penalty, 3 if self.is_wide else len(_SHARES))
        yield from ((point * stretch, int(np.count_nonzero(point))) for point in points)


def _descend(x: np.ndarray, y: np.ndarray, penalty: str, batch: int) -> Iterator[np.ndarray]:
    """`batch` steps at a time, since on a small table a call costs more than its steps."""
    mix = 0.5 if penalty == "elastic_net" else 1.0
    points, alphas = np.zeros((1, x.shape[1]), x.dtype), _SHARES * np.abs(y @ x).max() / len(y) / mix * (1 + 1e-6)
    for some in alphas.reshape(-1, batch):
        points = _elastic_net(x, y, some, mix, points[-1])
        for alpha, point in zip(some, points, strict=True):
            yield _scad(x, y, alpha, point) if penalty == "scad" else point


def _scad(x: np.ndarray, y: np.ndarray, alpha: float, point: np.ndarray) -> np.ndarray:
    """Local linear approximation (Zou and Li 2008): lassos that penalise large coefficients less."""
    for _ in range(10):
        slope = np.clip((_SCAD_SHAPE * alpha - np.abs(point)) / ((_SCAD_SHAPE - 1) * alpha), 1e-3, 1).astype(x.dtype)
        # A column whose gradient is far from the penalty stays at 0, and need not be copied.
        near = np.flatnonzero((point != 0) | (np.abs((y - x @ point) @ x) > 0.7 * alpha * len(y)))
        earlier, point = point, np.zeros_like(point)
        if len(near):
            scaled = np.asfortranarray(x[:, near] / slope[near])
            point[near] = _elastic_net(scaled, y, [alpha], 1.0, (earlier * slope)[near])[0] / slope[near]
        if np.abs(point - earlier).max() < 1e-3 * alpha:
            break
    return point


def _elastic_net(x: np.ndarray, y: np.ndarray, alphas: ArrayLike, mix: float, start: np.ndarray) -> np.ndarray:
    """(alpha, column)."""
    # The weakest penalties can miss the tolerance on the duality gap; the tuning judges their fit as it is.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        options = {"precompute": False, "copy_X": False, "check_input": False, "tol": 1e-4 if x.itemsize == 4 else 1e-7}
        return enet_path(x, y, l1_ratio=mix, alphas=alphas, coef_init=start.copy(), **options)[1].T


def _ridge(x: np.ndarray, y: np.ndarray) -> Path:
    eigenvalues = np.linalg.eigvalsh(x @ x.T if len(x) < x.shape[1] else x.T @ x).clip(0)
    alphas = 100 * eigenvalues.sum() * _SHARES**2
    for batch in np.array_split(alphas, 5):
        points = ridge_regression(x, np.tile(y[:, None], len(batch)), batch, solver="cholesky")
        yield from zip(points, (eigenvalues / (eigenvalues + batch[:, None])).sum(axis=1), strict=True)
