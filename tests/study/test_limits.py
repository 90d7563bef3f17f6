import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import psutil
import pytest

import bayes_itr as bi
from bayes_itr.evaluation.refits import affordable
from bayes_itr.rules.fit import least_bytes
from bayes_itr.study import limits, memory

QUESTION = {"outcome": bi.Continuous(0, better="higher"), "treatment": 1, "control": 0}


def weightless(rows, columns):
    """A table of any size that takes no memory, since its columns are all one array of 0, 1, 0, 1..."""
    return pd.DataFrame(np.broadcast_to(np.arange(rows, dtype=np.int8)[:, None] % 2, (rows, columns)), copy=False)


@pytest.fixture
def leave(monkeypatch):
    """Pretend that only so many bytes are left."""
    monkeypatch.setattr(limits, "_TRIFLING", 0)
    return lambda size: monkeypatch.setattr(memory, "room", lambda: memory.Room(int(size), "a small computer"))


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (10_000_001, 500, "10,000,001 rows, and the limit is 10,000,000"),
        (1000, 1_000_001, "1,000,001 columns, and the limit is 1,000,000"),
        (100_000, 100_003, "100,001 covariates, and the limit is 100,000"),
        (1_000_000, 2002, "1,000,000 patients × 2,000 covariates needs at least 16 GB .* leaves 2.00 GB. Name fewer"),
    ],
)
def test_a_table_past_a_limit_is_refused_before_it_is_copied(leave, rows, columns, message):
    table = weightless(rows, columns)
    leave(2e9)
    tracemalloc.start()
    with pytest.raises(bi.InputError, match=message):
        bi.Study(table, predictive=range(2, columns), **QUESTION)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8


def test_levels_count_as_columns(make_study, leave, monkeypatch):
    trial = bi.simulate.trial(30_000, 2, seed=1)
    trial.data["x1"] = np.arange(30_000) // 150
    leave(1e7)
    assert trial.study().encoding.n_columns == 2
    with pytest.raises(bi.InputError, match=r"needs at least 0\.02 GB.*merge rare levels"):
        trial.study(categorical=["x1"])
    monkeypatch.setattr(limits, "MOST_ENCODED", 5)
    with pytest.raises(bi.InputError, match="6 encoded columns, and the limit is 5"):
        make_study()


@pytest.mark.parametrize("count", [21, 20_000])
def test_too_many_arms_are_refused(count):
    with pytest.raises(bi.InputError, match=f"{count:,} different values, and the limit is 20 arms"):
        bi.Study(pd.DataFrame({0: range(20_000), 1: np.arange(20_000) % count}), predictive=[], **QUESTION)


@pytest.mark.parametrize("options", [{"draws": 250_001}, {"chains": 101}, {"draws": np.int64(2**62)}], ids=str)
def test_too_many_draws_are_refused(options):
    with pytest.raises(bi.InputError, match=f"the limit is .* Lower {next(iter(options))}="):
        bi.GLM(**options)


def test_work_that_cannot_fit_is_refused_before_it_starts(make_study, outcome, leave, monkeypatch):
    study = make_study(outcome=outcome)
    rule = bi.fit(study, bi.frequentist.ALearning(), seed=1)
    monkeypatch.setattr("bayes_itr.bayes.method.BayesianMethod.posterior", None)
    leave(1e4)
    for work in (bi.fit, bi.validate, bi.analyze, lambda study: bi.compare(study, {"rule": None})):
        with pytest.raises(bi.InputError, match="450 patients × 4 covariates needs at least"):
            work(study)
    with pytest.raises(bi.InputError, match="Reading these patients"):
        rule.recommend(study.data)


def test_draws_that_cannot_fit_are_refused_and_their_summaries_are_not(leave):
    trial = bi.simulate.trial(100, 2, kind="survival", seed=1)
    fit = bi.fit(trial.study(), bi.AFT(), seed=1)
    leave(3e6)
    for name in ("expected", "benefit", "survival"):
        with pytest.raises(bi.InputError, match=rf"{name}\(\) of .* × 100 patients × 4,000 draws .*fit.thinned"):
            getattr(fit, name)()
        assert getattr(fit.thinned(200), name)().sizes["patient"] == len(fit.recommend())
    with pytest.raises(bi.InputError, match="Lower patients="):
        bi.check_model(fit)


@pytest.mark.parametrize(
    ("method", "size", "kind"),
    [
        (bi.GLM(), (100, 100), "continuous"),
        (bi.GLM(draws=1000, chains=1), (20_000, 5), "continuous"),
        (bi.GLM(), (400, 3), "binary"),
        (bi.frequentist.GLM(), (5000, 20), "continuous"),
        (bi.frequentist.ALearning(), (60, 300), "continuous"),
    ],
)
def test_the_estimate_is_never_more_than_a_fit_takes(method, size, kind):
    study = bi.simulate.trial(*size, kind=kind, seed=1).study()
    tracemalloc.start()
    bi.fit(study, method, seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert least_bytes(method, study) < peak


def test_workers_are_cut_to_those_that_fit_and_a_shortage_is_no_failed_fold(make_study, leave, monkeypatch):
    study = make_study()
    for room, allowed in [(1e12, 64), (1e6, 1)]:
        leave(room)
        with affordable(study, {"rule": bi.GLM()}, 64) as workers:
            assert workers == allowed
    monkeypatch.setattr(bi.frequentist.ALearning, "fit", lambda *arguments: np.empty(2**58))
    with pytest.raises(bi.InputError, match=r"^Refitting to 450 patients × 4 covariates ran out of memory"):
        bi.compare(study, {"lasso": bi.frequentist.ALearning()})


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "1000", "job/step/memory.max": "max"}),
        ("4:memory:/seen/from/outside\n2:cpu:/\n0::/", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_a_containers_limit_is_found(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert "container" in memory.room().bound


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="only some systems enforce it")
def test_a_real_limit_on_the_process_is_found():
    script = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
import numpy, bayes_itr.study.memory as memory
size, bound = memory.room()
assert "ulimit" in bound
numpy.empty(size - 10**7, "i1")
try:
    numpy.empty(size + 10**7, "i1")
except MemoryError:
    print("exact")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "exact\n"
