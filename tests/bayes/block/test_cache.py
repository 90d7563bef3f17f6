import errno
from unittest.mock import Mock

import numba
import pytest
from numba.core import caching

from bayes_itr.bayes.block.cache import compile_with_cache

DISK_FULL = Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def run_version(version):
    """Compile a function that returns `version`, and return its result and the number of cache hits."""
    namespace = {"__name__": __name__, "VERSION": version}
    exec(compile("def get_version(): return VERSION", __file__, "exec"), namespace)
    dispatcher = compile_with_cache(namespace["get_version"], bytes([version]))
    return dispatcher(), len(dispatcher.stats.cache_hits)


def test_the_cache_is_used_until_a_dependency_changes():
    assert [run_version(version) for version in (1, 1, 2)] == [(1, 0), (1, 1), (2, 0)]


def test_no_writable_directory_is_needed(monkeypatch, cache_directory):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", Mock(side_effect=PermissionError))
    assert run_version(1) == (1, 0)
    assert not list(cache_directory.iterdir())


def test_a_failed_write_neither_raises_nor_revives_an_earlier_version(monkeypatch):
    run_version(1)
    # An edit to the function's own file makes numba start a new index, which reuses the data files' names.
    monkeypatch.setattr(caching._SourceFileBackedLocatorMixin, "get_source_stamp", lambda self: "edited")
    with monkeypatch.context() as patch:
        patch.setattr(caching.IndexDataCacheFile, "_save_data", DISK_FULL)
        assert run_version(2) == (2, 0)
    assert [run_version(2), run_version(2)] == [(2, 0), (2, 1)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_file_is_replaced(cache_directory, suffix):
    run_version(1)
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert [run_version(1), run_version(1)] == [(1, 0), (1, 1)]
