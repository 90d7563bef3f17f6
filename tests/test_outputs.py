import errno
import os
import signal
import stat
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import bayes_itr as bi
from bayes_itr.cli import app
from bayes_itr.outputs import check_targets, replacing

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals, permissions and resource limits")

NAMES = ("report.html", "added.txt", "patients.csv")
PREVIOUS_FILES = {"report.html": "previous", "patients.csv": "previous"}
# It pauses before the given call of os.replace, from 0, until its standard input closes.
WRITER_SCRIPT = f"""
import itertools, os, select, sys
from pathlib import Path
from bayes_itr.outputs import replacing

call_indices, original_replace = itertools.count(), os.replace
def replace(source, target):
    if next(call_indices) == int(sys.argv[2]):
        print("paused", flush=True)
        # A signal that arrives just before a blocking read would not be handled until the read returns.
        while not select.select([sys.stdin], [], [], 0.05)[0]:
            pass
    original_replace(source, target)
os.replace = replace
with replacing(*(Path(sys.argv[1], name) for name in {NAMES})) as drafts:
    for draft in drafts:
        draft.write_text("new")
"""


def read_files(directory):
    return {path.name: path.is_file() and path.read_text() for path in directory.iterdir()}


@pytest.fixture
def output_directory(tmp_path):
    for name, content in PREVIOUS_FILES.items():
        (tmp_path / name).write_text(content)
    return tmp_path


@pytest.fixture
def start_writer(output_directory):
    processes = []

    def start_paused_writer(move_index):
        command = [sys.executable, "-c", WRITER_SCRIPT, output_directory, str(move_index)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        processes.append(process)
        assert process.stdout.readline() == "paused\n"
        return process

    yield start_paused_writer
    for process in processes:
        with process:
            process.kill()


@pytest.mark.parametrize("move_index", [0, 4])
def test_sigterm_restores_previous_files_and_leaves_nothing(output_directory, start_writer, move_index):
    writer = start_writer(move_index)
    writer.terminate()
    assert writer.wait() == -signal.SIGTERM
    assert read_files(output_directory) == PREVIOUS_FILES


@pytest.mark.parametrize("move_index", range(5))
def test_the_next_run_recovers_from_sigkill(output_directory, start_writer, move_index):
    writer = start_writer(move_index)
    writer.kill()
    writer.wait()
    assert list(output_directory.glob(".unfinished-*/new-patients.csv"))
    check_targets([output_directory / "report.html"])
    assert read_files(output_directory) == PREVIOUS_FILES


def test_recovery_keeps_a_file_written_after_the_kill(output_directory, start_writer):
    writer = start_writer(2)
    writer.kill()
    writer.wait()
    report = output_directory / "report.html"
    report.write_text("edited")
    later_time = report.stat().st_mtime + 60
    os.utime(report, (later_time, later_time))
    check_targets([report])
    assert read_files(output_directory) == PREVIOUS_FILES | {"report.html": "edited"}


def test_a_running_writers_directory_is_kept(output_directory, start_writer):
    writer = start_writer(1)
    with replacing(output_directory / "other.txt") as (draft,):
        draft.write_text("new")
    writer.stdin.close()
    assert writer.wait() == 0
    assert read_files(output_directory) == dict.fromkeys([*NAMES, "other.txt"], "new")


def test_recovery_after_a_complete_commit_restores_only_missing_files(output_directory):
    (abandoned := output_directory / ".unfinished-abcd1234").mkdir()
    (abandoned / "old-report.html").write_text("superseded")
    (abandoned / "old-fit.nc").write_text("only copy")
    check_targets([output_directory / "report.html"])
    assert read_files(output_directory) == PREVIOUS_FILES | {"fit.nc": "only copy"}


def test_a_backup_that_cannot_be_restored_is_kept(output_directory, monkeypatch):
    original_replace = os.replace

    def allow_only_backups(source, target):
        if not target.name.startswith("old-"):
            raise PermissionError(errno.EACCES, "Permission denied", str(target))
        original_replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", allow_only_backups)
        with pytest.raises(PermissionError), replacing(output_directory / "report.html") as (draft,):
            draft.write_text("new")
    check_targets([output_directory / "report.html"])
    assert read_files(output_directory) == PREVIOUS_FILES


def test_a_users_directory_with_a_similar_name_is_kept(tmp_path):
    (tmp_path / ".unfinished-notes").mkdir()
    (notes := tmp_path / ".unfinished-notes" / "notes.txt").write_text("notes")
    check_targets([tmp_path / "report.html"])
    assert notes.read_text() == "notes"


@pytest.mark.skipif(os.name == "nt" or os.geteuid() != 0, reason="only root can change a file's owner")
def test_another_users_backups_are_not_restored(tmp_path):
    (foreign_directory := tmp_path / ".unfinished-abcd1234").mkdir()
    (foreign_directory / "old-report.html").write_text("foreign")
    os.chown(foreign_directory, 65534, 65534)
    check_targets([tmp_path / "report.html"])
    assert list(tmp_path.iterdir()) == [foreign_directory]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions_but_not_its_time(tmp_path, mode):
    (target := tmp_path / "patients.csv").write_text("previous")
    target.chmod(mode)
    os.utime(target, (0, 0))
    owner = (65534, 65534) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(target, *owner)
    with replacing(target) as (draft,):
        draft.write_text("new")
    status = target.stat()
    assert (target.read_text(), stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid)) == ("new", mode, owner)
    assert status.st_mtime > 0


def test_a_check_or_a_failed_write_creates_no_directory(tmp_path):
    target = tmp_path / "parent" / "results" / "report.html"
    check_targets([target])
    with pytest.raises(KeyboardInterrupt), replacing(target):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_special_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(bi.InputError, match="regular file"):
        check_targets([tmp_path / "pipe"])


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "missing.toml", "--out"],
        ["init", "missing.csv", "--out"],
        ["recommend", "missing.nc", "missing.csv", "--out"],
        ["patient", "missing.nc", "missing.csv", "--out"],
        ["markers", "missing.toml", "--plot"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_an_unwritable_output_is_refused_before_any_input_is_read(tmp_path, arguments):
    # Permissions do not stop root, but no user can create a directory with a name this long.
    output_path = tmp_path / ("x" * 300) / ("output.png" if arguments[-1] == "--plot" else "output")
    result = CliRunner().invoke(app, [*arguments, str(output_path)])
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert result.stderr.startswith(f"Error: Cannot write {output_path}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("large_name", NAMES)
def test_a_file_size_limit_gives_one_message_that_names_the_file(output_directory, large_name):
    script = f"""
import resource, sys, typer
from pathlib import Path
from bayes_itr.cli.shared import one_message
from bayes_itr.outputs import replacing

def write_outputs():
    with one_message(), replacing(*(Path(name) for name in {NAMES})) as drafts:
        for name, draft in zip({NAMES}, drafts):
            draft.write_bytes(bytes(20_000 if name == {large_name!r} else 10))
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
typer.run(write_outputs)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=output_directory, capture_output=True, text=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert result.stderr.startswith(f"Error: {large_name}: File too large for the file-size limit (ulimit -f)")
    assert read_files(output_directory) == PREVIOUS_FILES
