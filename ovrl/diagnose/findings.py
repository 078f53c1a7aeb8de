"""What a check of `ovrl doctor` reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.faults import explaining


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "note", "FIX"]
    """A note limits what can be run here; FIX is something broken."""
    subject: str
    text: str


def guarded(subject: str, check: Iterator[Finding]) -> Iterator[Finding]:
    """A check that fails, however it does, is itself a finding: the others must still run."""
    try:
        with explaining():
            yield from check
    except OvrlError as error:
        yield Finding("FIX", subject, str(error))
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        yield Finding("FIX", subject, f"{cause}; reinstall the package that it names, or report this line.")
