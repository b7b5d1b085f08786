import contextlib
import os
import shutil
import sys
import tempfile

import numpy as np
import pytest

from fastroc.engine.spill import Spill


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_an_unused_file_is_removed_but_not_by_a_finalizer_that_would_swallow_ctrl_c(tmp_path):
    with contextlib.ExitStack() as cleanup:
        spill = Spill(cleanup, 1)
        kept, dropped = spill.store([np.arange(5)]), spill.store([np.arange(9)])
        events = []
        sys.setprofile(lambda frame, event, _: events.append(event))
        del dropped
        sys.setprofile(None)
        assert "call" not in events  # Python handles a signal only while it runs Python code
        spill.store([np.arange(3)])
        assert sorted(path.name.partition("-")[2] for path in tmp_path.glob("*/*")) == ["0", "2"]
        assert list(kept[0].read()) == [0, 1, 2, 3, 4]
    assert not os.listdir(tmp_path)


def test_ctrl_c_during_the_last_removal_leaves_nothing(tmp_path, monkeypatch):
    interruptions, remove = [KeyboardInterrupt()], shutil.rmtree

    def interrupted_once(*arguments, **options):
        if interruptions:
            raise interruptions.pop()
        remove(*arguments, **options)

    monkeypatch.setattr(shutil, "rmtree", interrupted_once)
    with pytest.raises(KeyboardInterrupt), contextlib.ExitStack() as cleanup:
        Spill(cleanup, 1).store([np.arange(5)])
    assert not os.listdir(tmp_path)
