import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

import bayes_itr as bi
from bayes_itr.analysis import OUTPUTS
from bayes_itr.bayes.block import kernel
from bayes_itr.outputs import replacing
from bayes_itr.study.estimators import fitted_copy

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")

TIMEOUT_SECONDS = 600
PLAN = """
data = "trial.csv"
treatment = "arm"
control = 0
predictive = "x*"
outcome = { kind = "continuous", column = "y", better = "higher" }
"""
# It runs the command, and blocks where a KeyboardInterrupt would be discarded: in a ctypes callback.
COMMAND_SCRIPT = """
import ctypes, pkgutil, sys, time
from bayes_itr.__main__ import main

@ctypes.CFUNCTYPE(None)
def block_forever():
    print("blocked", flush=True)
    while True:
        time.sleep(0.05)

phase = sys.argv.pop(1)
if phase == "import":
    sys.addaudithook(lambda event, arguments: event == "import" and arguments[0] == "typer" and block_forever())
else:
    owner, _, name = phase.rpartition(".")
    setattr(pkgutil.resolve_name(owner), name, lambda *arguments, **options: block_forever())
main()
"""


@pytest.fixture(autouse=True)
def default_sigint_handler():
    """A test runner that is started in the background ignores SIGINT, and its child processes inherit that."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def interrupt_main_thread():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def signal_when_blocked(command, signal_number, **options):
    """Return the exit status and the standard error."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            assert process.stdout.readline().startswith("blocked"), process.stderr.read()
            process.send_signal(signal_number)
            _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    return process.returncode, stderr


@pytest.mark.parametrize(
    ("phase", "signal_number", "expected_status"),
    [
        ("import", signal.SIGINT, 130),
        pytest.param("numba.core.dispatcher.Dispatcher.compile", signal.SIGINT, 130, marks=pytest.mark.long),
        pytest.param("bayes_itr.evaluation.refits.score", signal.SIGINT, 130, marks=pytest.mark.long),
        pytest.param("bayes_itr.bayes.storage._seal", signal.SIGINT, 130, marks=pytest.mark.long),
        pytest.param("bayes_itr.bayes.storage._seal", signal.SIGTERM, -signal.SIGTERM, marks=pytest.mark.long),
    ],
    ids=["import", "compilation", "refits", "saving", "saving-sigterm"],
)
def test_a_signal_stops_a_run_and_leaves_nothing(tmp_path, phase, signal_number, expected_status):
    bi.simulate.trial(60, 2, seed=1).data.to_csv(tmp_path / "trial.csv")
    (tmp_path / "plan.toml").write_text(PLAN)
    (temporary_directory := tmp_path / "temporary").mkdir()
    (output_directory := tmp_path / "results").mkdir()
    for name in OUTPUTS:
        (output_directory / name).write_text(name)
    command = [sys.executable, "-c", COMMAND_SCRIPT, phase, "run", "plan.toml", "--out", "results", "--workers", "2"]
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    status, stderr = signal_when_blocked(command, signal_number, cwd=tmp_path, env=environment)
    assert status == expected_status
    assert [line for line in stderr.splitlines() if not line.startswith("Note:")] == []
    assert {path.name: path.read_text() for path in output_directory.iterdir()} == {name: name for name in OUTPUTS}
    assert not list(temporary_directory.iterdir())


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_bootstrap_passes_signals_to_its_command(tmp_path, signal_number):
    shutil.copy(Path(__file__).parents[1] / "bootstrap.py", tmp_path)
    (tmp_path / ".python-version").write_text("3.14")
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / ".venv" / "bin").mkdir(parents=True)
    (tmp_path / ".venv" / "installed").write_text("3.14")
    (tmp_path / ".venv" / "bin" / "python").symlink_to(sys.executable)
    script = f"""
import os, signal, time
signal.signal({int(signal_number)}, lambda *arguments: os._exit(42))
print("blocked", flush=True)
for _ in range({TIMEOUT_SECONDS}):
    time.sleep(1)
"""
    command = [sys.executable, tmp_path / "bootstrap.py", "python", "-c", script]
    assert signal_when_blocked(command, signal_number) == (42, "")


@pytest.mark.parametrize("host_handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_saving_keeps_the_hosts_signal_handlers(tmp_path, host_handler):
    previous_handler = signal.signal(signal.SIGTERM, host_handler)
    try:
        with replacing(tmp_path / "file") as (draft,):
            draft.touch()
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
            assert (signal.getsignal(signal.SIGTERM) is host_handler) == (host_handler is not signal.SIG_DFL)
        assert signal.getsignal(signal.SIGTERM) is host_handler
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def test_saving_works_outside_the_main_thread(tmp_path):
    def write_file():
        with replacing(tmp_path / "file") as (draft,):
            draft.write_text("new")

    with ThreadPoolExecutor() as executor:
        executor.submit(write_file).result()
    assert (tmp_path / "file").read_text() == "new"


def test_an_interrupt_does_not_wait_for_the_kernel_to_compile(monkeypatch):
    may_finish = threading.Event()
    has_finished = threading.Event()

    def compile_kernel(*arguments):
        try:
            interrupt_main_thread()
            may_finish.wait(TIMEOUT_SECONDS)
        except KeyboardInterrupt:
            pass  # as in a ctypes callback of LLVM
        has_finished.set()

    compile_kernel.signatures = []
    monkeypatch.setattr(kernel, "run", compile_kernel)
    with pytest.raises(KeyboardInterrupt):
        bi.GLM().refit(bi.simulate.trial(60, 2, seed=1).study(), seed=1)
    assert not has_finished.is_set()
    may_finish.set()


@pytest.mark.long
def test_an_interrupted_nuts_run_returns_no_partial_trace():
    study = bi.simulate.trial(60, 2, seed=1).study()
    method = bi.GLM(bi.Normal(), sampler="nuts", chains=2)
    sampler = method._sampler(study, method.posterior(study), np.random.SeedSequence(1), None)
    interrupt_lock = threading.Lock()

    def interrupt_once(draw_count):
        if draw_count > 1000 and interrupt_lock.acquire(blocking=False):
            interrupt_main_thread()

    with pytest.raises(KeyboardInterrupt):
        sampler.sample(200_000, 1, interrupt_once)


@pytest.mark.filterwarnings("ignore:Training interrupted")
def test_an_interrupted_neural_network_is_not_returned(monkeypatch):
    monkeypatch.setattr(MLPRegressor, "_backprop", lambda *arguments: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        fitted_copy(MLPRegressor(), np.eye(10), np.arange(10.0), seed=1)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
