"""A learned flexible basis, and the columns that a model sees."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bayes_itr.bayes.basis import terms
from bayes_itr.bayes.basis.lines import Lines
from bayes_itr.bayes.basis.terms import ABOVE, BELOW, LINE, ONE, RAW, SHAPE_NAMES, TERM
from bayes_itr.errors import listing
from bayes_itr.rules.regression import Layout
from bayes_itr.study.cohort.adjustment import Adjustment, adjusted
from bayes_itr.study.encoding import NUMBER, Encoding
from bayes_itr.study.question import Question

# A covariate is named in the notes if holding it changed its SD by this share.
_NOTED = 0.01


@dataclass(frozen=True)
class Basis:
    """Its terms' columns come last, sorted by kind."""

    lines: Lines
    terms: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    trends: np.ndarray  # (term, 3): its least-squares intercept and slopes on its own lines, within their fences
    is_predictive: np.ndarray

    @classmethod
    def straight(cls, lines: Lines) -> Self:
        return cls(lines, np.zeros(0, TERM), np.zeros(0), np.zeros(0), np.zeros((0, 3)), np.zeros(0, bool))

    def of(self, columns: np.ndarray) -> np.ndarray:
        return (terms.evaluate(self.terms, self.lines, columns) - self.centre[:, None]) / self.scale[:, None]

    def straightened(self, layout: Layout) -> sparse.csr_array:
        """From a model's coefficients to those of the encoding's own columns, each with its terms' trends added.

        A covariate's slope is then that of its whole curve, and a term's coefficient is of what the slope leaves.
        """
        n_lines, n_main, lines = len(self.lines.scale), layout.n_main, self.lines
        places = (
            np.pad(self.terms["columns"], ((0, 0), (1, 0))).ravel(),
            np.arange(n_main - len(self.terms), n_main).repeat(3),
        )
        folded = sparse.eye_array(n_main) + sparse.csr_array((self.trends.ravel(), places), shape=(n_main, n_main))
        factors = np.concatenate([1 / lines.scale, np.ones(n_main - n_lines - len(self.terms)), 1 / self.scale])
        shifts = sparse.csr_array(
            (-lines.centre / lines.scale, (np.zeros(n_lines, int), np.arange(n_lines))), shape=(n_main, n_main)
        )
        main = sparse.csr_array((sparse.diags_array(factors) + shifts) @ folded)
        contrast = main[layout.predictive][:, layout.predictive]
        return sparse.block_diag([main, *[contrast] * (layout.n_arms - 1)], format="csr")

    def notes(self, encoding: Encoding) -> list[str]:
        held = [encoding.covariate_of(j - 1) for j in np.flatnonzero(np.abs(self.lines.scale - 1) > _NOTED)]
        note = (
            f"Some values of {listing(held)} lie far from the rest. They were held within limits, so that a few "
            "patients do not set the trend for all."
        )
        return [note] * bool(held)

    def names(self, encoding: Encoding) -> list[str]:
        names: list[str] = []
        for _, columns, shapes, places, turn, _ in self.terms.tolist():
            if turn:
                first, second = (encoding.column_names[j - 1] for j in columns)
                name = f"{SHAPE_NAMES[shapes[0]]}(z({first}) {turn:+g} z({second}), {places[0]:.3g})"
            else:
                factors = zip(columns, shapes, places, strict=True)
                name = ":".join(self._factor(encoding, *factor) for factor in factors if factor[1] != ONE)
            # Close cuts can print alike.
            names.append(name + "'" * sum(earlier.rstrip("'") == name for earlier in names))
        return names

    def _factor(self, encoding: Encoding, column: int, shape: int, place: float) -> str:
        term, name = encoding.first_terms[column - 1], encoding.column_names[column - 1]
        if shape in (LINE, RAW):
            return name if shape == LINE and not self.lines.bend[column] else f"{SHAPE_NAMES[shape]}({name})"
        if encoding.level[term] != NUMBER and shape in (ABOVE, BELOW):
            return f"({name})" if shape == ABOVE else f"(not {name})"
        value = self.lines.column_at(column, place) / encoding.loading[term] + encoding.centre[term]
        if shape in (ABOVE, BELOW):
            return f"({name} {'>' if shape == ABOVE else '<'} {value:.4g})"
        return f"{SHAPE_NAMES[shape]}({name}, {value:.4g})"


def expanded(columns: np.ndarray, adjustment: Adjustment | None, basis: Basis | None) -> np.ndarray:
    """From the encoding's columns to a model's: lines, then any adjustment, then any terms."""
    whole = adjusted(columns, adjustment)
    if basis is not None:
        whole = np.vstack([whole, basis.of(columns)], dtype=columns.dtype)
        basis.lines.hold(whole[: len(columns)])
    return whole


def layout_of(question: Question, encoding: Encoding, adjustment: Adjustment | None, basis: Basis | None) -> Layout:
    layout = Layout.of(question, encoding, adjustment)
    return layout if basis is None else layout.extended(basis.is_predictive)
