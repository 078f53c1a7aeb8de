"""Opening the files of a scene, and the limits that every reader checks before it allocates."""

from pathlib import Path, PureWindowsPath

from ovrl.errors import OvrlError
from ovrl.files import LFS_POINTER

MAX_FILE_BYTES = 4 << 30
MAX_TRIANGLES = 30_000_000
MAX_TEXTURE_SIDE = 16_384
MAX_TEXTURE_BYTES = 16 << 30


def check_link(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise OvrlError(f"{path} is a link to {path.readlink()}, which does not exist; repair the link.")


def check_source(path: Path) -> None:
    """Refuse what stands in for a file after a failed or partial download."""
    check_link(path)
    if path.is_dir():
        raise OvrlError(f"{path} is a folder; name a file in it.")
    if not path.is_file():
        raise OvrlError(f"{path} does not exist; check the path.")
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise OvrlError(f"{path} cannot be read ({error.strerror}); check its permissions.") from error
    if not start:
        raise OvrlError(f"{path} is empty; download or export it again.")
    if start.startswith(LFS_POINTER):
        raise OvrlError(f"{path} is a Git LFS pointer, not the data; run `git lfs pull` in its repository.")
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise OvrlError(f"{path} is a web page saved in place of the data; download it again.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise OvrlError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB; split or simplify it.")


def read_source(path: Path) -> bytes:
    check_source(path)
    return path.read_bytes()


def side_file(owner: Path, name: str) -> Path:
    """Where the file that `owner` calls `name` is, or should be.

    Exporters on Windows write backslashes, the wrong case, or a path on the author's own disk.
    """
    if any(len(part.encode(errors="replace")) > 255 for part in PureWindowsPath(name).parts) or len(name) > 1000:
        raise OvrlError(f"{owner} names a file {name[:40]!r}..., too long for a file name; export it again.")
    written = owner.parent / name.replace("\\", "/")
    if written.is_file():
        return written
    wanted = PureWindowsPath(name).name.lower()
    for folder in (written.parent, owner.parent, owner.resolve().parent):
        if folder.is_dir():
            for candidate in sorted(folder.iterdir()):
                if candidate.name.lower() == wanted and candidate.is_file():
                    return candidate
    return written


def read_side_file(owner: Path, name: str, kind: str) -> bytes:
    path = side_file(owner, name)
    if not path.is_file():
        raise OvrlError(f"{owner} needs the {kind} {name!r}, which is missing; put it in {owner.parent}.")
    return read_source(path)


def check_triangle_count(path: Path, count: int) -> None:
    if count > MAX_TRIANGLES:
        raise OvrlError(f"{path} declares {count:,} triangles, over the limit of {MAX_TRIANGLES:,}; simplify it.")
