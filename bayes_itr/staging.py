"""Staging directories, through which several files are replaced all together or not at all.

For each target, a staging directory `.unfinished-<token>` in the output directory can hold:

- `new-<name>`: the draft, until it is moved to the target;
- `old-<name>`: the previous file, once it has been moved out of the output directory;
- `add-<name>`: an empty marker that there was no previous file.

The commit is complete when no draft remains. That state is on disk, so one function rolls back after an exception, a
signal or a killed process. The owner locks `.unfinished-<token>.lock` before it creates the directory, so an
unlocked directory is always abandoned.
"""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from bayes_itr.interrupts import ensure_cleanup

_DIRECTORY_PREFIX = ".unfinished-"
_DRAFT_PREFIX = "new-"
_BACKUP_PREFIX = "old-"
_ADDITION_PREFIX = "add-"


@contextmanager
def create_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a private directory in `output_directory`, after recovering those that killed processes left there.

    On exit it is removed, and so are the directories that were created for it, if they are empty.
    """
    staging_directory = output_directory / f"{_DIRECTORY_PREFIX}{secrets.token_hex(4)}"
    created_directories = [path for path in (output_directory, *output_directory.parents) if not path.exists()]
    lock = _create_lock(staging_directory)

    def clean_up() -> None:
        try:
            _discard(staging_directory)
        finally:
            _remove_lock(lock)
        for directory in created_directories:
            with suppress(OSError):
                directory.rmdir()

    with ensure_cleanup(clean_up):
        output_directory.mkdir(parents=True, exist_ok=True)
        # On a file system without locks, no other process can acquire this one either.
        with suppress(OSError):
            lock.acquire()
        staging_directory.mkdir(mode=0o700)
        _recover_abandoned_directories(output_directory, staging_directory.stat().st_uid)
        yield staging_directory


def get_draft_path(staging_directory: Path, target: Path) -> Path:
    return staging_directory / f"{_DRAFT_PREFIX}{target.name}"


def commit_drafts(staging_directory: Path, targets: Sequence[Path]) -> None:
    """Move each draft to its target. If this fails, leaving `create_staging_directory` restores the previous files."""
    for target in targets:
        draft = get_draft_path(staging_directory, target)
        # A missing draft raises here, before anything has moved.
        draft_status = draft.stat()
        if target.exists():
            _copy_permissions(target, draft)
            os.utime(draft, ns=(draft_status.st_atime_ns, draft_status.st_mtime_ns))
    for target in targets:
        if os.path.lexists(target):
            os.replace(target, staging_directory / f"{_BACKUP_PREFIX}{target.name}")
        else:
            (staging_directory / f"{_ADDITION_PREFIX}{target.name}").touch()
        os.replace(get_draft_path(staging_directory, target), target)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the group, owner, mode and access control list, as far as the user and the file system allow."""
    status = source.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with suppress(OSError):
        shutil.copystat(source, destination)


def _recover_abandoned_directories(output_directory: Path, user_id: int) -> None:
    """Skip those of other users, whose backups could have any content."""
    for staging_directory in list(output_directory.glob(f"{_DIRECTORY_PREFIX}*/")):
        # `filelock.Timeout`, which means that the owner is running, is an OSError too.
        with suppress(OSError):
            if not _is_staging_directory(staging_directory, user_id):
                continue
            lock = _create_lock(staging_directory)
            lock.acquire()
            try:
                _discard(staging_directory)
            finally:
                _remove_lock(lock)


def _is_staging_directory(path: Path, user_id: int) -> bool:
    if path.is_symlink() or path.stat().st_uid != user_id:
        return False
    prefixes = (_DRAFT_PREFIX, _BACKUP_PREFIX, _ADDITION_PREFIX, _DIRECTORY_PREFIX)
    return all(name.startswith(prefixes) for name in os.listdir(path))


def _discard(staging_directory: Path) -> None:
    """Roll back an incomplete commit, then remove the directory. If a backup cannot be restored, it stays."""
    if not staging_directory.exists():
        return
    last_change_time = staging_directory.stat().st_mtime_ns
    names = os.listdir(staging_directory)
    is_incomplete = any(name.startswith(_DRAFT_PREFIX) for name in names)

    def needs_rollback(target: Path) -> bool:
        # A file that was written after the commit stopped is not part of that commit.
        return not os.path.lexists(target) or (is_incomplete and target.lstat().st_mtime_ns <= last_change_time)

    for name in names:
        target = staging_directory.parent / name.partition("-")[2]
        if name.startswith(_BACKUP_PREFIX) and needs_rollback(target):
            os.replace(staging_directory / name, target)
        elif name.startswith(_ADDITION_PREFIX) and needs_rollback(target):
            target.unlink(missing_ok=True)
    shutil.rmtree(staging_directory, ignore_errors=True)


def _create_lock(staging_directory: Path) -> FileLock:
    return FileLock(f"{staging_directory}.lock", blocking=False, thread_local=False)


def _remove_lock(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        os.unlink(lock.lock_file)
