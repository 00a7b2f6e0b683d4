"""What the benchmarks share: timing a call or a whole process, and printing a table."""

import json
import statistics
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import psutil


def header(*names):
    print()
    row(*names)
    print("|" + "---|" * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def timed(function, *arguments, repeats=1):
    """The result, and the median seconds of a call."""
    seconds = []
    for _ in range(repeats):
        start = perf_counter()
        result = function(*arguments)
        seconds.append(perf_counter() - start)
    return result, statistics.median(seconds)


def command(*arguments, **settings):
    """A fedward command line, with `_` for `-` in the settings."""
    changes = [f"--set={key.replace('_', '-')}={value}" for key, value in settings.items()]
    return [sys.executable, "-m", "fedward", *map(str, arguments), *changes]


def run(*arguments, **settings):
    subprocess.run(command(*arguments, **settings), check=True, capture_output=True)


@dataclass(frozen=True)
class Trained:
    summary: dict
    seconds: float
    megabytes: float
    """The peak of all its processes together, counting shared pages once."""

    @property
    def rate(self):
        return self.summary["env_steps"] / self.seconds


def train(*arguments, out=None, watch_memory=False, **settings):
    """`fedward train`, from the start of its process to the end."""
    with TemporaryDirectory() as scratch:
        out, start, peak = out or Path(scratch), perf_counter(), 0
        line = command("train", *arguments, "--out", out, **settings)
        process = psutil.Popen(line, stderr=subprocess.DEVNULL)
        while watch_memory and process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            sleep(0.25)
        if process.wait():
            sys.exit(f"Failed: {' '.join(line)}")
        seconds = perf_counter() - start
        return Trained(json.loads((out / "summary.json").read_text()), seconds, peak / 1e6)
