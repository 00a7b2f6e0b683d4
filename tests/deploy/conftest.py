import os
import time
import uuid
from contextlib import suppress

import psutil
import pytest

MARK = "FEDWARD_TEST_MARK"


class Descendants:
    """The processes that a test started, however they detached. They inherit a variable."""

    def __init__(self, mark):
        self._mark = mark

    def alive(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get(MARK) == self._mark:
                    found.append(process)
        return found

    def remaining_after(self, seconds):
        deadline = time.monotonic() + seconds
        while (found := self.alive()) and time.monotonic() < deadline:
            time.sleep(0.1)
        return found


@pytest.fixture
def descendants(monkeypatch, tmp_path):
    """Gives the test homes of its own, and ends whatever it leaves running."""
    monkeypatch.setenv(MARK, mark := uuid.uuid4().hex)
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flower-home"))
    monkeypatch.setenv("FEDWARD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RAY_ADDRESS", "local")  # Never join a cluster that happens to be running.
    started = Descendants(mark)
    yield started
    while found := started.alive():
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.1)
