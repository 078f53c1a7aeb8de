"""When to write a checkpoint and when to stop, agreed between all the processes of a run.

with Watch(world, minutes=10) as watch:
    for step in ...:
        ...
        watch.checkpoint_if_due(lambda: save_checkpoint(folder, state()))
"""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import TYPE_CHECKING, Self

import torch

from ovrl.signals import STOP_SIGNALS, Terminated, handling

if TYPE_CHECKING:
    from ovrl.training.processes import World


class Preempted(SystemExit):
    """The run was told to stop, and its checkpoint is written."""

    STATUS = Terminated.STATUS

    def __init__(self) -> None:
        super().__init__(self.STATUS)


def ignore_stop_signals(worker: int) -> None:
    """For a loader's workers, whose death would end the run before it has saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


class Watch:
    """While it is entered, a stop signal waits for the next `checkpoint_if_due`. A second Ctrl-C does not."""

    def __init__(self, world: "World", minutes: float) -> None:
        self._world, self._seconds = world, minutes * 60
        self._received: set[int] = set()
        self._last_saved = time.monotonic()
        self._handlers = ExitStack()

    def __enter__(self) -> Self:
        self._handlers.enter_context(handling(self._note))
        return self

    def __exit__(self, *exception: object) -> None:
        self._handlers.close()

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in self._received:
            raise KeyboardInterrupt
        self._received.add(number)

    def checkpoint_if_due(self, save: Callable[[], None]) -> None:
        """Call this in every process, between steps. All of them call `save` or none, and all stop or none."""
        is_due = time.monotonic() - self._last_saved >= self._seconds
        due, stop = self._world.sum(torch.tensor([is_due, bool(self._received)], dtype=torch.int32)).tolist()
        if due or stop:
            save()
            self._world.barrier()
            self._last_saved = time.monotonic()
        if stop:
            if self._world.is_main:
                print("ovrl: stopped at a checkpoint; run the same command to resume.", file=sys.stderr)
            raise Preempted
