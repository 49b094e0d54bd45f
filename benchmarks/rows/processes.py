"""Starting programs, watching their time and memory, and ending all that they started."""

import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

BURNFED = (sys.executable, "-m", "burnfed")

_SAMPLE_EVERY_S = 0.1
_LIST_EVERY_S = 1


class Family:
    """A process and its descendants. Memory is the sum of their resident sizes."""

    def __init__(self, pid, alone=()):
        """The processes in `alone` count too, without their descendants."""
        self._root = psutil.Process(pid)
        self.members = {self._root, *map(psutil.Process, alone)}
        self._peak, self._done = 0, threading.Event()
        self._watcher = threading.Thread(target=self._watch)

    def take_peak_mb(self):
        """Since it was last taken."""
        peak, self._peak = self._peak, 0
        return peak / 1e6

    def kill(self):
        self._list()
        for member in self.members:
            with suppress(psutil.NoSuchProcess):
                member.kill()

    def _list(self):
        with suppress(psutil.NoSuchProcess):
            self.members = self.members | set(self._root.children(recursive=True))

    def _watch(self):
        listed_at = 0
        while not self._done.wait(_SAMPLE_EVERY_S):
            if time.monotonic() > listed_at + _LIST_EVERY_S:
                self._list()
                listed_at = time.monotonic()
            resident = 0
            for member in self.members:
                with suppress(psutil.NoSuchProcess):
                    resident += member.memory_info().rss
            self._peak = max(self._peak, resident)

    def __enter__(self):
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._watcher.join()


@contextmanager
def running(command, log, env=None):
    """It runs in the log's folder."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, env=env, cwd=log.parent
        )
    with process, Family(process.pid) as family:
        try:
            yield process, family
        except Exception as error:
            error.add_note(f"{log.name} ends:\n{log.read_text()[-3000:]}")
            raise
        finally:
            family.kill()


@dataclass(frozen=True)
class Cost:
    wall_s: float
    peak_mb: float
    stopped: bool


def run(command, log, env=None, limit_s=None):
    started = time.perf_counter()
    with running(command, log, env) as (process, family):
        with suppress(subprocess.TimeoutExpired):
            assert process.wait(limit_s) == 0, f"{command} failed"
        return Cost(time.perf_counter() - started, family.take_peak_mb(), process.returncode is None)


def timed(work, clock=time.perf_counter):
    """Seconds, and what `work` gave."""
    started = clock()
    result = work()
    return clock() - started, result
