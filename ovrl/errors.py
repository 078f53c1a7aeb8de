"""The one error that users are meant to read, and helpers for wording it."""

from collections.abc import Iterator, Sequence


class OvrlError(Exception):
    """Bad input or a missing prerequisite. The message is one line: the cause, then the fix."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then each one that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def abridged(items: Sequence[object], shown: int = 1) -> str:
    """Such as "a, b and 7 more"."""
    return ", ".join(map(str, items[:shown])) + (f" and {len(items) - shown:,} more" if items[shown:] else "")
