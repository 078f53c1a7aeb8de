"""Prepared scenes on disk, by content. Files are memory-mapped, so processes share one copy.

No lock is needed: a file appears by rename, and one that is deleted stays readable while it is mapped.
"""

import logging
import math
import os
import shutil
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.files import PARTIAL_SUFFIX, atomic_path, cache_folder
from ovrl.render import layout

LIMIT_VARIABLE = "OVRL_SCENE_CACHE_GB"
DEFAULT_LIMIT_GB = 16
_KEEP_FREE_BYTES = 2e9
_ABANDONED_SECONDS = 3600

Words = NDArray[np.int32]


def read(key: str) -> Words | None:
    """The scene stored under `key`, or None if it is absent or damaged."""
    path = _path(key)
    try:
        words = np.asarray(np.memmap(path, np.int32, "r"))
    except (OSError, ValueError):
        return None
    # The kernels trust every offset. Hashing also brings the file into memory before the first frame needs it.
    if len(words) < layout.HEADER_WORDS or words[: layout.CHECKSUM_WORDS].tobytes() != _checksum(words):
        return None
    with suppress(OSError):
        os.utime(path)
    return words


def write(key: str, words: Words) -> None:
    """Store a scene if it fits, dropping those least recently used. A failure costs only time, so it is a warning."""
    path, limit = _path(key), _limit_bytes()
    if words.nbytes > limit:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _trim(path.parent, limit - words.nbytes)
        if shutil.disk_usage(path.parent).free < words.nbytes + _KEEP_FREE_BYTES:
            _warn_once(path.parent, "its disk is nearly full")
            return
        with atomic_path(path) as partial, partial.open("wb") as file:
            file.write(_checksum(words))
            file.write(words[layout.CHECKSUM_WORDS :].data)
        _trim(path.parent, limit)  # other processes may have written meanwhile
    except OSError as error:
        _warn_once(path.parent, error.strerror)


def _path(key: str) -> Path:
    return cache_folder("scenes") / f"{key}.v{layout.VERSION}.scene"


def _checksum(words: Words) -> bytes:
    return xxhash.xxh3_64_digest(words[layout.CHECKSUM_WORDS :].data)


def _limit_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GB
    gigabytes = math.nan
    with suppress(ValueError):
        gigabytes = float(text)
    if not gigabytes >= 0:
        raise OvrlError(f"{LIMIT_VARIABLE} is {text!r}; set it to a number of gigabytes, or to 0 to cache no scenes.")
    return gigabytes * 1e9


def _trim(folder: Path, limit: float) -> None:
    scenes = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another process may be trimming too
            status = path.stat()
            if path.suffix == ".scene":
                scenes.append((status.st_mtime_ns, status.st_size, path))
            elif path.suffix == PARTIAL_SUFFIX and status.st_mtime < time.time() - _ABANDONED_SECONDS:
                path.unlink()
    for _, size, path in sorted(scenes, reverse=True):
        limit -= size
        if limit < 0:
            path.unlink(missing_ok=True)


@cache
def _warn_once(folder: Path, cause: str) -> None:
    logging.getLogger(__name__).warning(
        "Scenes are not being cached in %s (%s), so they load slowly; set OVRL_CACHE to another folder.", folder, cause
    )
