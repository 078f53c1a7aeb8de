"""Writing files whole or not at all, hashing them, and finding the cache."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import platformdirs
import xxhash

from ovrl.errors import OvrlError, causes

PARTIAL_SUFFIX = ".partial"
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
LFS_POINTER = b"version https://git-lfs"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary name that replaces `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())  # or a power cut could leave the new name on an empty file
        partial.replace(path)
    except Exception as error:
        # A failed write names no file, and the temporary name means nothing to a user. torch.save wraps the error.
        for cause in causes(error):
            if isinstance(cause, OSError) and (cause.errno in FULL_DISK or cause.filename == str(partial)):
                cause.filename = str(path)
        raise
    finally:
        with suppress(OSError):  # it is gone, or it could not be made
            partial.unlink()


def remove_partial_files(folder: Path) -> None:
    """Those of writers that were killed."""
    for path in folder.rglob(f".*{PARTIAL_SUFFIX}"):
        path.unlink(missing_ok=True)


def discard(stream: TextIO) -> None:
    """Send what is still to be written nowhere, or Python would report the stream's failure again as it exits."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(data)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=1, ensure_ascii=False) + "\n").encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise OvrlError(f"{path} is not valid JSON ({error}); repair it or fetch it again.") from error


def check_version(path: Path, found: object, supported: int) -> None:
    """Refuse a file in a format that this release does not know."""
    if found != supported:
        raise OvrlError(f"{path} has format version {found!r}, but this ovrl reads {supported}; upgrade ovrl.")


def content_hash(*paths: Path) -> str:
    """XXH3-128 of the files' bytes, in order. It runs at disk speed."""
    digest = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def cache_folder(kind: str) -> Path:
    """Where derived files go: datasets may be read-only. Anything here can be deleted."""
    return Path(os.environ.get("OVRL_CACHE") or platformdirs.user_cache_dir("ovrl")) / kind
