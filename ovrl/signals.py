"""The signals that ask a run to stop, and passing them on to child processes."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType

# Schedulers send the first two: SLURM's --signal=USR1@90 warns of the time limit.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)

Handler = Callable[[int, FrameType | None], None]


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGUSR1, raised like Ctrl-C so that workers and partial files are cleared away."""

    STATUS = 128 + signal.SIGTERM


@contextmanager
def handling(handler: Handler, numbers: Sequence[int] = STOP_SIGNALS) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@contextmanager
def stopping_like_ctrl_c() -> Iterator[None]:
    def stop(number: int, frame: FrameType | None) -> None:
        if not isinstance(sys.exception(), KeyboardInterrupt):  # a signal may come from both the parent and the group
            raise Terminated

    with handling(stop, (signal.SIGTERM, signal.SIGUSR1)):
        yield


@contextmanager
def forwarding_signals(pids: Sequence[int]) -> Iterator[None]:
    def forward(number: int, frame: FrameType | None) -> None:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)  # Ctrl-C has reached them already, and a second one would abort

    with handling(forward):
        yield
