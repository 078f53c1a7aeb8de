"""Random access to a dataset's images: ovrl's shards, anyone's WebDataset shards, or a folder of image files.

Neighbouring frames are nearly equal, so training shuffles over the whole dataset and reads by offset.
"""

import json
import os
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import psutil
import xxhash

from ovrl.errors import OvrlError
from ovrl.files import atomic_path, cache_folder
from ovrl.runs.progress import Progress
from ovrl.shards.manifest import HELD_OUT_FOLDER, MANIFEST_NAME, Manifest, Shard

INDEX_FORMAT = 1
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm")
COMPRESSED_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
MAX_IMAGE_BYTES = 1 << 28
PARALLEL_ABOVE_BYTES = 1 << 30
WHOLE_FILE = -1
ROW = np.dtype([(name, np.int64) for name in ("file", "offset", "size", "label_offset", "label_size")])


@dataclass(frozen=True)
class ImageSet:
    files: np.ndarray
    """Paths as bytes, in an array: forked workers would copy a list of millions."""
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, index: int) -> bytes:
        file, offset, size, _, _ = self.rows[index].item()
        return self._read(file, offset, size)

    def label(self, index: int) -> dict[str, Any]:
        """The sample's `.json`, or nothing."""
        file, _, _, offset, size = self.rows[index].item()
        try:
            label = json.loads(self._read(file, offset, size)) if size else {}
        except ValueError as error:
            raise OvrlError(f"the .json of {self.name(index)} is not valid ({error}); repair the shard.") from error
        return label if isinstance(label, dict) else {}

    def name(self, index: int) -> str:
        """For messages. It reads the shard's headers again."""
        file, offset, size, _, _ = self.rows[index].item()
        path = Path(os.fsdecode(self.files[file]))
        if size == WHOLE_FILE:
            return str(path)
        return f"{next(member.name for member in _members(path) if member.offset_data == offset)} in {path}"

    def _read(self, file: int, offset: int, size: int) -> bytes:
        with open(self.files[file], "rb", buffering=0) as source:  # noqa: PTH123
            wanted = os.fstat(source.fileno()).st_size if size == WHOLE_FILE else size
            if wanted > MAX_IMAGE_BYTES:
                raise OvrlError(f"{os.fsdecode(self.files[file])} holds an image of over 256 MiB; shrink it.")
            data = os.pread(source.fileno(), wanted, offset)
        if len(data) < wanted:
            raise OvrlError(f"{os.fsdecode(self.files[file])} was cut short during the run; restore it.")
        return data


@dataclass(frozen=True)
class Dataset:
    train: ImageSet
    held_out: ImageSet
    """What is under `held-out/`. It may be empty."""
    scenes: list[str]
    """Those of the training frames, where a manifest lists them."""
    digest: str
    """Changes with a manifest's shards, and otherwise with the files' names and the number of images."""


def open_dataset(path: Path) -> Dataset:
    """`path` is a folder or one `.tar`. A shard is indexed once, and then checked against its manifest too."""
    if _has_our_manifest(path):
        manifest = Manifest.load(path)
        train, held_out = (
            _index_shards([(path / shard.name, shard) for shard in shards], path)
            for shards in (manifest.shards, manifest.held_out)
        )
        scenes, identity = manifest.scenes, [shard.hash for shard in manifest.shards]
    else:
        files = _find_files(path)
        root = path if path.is_dir() else path.parent
        prefix = f"{root}{os.sep}"
        names = [file.removeprefix(prefix) for file in files]
        is_held_out = [name.startswith(HELD_OUT_FOLDER + os.sep) for name in names]
        train, held_out = (
            _index_files([file for file, held in zip(files, is_held_out, strict=True) if held == wanted], root)
            for wanted in (False, True)
        )
        scenes, identity = [], [*names, str(len(train))]
    if not len(train):
        raise OvrlError(
            f"{path} has no images to train on; give WebDataset .tar shards or a folder of "
            f"{', '.join(IMAGE_SUFFIXES)} files, or run `ovrl collect`."
        )
    return Dataset(train, held_out, scenes, xxhash.xxh3_128_hexdigest(os.fsencode("\n".join(identity))))


def _has_our_manifest(path: Path) -> bool:
    if (path / MANIFEST_NAME).is_file():  # other tools use that name too
        return b'"held_out' in (path / MANIFEST_NAME).read_bytes() or (path / "run.json").exists()
    if (path / ".progress").is_dir():
        raise OvrlError(f"{path} is an unfinished collection; run the same `ovrl collect` again to finish it.")
    return False


def _find_files(path: Path) -> list[str]:
    """The shards if there are any, else the images."""
    files = sorted(_walk(path)) if path.is_dir() else [str(path)]
    for file in files:
        if file.lower().endswith(COMPRESSED_SUFFIXES) and file.rsplit(".", 1)[0] not in files:
            raise OvrlError(f"{file} is compressed, so it cannot be read in random order; unpack it to a plain .tar.")
    shards = [file for file in files if file.lower().endswith(".tar")]
    return shards or [file for file in files if file.lower().endswith(IMAGE_SUFFIXES)]


def _walk(root: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    visited = set()
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # a link back up the tree
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (folder + os.sep + name for name in names if not name.startswith("."))


def _index_files(files: list[str], root: Path) -> ImageSet:
    if files and files[0].lower().endswith(".tar"):
        return _index_shards([(Path(file), None) for file in files], root)
    rows = np.zeros(len(files), ROW)
    rows["file"], rows["size"] = np.arange(len(files)), WHOLE_FILE
    return ImageSet(_path_array(files), rows)


def _path_array(paths: Iterable[str | Path]) -> np.ndarray:
    return np.array([os.fsencode(path) for path in paths], dtype=bytes)


def _index_shards(shards: Sequence[tuple[Path, Shard | None]], root: Path) -> ImageSet:
    caches = [_cache_path(path, record) for path, record in shards]
    if not all(cache.exists() for cache in caches):
        # torchrun and srun bring every process here at once, and one reading of the dataset is enough.
        with filelock.FileLock(caches[0].with_suffix(".lock")):
            _write_indices([(*shard, root, c) for shard, c in zip(shards, caches, strict=True) if not c.exists()])
    tables = [np.load(cache) for cache in caches]
    for number, table in enumerate(tables):
        table["file"] = number
    return ImageSet(_path_array(path for path, _ in shards), np.concatenate([np.zeros(0, ROW), *tables]))


def _cache_path(path: Path, record: Shard | None) -> Path:
    if not path.is_file():
        raise OvrlError(f"the shard {path} is missing; restore it, or collect the dataset again.")
    status = path.stat()
    key = (INDEX_FORMAT, path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, record and record.hash)
    return cache_folder("shard-index") / f"{xxhash.xxh3_128_hexdigest(ascii(key).encode())}.npy"


def _write_indices(jobs: list[tuple[Path, Shard | None, Path, Path]]) -> None:
    if sum(path.stat().st_size for path, *_ in jobs) > PARALLEL_ABOVE_BYTES:
        pool = ProcessPoolExecutor(min(16, psutil.cpu_count() or 1), get_context("spawn"))
        with pool, Progress("index", len(jobs), "shards") as progress:
            for _ in pool.map(_write_index, *zip(*jobs, strict=True)):
                progress.advance()
    else:
        for job in jobs:
            _write_index(*job)


def _write_index(path: Path, record: Shard | None, root: Path, cache: Path) -> None:
    if record and (damage := record.damage(root)):
        raise OvrlError(f"the shard {path} {damage}; restore it, or collect the dataset again.")
    images: list[tuple[str, bool, int, int]] = []
    labels: dict[str, tuple[int, int]] = {}
    for member in _members(path):
        folder, _, name = member.name.rpartition("/")
        stem, _, kind = name.partition(".")  # WebDataset's rule: the key ends at the first dot
        if member.isfile() and stem and kind == "json":
            labels[f"{folder}/{stem}"] = (member.offset_data, member.size)
        elif member.isfile() and stem and name.lower().endswith(IMAGE_SUFFIXES):
            images.append((f"{folder}/{stem}", "." not in kind, member.offset_data, member.size))
    if not images:
        raise OvrlError(f"the shard {path} holds no images; move it out of the dataset.")
    # Beside `0001.jpg`, a `0001.depth.png` is an annotation.
    has_plain = {key for key, is_plain, _, _ in images if is_plain}
    kept = [(key, *place) for key, is_plain, *place in images if is_plain or key not in has_plain]
    rows = np.array([(0, *place, *labels.get(key, (0, 0))) for key, *place in kept], ROW)  # type: ignore[call-overload]
    with atomic_path(cache) as partial, partial.open("wb") as file:
        np.save(file, rows)


def _members(path: Path) -> list[tarfile.TarInfo]:
    try:
        with path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
            members = tar.getmembers()
            # tarfile stops without a word at a damaged or missing header.
            file.seek(tar.offset)
            if file.read(2 * tarfile.BLOCKSIZE) != bytes(2 * tarfile.BLOCKSIZE):
                raise tarfile.ReadError(f"no header or end mark at byte {tar.offset:,}")
    except tarfile.TarError as error:
        raise OvrlError(f"the shard {path} is truncated or damaged ({error}); copy it again.") from error
    return members
