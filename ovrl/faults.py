"""Trouble with the machine, told in one line: too little memory, a full disk, a path that cannot be used."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ovrl.errors import OvrlError, causes
from ovrl.files import FULL_DISK, cache_folder

# torch, CUDA, Triton and safetensors raise no class of their own for these, so their words must do.
OUT_OF_MEMORY = re.compile(
    r"out of memory|can't allocate memory|Cannot allocate memory|bad_alloc|_STATUS_ALLOC_FAILED"
    r"|is killed by signal: Killed"
)
NO_SPACE = re.compile("|".join(map(os.strerror, FULL_DISK)))
SHARED_MEMORY = re.compile(r"(insufficient|out of|allocate) shared memory|</torch_")
SIZES = ("micro_batch", "frames_at_once", "environments", "batch_size", "workers", "pairs")
"""The last words of the options that memory grows with, most useful first."""


class MachineError(OvrlError):
    """A fault that is no input's: the same command goes on once it is mended."""


@contextmanager
def explaining(config: object = None) -> Iterator[None]:
    """Raise the machine's faults as MachineError, whatever wraps them. `config` tells which options to suggest."""
    try:
        yield
    except MachineError:
        raise
    except Exception as error:
        if message := _explain(error, config):
            raise MachineError(message) from error
        raise


def is_out_of_memory(error: BaseException) -> bool:
    return any(isinstance(each, MemoryError) or _says(each, OUT_OF_MEMORY) for each in causes(error))


def _says(error: BaseException, words: re.Pattern[str]) -> bool:
    """Our own messages, and the names of files, may hold any words."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return not isinstance(error, OvrlError) and words.search(text) is not None


def _explain(error: Exception, config: object) -> str | None:
    if _says(error, SHARED_MEMORY):
        return "the workers ran out of shared memory; enlarge /dev/shm (Docker: --shm-size=8g), or lower --workers."
    if is_out_of_memory(error):
        on_gpu = any(_says(each, re.compile("CUDA|CUBLAS|CUDNN")) for each in causes(error))
        return f"{'the GPU' if on_gpu else 'this machine'} ran out of memory; {_memory_advice(config)}."
    for each in causes(error):
        if _says(each, NO_SPACE):
            path = next(filter(None, (getattr(other, "filename", None) for other in causes(error))), None)
            cause = NO_SPACE.findall(str(each))[0]
            fix = f"free some space{_cache_advice(path)}, and run the same command to resume"
            return f"{f'cannot write {path}' if path else 'cannot write'} ({cause}); {fix}."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}; check the path and its permissions{_cache_advice(error.filename)}."
    if isinstance(error, UnicodeEncodeError):
        text = error.object[max(error.start - 40, 0) : error.end + 40]
        return f"{text!a} cannot be written as {error.encoding}; rename that file, or set PYTHONUTF8=1."
    return None


def _cache_advice(path: object) -> str:
    return " or set OVRL_CACHE to another folder" if Path(str(path)).is_relative_to(cache_folder("")) else ""


def _memory_advice(config: object) -> str:
    from ovrl.runs.config import leaves

    options = [leaf for size in SIZES for leaf in leaves(config) if leaf.name.split(".")[-1] == size] if config else []
    free, binding = (
        " or ".join(
            f"--{leaf.name}{f' (now {leaf.value})' if leaf.value else ''}"
            for leaf in options
            if leaf.is_operational == resumes
        )
        for resumes in (True, False)
    )
    advice = f"lower {free}, and run the command again to resume" if free else "free some, and run the command again"
    return f"{advice}; failing that, start a run with a lower {binding}" if binding else advice
