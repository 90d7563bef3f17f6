"""The lines and terms that a search has listed so far, with their values and their prior scales."""

import numpy as np

from bayes_itr.bayes.basis import terms
from bayes_itr.bayes.basis.basis import Basis, expanded
from bayes_itr.bayes.basis.lines import Lines
from bayes_itr.bayes.basis.pilot import Pool
from bayes_itr.bayes.basis.terms import FEWEST, TERM
from bayes_itr.bayes.priors import Horseshoe
from bayes_itr.study.study import Study

_FEWEST_AN_ARM = 4
_IDENTITY = ("columns", "shapes", "places", "turn")
# About how many neighbours share the evidence for a curve, a step and a corner.
_CROWDS = np.log([1.5, 3, 10])


def line_scale(count: int) -> float:
    """The default horseshoe's global scale, in standard errors."""
    return Horseshoe().scales(max(count, 1), 1).shrinkage or 0


class Candidates:
    def __init__(self, study: Study, lines: Lines, columns: np.ndarray, sizes: np.ndarray) -> None:
        """`columns` are the encoding's, of the patients to search among, who are sorted into arms of these sizes."""
        self.lines, self.columns, self._starts = lines, columns, np.cumsum(sizes)[:-1]
        self.x = expanded(columns, study.adjustment, Basis.straight(lines))
        self.counts = np.array([[study.encoding.n_columns], [study.encoding.n_predictive]])
        # By candidate: its row of `x` or else −1, its term, and that term's centre and scale.
        self.line, self.terms, self._moments = np.zeros(0, int), np.zeros(0, TERM), np.zeros((2, 0))
        self.pool = Pool(self.x[:0], np.zeros((2, 0)), np.zeros(0))

    def add_lines(self, rows: np.ndarray) -> None:
        listed = np.zeros(len(rows), TERM)
        listed["columns"][:, 0] = rows
        scales = np.array([[line_scale(count)] for count in self.counts[:, 0]]) * [rows >= 0, rows <= self.counts[1]]
        self._extend(rows, listed, np.tile([[0.0], [1.0]], len(rows)), Pool(self.x[rows], scales, np.zeros(len(rows))))

    def add_terms(self, parts: list[np.ndarray]) -> None:
        listed = np.concatenate([self.terms, *parts])
        first = np.unique(np.column_stack([listed[name] for name in _IDENTITY]), axis=0, return_index=True)[1]
        listed = listed[np.sort(first[first >= len(self.terms)])]
        rows = terms.evaluate(listed, self.lines, self.columns)
        centre = rows.mean(axis=1)
        rows -= centre[:, None]
        spread, is_level = np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1]), terms.is_level(listed)
        # As for levels: by its own small SD, a small group would get the widest prior of all.
        scale = np.where(is_level, 0.5, spread + 1e-30)
        rows /= scale[:, None]
        kept = np.where(is_level, np.minimum(centre, 1 - centre) * rows.shape[1] > FEWEST - 0.5, spread > 1e-6)
        for own in np.split(rows, self._starts, axis=1):
            # How many patients carry the term in effect. One or two, if noisy, would make a subgroup of themselves.
            squares = np.square(own - own.mean(axis=1, keepdims=True))
            kept &= squares.sum(axis=1) ** 2 > _FEWEST_AN_ARM * np.einsum("ij,ij->i", squares, squares)
        is_pair = listed["kind"] == terms.PAIR
        scales = listed["share"] / np.where(is_pair, self.counts * (self.counts - 1) / 2, self.counts).clip(1)
        scales[1] *= listed["columns"].max(axis=1) <= self.counts[1]
        pool = Pool(rows[kept], scales[:, kept], _CROWDS[is_level * (1 + is_pair)][kept])
        self._extend(np.full(kept.sum(), -1), listed[kept], np.array([centre, scale])[:, kept], pool)

    def basis(self, rows: np.ndarray, is_predictive: np.ndarray) -> Basis:
        """Of those terms."""
        trends = np.zeros((len(rows), 3))
        for trend, row in zip(trends, rows, strict=True):
            own = np.append(0, self.terms["columns"][row])
            lines = self.x[own] * self.lines.is_within(self.columns, own).astype(float)
            trend[:] = np.linalg.lstsq(lines @ lines.T, lines @ self.pool.rows[row], rcond=1e-6)[0]
        return Basis(
            self.lines, self.terms[rows], self._moments[0, rows], self._moments[1, rows], trends, is_predictive
        )

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """Without copies of a line or of an earlier one, as a covariate with few values gives."""
        values = self.pool.rows[np.append(np.flatnonzero(self.line > 0), rows)]
        values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-30
        is_copy = (np.tril(np.abs(values @ values.T), -1) > 0.9999).any(axis=1)
        return rows[~is_copy[len(values) - len(rows) :]]

    def _extend(self, lines: np.ndarray, listed: np.ndarray, moments: np.ndarray, pool: Pool) -> None:
        if not len(lines):
            return
        self.line, self.terms = np.append(self.line, lines), np.append(self.terms, listed)
        self._moments = np.hstack([self._moments, moments])
        rows, scales, crowd = zip(self.pool, pool, strict=True)
        self.pool = Pool(np.vstack(rows), np.hstack(scales), np.hstack(crowd))
