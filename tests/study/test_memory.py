from unittest.mock import Mock

import psutil
import pytest

from bayes_itr.study import memory


@pytest.mark.parametrize("error", [RuntimeError("PdhAddEnglishCounterW failed"), OSError("unavailable")])
def test_swap_that_cannot_be_read_counts_as_none(monkeypatch, error):
    monkeypatch.setattr(psutil, "swap_memory", Mock(side_effect=error))
    assert 0 < memory.room().size <= psutil.virtual_memory().total
