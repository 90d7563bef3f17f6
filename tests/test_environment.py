"""Whole runs under resource limits and without a writable home directory."""

import os
import subprocess
import sys

import pytest

from bayes_itr.analysis import OUTPUTS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux resource limits")


@pytest.fixture
def run_limited(tmp_path):
    """Run Python in `tmp_path`, under `ulimit` options, with no thread or Arrow variable and an unwritable home."""
    (temporary_directory := tmp_path / "temporary").mkdir()
    # Permissions do not stop root, but no user can create a directory below a file.
    (tmp_path / "file").touch()
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR") if name in os.environ}
    environment |= {"HOME": str(tmp_path / "file" / "home"), "TMPDIR": str(temporary_directory)}

    def run_python(ulimit_options, *arguments):
        command = ["bash", "-c", f'ulimit {ulimit_options} && exec "$@"', "bash", sys.executable, *arguments]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert not list(temporary_directory.iterdir())
        messages = [line for line in result.stderr.splitlines() if not line.startswith("Note:")]
        return result.returncode, messages

    return run_python


@pytest.mark.long
def test_the_readme_command_under_address_space_and_file_size_limits(run_limited, tmp_path):
    command = ["-m", "bayes_itr", "run", "actg175_cd4", "--out", "results"]
    assert run_limited("-v 2000000", *command, "--workers", "16") == (0, [])
    previous_files = {path.name: path.read_bytes() for path in (tmp_path / "results").iterdir()}
    assert sorted(previous_files) == sorted(OUTPUTS)

    status, (message,) = run_limited(f"-v 2000000 -f {len(previous_files['fit.nc']) // 2048}", *command)
    assert status == 2
    assert message.startswith("Error: results/fit.nc: File too large")
    assert {path.name: path.read_bytes() for path in (tmp_path / "results").iterdir()} == previous_files


@pytest.mark.long
def test_nuts_needs_no_writable_cache(run_limited):
    script = """
from bayes_itr.environment import configure_process
configure_process()
import bayes_itr as bi
fit = bi.fit(bi.simulate.trial(60, 2, seed=1).study(), bi.GLM(bi.Normal(), sampler="nuts"), seed=1)
assert fit.diagnostics.sampler == "nuts"
"""
    assert run_limited("-f 40", "-c", script) == (0, [])


@pytest.mark.parametrize(("limit", "is_system_pool"), [("2000000", True), ("unlimited", False)])
def test_the_library_selects_arrows_system_pool_only_under_a_limit(run_limited, limit, is_system_pool):
    script = f"""
import bayes_itr, pyarrow
assert (pyarrow.default_memory_pool().backend_name == "system") is {is_system_pool}
"""
    assert run_limited(f"-v {limit}", "-c", script) == (0, [])
