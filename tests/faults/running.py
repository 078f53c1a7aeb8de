"""Running a command in a process of its own, with a fault that strikes half-way through its progress bar.

The processes are forked from a server that has imported the stages, which saves seconds on each.
"""

import multiprocessing
import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from ovrl.cli import main
from ovrl.runs import progress
from ovrl.runs.progress import Progress

PATIENCE_SECONDS = 600
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["ovrl_finetune.training", "ovrl_pretrain.training", "ovrl.sim.embedded"])


def send(number):
    os.killpg(0, number)  # as a terminal or a scheduler does; the process leads its own group


def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))


def exhaust_memory():
    torch.empty(1 << 60, dtype=torch.uint8)


def close_output():
    reader, writer = os.pipe()
    os.close(reader)
    os.dup2(writer, sys.stdout.fileno())


@dataclass
class Outcome:
    pid: int
    status: int | None = None
    errors: str = ""
    work: int = 0
    """In the units of the progress bar."""
    work_before_fault: int = 0


@contextmanager
def running(arguments, folder, label="", fault=None):
    """Start `ovrl ARGUMENTS` in `folder`. The outcome is filled in when the block ends."""
    reader, writer = PROCESSES.Pipe(duplex=False)
    counts = PROCESSES.Array("q", 2, lock=False)
    process = PROCESSES.Process(target=_command, args=(arguments, folder, label, fault, writer, counts))
    process.start()
    writer.close()
    outcome = Outcome(process.pid)
    with ThreadPoolExecutor(1) as thread, open(reader.fileno(), closefd=False) as errors:
        text = thread.submit(errors.read)
        try:
            yield outcome
            process.join(PATIENCE_SECONDS)
        finally:
            process.kill()
        outcome.status, outcome.errors = process.exitcode, text.result(PATIENCE_SECONDS)
    outcome.work, outcome.work_before_fault = counts


def run(*arguments, **options):
    with running(*arguments, **options) as outcome:
        pass
    return outcome


def _command(arguments, folder, label, fault, errors, counts):
    os.setsid()
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    os.dup2(errors.fileno(), sys.stderr.fileno())
    errors.close()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    progress.FIRST_LINE_SECONDS = progress.LONGEST_GAP_SECONDS = 0  # a line for each step
    advance = Progress.advance

    def counting(self, count=1, note=None):
        if self.label.startswith(label):
            if fault and not counts[1] and self.done >= self.total / 2:
                counts[1] = counts[0]
                fault()
            counts[0] += count
        advance(self, count, note)

    Progress.advance = counting
    main(arguments)
