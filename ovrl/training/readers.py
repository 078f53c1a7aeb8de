"""Reading data ahead, in worker processes that leave stopping and errors to the trainer."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from torch.utils.data import DataLoader, Dataset

from ovrl.errors import OvrlError
from ovrl.training.preemption import ignore_stop_signals

Item = TypeVar("Item")
Result = TypeVar("Result")

# Forked workers share the index and torch. The default is another method from Python 3.14, and in a spawned process.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


@contextmanager
def reading(read: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Iterator[Result]]:
    """`map(read, items)`. Each tensor in a result holds a file open, so give many small ones as NumPy arrays."""
    results: Any = iter(
        DataLoader(
            _Reader(read),
            batch_size=None,
            sampler=items,
            num_workers=workers,
            collate_fn=_unchanged,
            worker_init_fn=ignore_stop_signals,
            multiprocessing_context=START_METHOD if workers else None,
        )
    )
    try:
        yield map(_raising, results)
    finally:
        if workers:  # a traceback may keep the iterator alive, and they ignore the SIGTERM sent at exit
            results._shutdown_workers()


@dataclass(frozen=True)
class _Reader(Dataset):
    read: Callable[[Any], Any]

    def __getitem__(self, item: Any) -> Any:
        try:
            return self.read(item)
        except OvrlError as error:
            return error  # raised in a worker, it would arrive wrapped in a traceback


def _unchanged(result: Result) -> Result:
    return result


def _raising(result: Any) -> Any:
    if isinstance(result, OvrlError):
        raise result
    return result
