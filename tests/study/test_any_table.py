"""Any table in memory gives a faithful result or an InputError, and is left as it was."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_itr as bi

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N = 36
LABELS = [
    ("a", "b", "c"),
    (0, 1, 2),
    (-0.5, 0.5, 1e300),
    (False, True, True),
    (2**52, 2**52 + 1, 2**52 + 2),
    (1e-9, 2e-9, 3e-9),
    (0.12345671, 0.12345672, 1.0),
    ("None", "nan", "control"),
    ("治療", "a/b\n", "<b>$"),
    (0, "high", 2.5),
    ("007", "7.5", "-"),
    (b"a", b"b", b"c"),
    ((1, 2), (1, 3), ()),
    tuple(pd.date_range("2020", periods=3)),
    tuple(pd.interval_range(0, 3)),
]
OF_LABELS = {
    "inferred": lambda s: s.infer_objects(),
    "object": lambda s: s,
    "category": lambda s: s.astype("category"),
    "unused category": lambda s: s.astype("category").cat.add_categories("unused"),
    "nullable": lambda s: s.convert_dtypes(),
    "arrow": lambda s: s.convert_dtypes(dtype_backend="pyarrow"),
    "dictionary": lambda s: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(s, from_pandas=True).dictionary_encode())),
    "sparse": lambda s: s.infer_objects().astype("Sparse" if s.infer_objects().dtype != object else object),
}
DTYPES = ["f8", "f4", "f2", ">f8", np.longdouble, "i1", "u8", "Float32", "Int64", "UInt8", "Sparse[float]", "category"]
DTYPES += ["double[pyarrow]", "int16[pyarrow]", "string", "string[pyarrow]", object, complex, "m8[s]"]
OF_NUMBERS = {str(dtype): lambda s, dtype=dtype: s.astype(dtype) for dtype in DTYPES} | {
    "Decimal": lambda s: s.map(Decimal, na_action="ignore"),
    "Fraction": lambda s: s.map(Fraction, na_action="ignore"),
    "Python int": lambda s: pd.Series([one if pd.isna(one) else int(one) for one in s], dtype=object),
    "decimal128": lambda s: s.astype("double[pyarrow]").astype(pd.ArrowDtype(pa.decimal128(20, 3))),
}
INDEXES = {
    "plain": pd.RangeIndex(N),
    "repeated": pd.Index([7] * N),
    "several levels": pd.MultiIndex.from_product([["a", "b"], range(N // 2)], names=["arm", "patient"]),
    "with gaps": pd.Index([np.nan, None, "a"] * (N // 3), name="y"),
    "dates": pd.date_range("2020", periods=N, tz="UTC")[::-1],
    "categories": pd.CategoricalIndex(["a", "b"] * (N // 2)),
}
NAMES = [("x", "site"), (0, 1), (1.5, ("a", 1)), ("", "*"), ("a[b]", "a"), (1, "1"), (pd.Timestamp("2020"), True)]


def sometimes(usual, *others):
    return st.sampled_from([usual] * len(others) * 2 + list(others))


@st.composite
def tables(draw):
    """The table, what is asked of it, and by role the cells as plain Python values."""
    rng = np.random.default_rng(draw(st.integers(0, 9)))

    def typed(cells, types, gaps):
        column = cells.mask(rng.random(N) < gaps)
        try:
            with np.errstate(all="ignore"):
                return types[draw(st.sampled_from(list(types)))](column)
        except TypeError, ValueError, OverflowError, NotImplementedError:
            # pandas cannot hold these cells so.
            return column

    def numbers(gaps):
        scale, shift = draw(sometimes((1, 0), (1e-300, 0), (1e-120, 0), (1e120, 0), (1e300, 0), (1, 1e12), (1, 1e15)))
        return typed(pd.Series(rng.integers(0, 100, N) * float(scale) + shift), OF_NUMBERS, gaps)

    def labels(sizes, gaps):
        own = draw(st.sampled_from(LABELS))
        return own, typed(
            pd.Series([own[k] for k in rng.permutation(np.repeat(range(3), sizes))], dtype=object), OF_LABELS, gaps
        )

    gaps = draw(sometimes(0, 0.1))
    arms, arm = labels(draw(sometimes([12, 12, 12], [18, 18, 0], [3, 33, 0], [2, 17, 17])), gaps)
    outcome, columns = bi.Continuous("y", better="lower"), {"arm": arm, "y": numbers(gaps)}
    if (kind := draw(sometimes("continuous", "binary", "survival"))) != "continuous":
        codes, columns["event"] = labels([24, 12, 0], gaps)
        horizon = draw(st.sampled_from([1e-299, 1e-119, 10, 1e121]))
        stated = {"event": [codes[0]], "better": "lower"}
        outcome = (
            bi.Binary("event", **stated) if kind == "binary" else bi.Survival("y", "event", horizon=horizon, **stated)
        )
    names, gaps = draw(st.sampled_from(NAMES)), draw(sometimes(0, 0.2, 0.97, 1))
    columns |= zip(names, (numbers(gaps), labels([12, 12, 12], draw(sometimes(0, 0.2, 1)))[1]), strict=True)
    table = pd.concat(columns.values(), axis=1).set_axis(pd.Index(columns, tupleize_cols=False), axis=1)
    question = {"outcome": outcome, "treatment": "arm", "control": arms[0], "predictive": list(names)}
    question["design"] = draw(sometimes(bi.Randomized(), bi.Observational(list(names), missing="indicator")))
    return table.set_axis(INDEXES[draw(st.sampled_from(list(INDEXES)))]), question | {"missing_outcomes": "drop"}


def same_groups(codes, cells):
    return np.array_equal(pd.factorize(codes)[0], pd.factorize(pd.Series(cells, dtype=object))[0])


def faithful_study(table, question):
    """None if it is refused."""
    before = table.copy(deep=True)
    try:
        study = bi.Study(table, **question)
    except bi.InputError:
        return None
    finally:
        pd.testing.assert_frame_equal(table, before, check_exact=True)
    cells = {
        name: [None if pd.isna(one) is True else one for one in column.astype(object)] for name, column in table.items()
    }
    kept = [row for row in range(N) if all(cells[name][row] is not None for name in ["arm", *study.outcome.columns])]
    cells = {name: [column[row] for row in kept] for name, column in cells.items()}
    assert len(kept) == len(study) == N - sum(study.dropped.values())
    assert same_groups(study.arm, cells["arm"])
    assert study.outcome.kind == "binary" or study.y.tolist() == pytest.approx([*map(float, cells["y"])], 1e-15, 0)
    assert "event" not in cells or same_groups(
        study.y if study.outcome.kind == "binary" else study.seen, cells["event"]
    )
    for name, levels, values in zip(question["predictive"], study.covariates.levels, study.values, strict=True):
        if levels:
            assert same_groups(values, cells[name])
        else:
            np.testing.assert_allclose(values, [np.nan if one is None else float(one) for one in cells[name]], 1e-15)
    assert np.isfinite(study.encoding.transform(study.values)).all()
    return study


@pytest.mark.parametrize(
    "column", [["a", None, "b"] * 12, pd.arrays.FloatingArray(np.resize([1, np.nan, 2], N), np.zeros(N, dtype=bool))]
)
def test_a_confounders_gaps_are_found_whatever_its_name_and_type(column):
    table = pd.DataFrame({"y": np.arange(N), "arm": [0, 1] * 18, "age": np.arange(N) % 5, 0: column})
    question = {"outcome": bi.Continuous("y", better="higher"), "treatment": "arm", "control": 0, "predictive": []}
    with pytest.raises(bi.InputError, match=r"confounder \(0\) is missing for 12"):
        bi.Study(table, design=bi.Observational(["age", 0]), **question)


@settings(max_examples=200)
@given(tables())
def test_a_study_holds_its_tables_values_or_is_refused(case):
    faithful_study(*case)


@settings(max_examples=30)
@given(tables(), st.sampled_from([None, bi.frequentist.ALearning(), bi.frequentist.WeightedClassifier()]))
def test_a_fit_recommends_the_same_for_its_study_and_for_its_table(case, method):
    if (study := faithful_study(*case)) is None:
        return
    before = study.data.copy(deep=True)
    try:
        fit = bi.fit(study, method, seed=1)
    except bi.InputError:
        return
    rule = fit.recommend()
    pd.testing.assert_frame_equal(fit.recommend(study.data), rule)
    pd.testing.assert_frame_equal(study.data, before, check_exact=True)
    assert rule.index.equals(study.data.index) and set(rule.arm) <= set(study.arms)
    assert np.isfinite(rule.select_dtypes(float)).all(axis=None)
