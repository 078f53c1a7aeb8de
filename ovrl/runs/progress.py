"""Progress with an ETA: a live bar on a terminal, and a line now and then in a log."""

import signal
import sys
import time
from datetime import timedelta
from types import TracebackType
from typing import Self

from rich import progress
from rich.console import Console

from ovrl.files import discard

FIRST_LINE_SECONDS = 5.0
LONGEST_GAP_SECONDS = 60.0


class Progress:
    """Use as a context manager, and call `advance` as work is done. `done` counts the work of earlier runs."""

    def __init__(self, label: str, total: int, unit: str, done: int = 0, quiet: bool = False) -> None:
        self.label, self.total, self.unit, self.done, self.quiet = label, total, unit, done, quiet
        self._resumed_at, self._started, self._next_line = done, time.monotonic(), FIRST_LINE_SECONDS
        self._note = ""
        console = Console()
        self._live = console.is_terminal and not quiet
        text = progress.TextColumn("{task.description}", markup=False)
        self._bar = progress.Progress(progress.BarColumn(20), text, console=console, transient=True)
        self._task = self._bar.add_task(label, total=total, completed=done)

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def advance(self, count: int = 1, note: str | None = None) -> None:
        """`note` is shown after the counts, such as "loss 0.41"."""
        self.done += count
        self._note = self._note if note is None else note
        if self._live:
            self._bar.update(self._task, completed=self.done, description=self._line())
        elif not self.quiet and self._elapsed >= self._next_line and self.done < self.total:
            self._next_line = self._elapsed + min(2 * self._elapsed, LONGEST_GAP_SECONDS)
            try:
                print(self._line(), flush=True)
            except BrokenPipeError:  # `| head`, or a `| tee` that Ctrl-C has ended: a trainer must still save
                discard(sys.stdout)
                signal.raise_signal(signal.SIGTERM)

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._live:
            self._bar.stop()
        if error is None and not self.quiet:
            print(self._line(final=True), flush=True)

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _line(self, final: bool = False) -> str:
        rate = (self.done - self._resumed_at) / max(self._elapsed, 1e-9)
        if final or rate == 0:
            when = f"took {timedelta(seconds=round(self._elapsed))}"
        else:
            when = f"ETA {timedelta(seconds=round(max(self.total - self.done, 0) / rate))}"
        speed = f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2f}/s"
        return f"{self.label}: {self.done:,}/{self.total:,} {self.unit}, {speed}, {when}  {self._note}".rstrip()
