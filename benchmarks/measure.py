"""Wall time, CPU time and peak memory, of a command or of a call. Importing this loads no torch."""

import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

Job = Callable[[], object]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:9.2f}{self.cpu_seconds:9.2f}{self.peak_megabytes:9,.0f}"


COST_HEADINGS = f"{'wall s':>9}{'CPU s':>9}{'peak MB':>9}"


def run(command: Sequence[object], **options: Any) -> Cost:
    """Of a command and all its descendants. Memory is sampled, and pages that they share are counted once."""
    words, started, ended = list(map(str, command)), time.perf_counter(), threading.Event()
    process, peak, cpu = psutil.Popen(words, **options), 0.0, {}

    def sample() -> None:
        nonlocal peak
        pause = 0.02
        while not ended.wait(pause):
            spent = time.thread_time()
            peak = max(peak, megabytes(process))
            with suppress(psutil.NoSuchProcess):
                cpu.update({each.pid: sum(each.cpu_times()[:2]) for each in _family(process)})
            pause = max(50 * (time.thread_time() - spent), 0.02)  # so that sampling takes 2% of a core

    (sampler := threading.Thread(target=sample, daemon=True)).start()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    ended.set()
    sampler.join()
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), words)
    # The kernel's total lacks processes that nobody waited for, such as Ray's workers.
    return Cost(seconds, max(usage.ru_utime + usage.ru_stime, sum(cpu.values())), peak)


def ovrl(*words: object, **options: Any) -> Cost:
    return run([sys.executable, "-m", "ovrl", *words], stdout=subprocess.DEVNULL, **options)


def megabytes(process: psutil.Process) -> float:
    """Of a process and its descendants, now."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for each in _family(process):
            with suppress(psutil.NoSuchProcess):
                total += each.memory_full_info().pss
    return total / 1e6


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def peak_megabytes() -> float:
    """This process's, so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def timed(job: Job, seconds: float = 0) -> Cost:
    """The mean of one call, or of as many as fill `seconds`. Work queued on a GPU counts."""
    _wait_for_gpu()
    calls, started, cpu = 0, time.perf_counter(), time.process_time()
    while not calls or time.perf_counter() - started < seconds:
        for _ in range(more := calls // 4 + 1):  # reading the clock costs as much as some jobs
            job()
        calls += more
        _wait_for_gpu()
    return Cost((time.perf_counter() - started) / calls, (time.process_time() - cpu) / calls, peak_megabytes())


def warm(job: Job, seconds: float = 0.5) -> Cost:
    """The same, after a call that compiles and fills caches."""
    job()
    return timed(job, seconds)


def _wait_for_gpu() -> None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def devices() -> list[str]:
    import torch

    return ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
