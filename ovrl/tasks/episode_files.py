"""Finding a split's episode files and reading their text."""

import gzip
import json
import re
import zlib
from pathlib import Path
from typing import Any

from ovrl.errors import OvrlError
from ovrl.files import LFS_POINTER

MAX_TEXT_BYTES = 1 << 30
BLOCK_BYTES = 1 << 22
SUFFIXES = (".json.gz", ".json")
CONTENT_FOLDER = "content"
GZIP_MAGIC = b"\x1f\x8b"
SCENE_PREFIX = re.compile(r"^(\./)?data/scene_datasets/")
SCENE_FIELD = re.compile(r'"scene_id"\s*:\s*("[^"\\]*(?:\\.[^"\\]*)*")')


def plain_name(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".json")


def files_in(folder: Path) -> list[Path]:
    """One file per name, sorted: an unzipped copy beside its archive must not count twice."""
    found: dict[str, Path] = {}
    for suffix in SUFFIXES:
        for path in folder.glob(f"[!.]*{suffix}") if folder.is_dir() else ():
            found.setdefault(plain_name(path), path)
    return [found[name] for name in sorted(found)]


def index_of(folder: Path) -> Path | None:
    """`<split>.json.gz`, or in a renamed folder the only file beside `content/`."""
    files = files_in(folder)
    named = [path for path in files if plain_name(path) == folder.resolve().name]
    if named or (len(files) == 1 and (folder / CONTENT_FOLDER).is_dir()):
        return (named or files)[0]
    return None


def content_files(index: Path, template: str | None) -> list[Path]:
    """The per-scene files of an index, whose `content_scenes_path` is `template`."""
    start = (template or f"{{data_path}}/{CONTENT_FOLDER}/").partition("{scene}")[0]
    files = files_in(Path(start.replace("{data_path}", str(index.parent))))
    return [path for path in files if (path.parent, plain_name(path)) != (index.parent, plain_name(index))]


def loose_files(folder: Path) -> list[Path]:
    """The files of a split that has no index, as ImageNav's are published."""
    if (folder / CONTENT_FOLDER).is_dir():
        raise OvrlError(f"{folder} has content/ but no {folder.name}.json.gz; fetch or generate the split again.")
    below = [each for pattern in ("*/", "*/*/") for each in sorted(folder.glob(pattern)) if files_in(each)]
    if splits := [str(each) for each in below if each.name != CONTENT_FOLDER][:6]:
        raise OvrlError(f"{folder} holds several folders of episodes; give one split: {', '.join(splits)}.")
    if not (files := files_in(folder)):
        raise OvrlError(f"{folder} holds no episode files (.json.gz); give a split's folder, or run `ovrl episodes`.")
    return files


def read_text(path: Path) -> str:
    """Zipped or not, whatever the name says: browsers and archive tools unzip files and keep the name."""
    with path.open("rb") as file:
        head = file.peek(len(LFS_POINTER))
        if head.startswith(LFS_POINTER):
            raise OvrlError(f"{path} is a Git LFS pointer, not episodes; run `git lfs pull`.")
        stream = gzip.GzipFile(fileobj=file) if head.startswith(GZIP_MAGIC) else file
        data, on_disk = bytearray(), path.stat().st_size
        try:
            while max(len(data), on_disk) <= MAX_TEXT_BYTES and (block := stream.read(BLOCK_BYTES)):
                data += block
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise OvrlError(f"{path} is truncated or damaged ({error}); fetch it again.") from error
    if max(len(data), on_disk) > MAX_TEXT_BYTES:
        raise OvrlError(f"{path} holds over {MAX_TEXT_BYTES >> 20} MiB of text; split it into a file per scene.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise OvrlError(f"{path} is not UTF-8 text ({error}); give Habitat episodes, as .json.gz or .json.") from error


def read_document(path: Path) -> dict[str, Any]:
    """The file's JSON object; a bare list becomes its `episodes`."""
    try:
        document = json.loads(read_text(path))  # not orjson: Python's writer leaves Infinity and NaN in these files
    except (ValueError, RecursionError) as error:
        raise OvrlError(f"{path} is not valid JSON ({error}); repair it or fetch it again.") from error
    document = {"episodes": document} if isinstance(document, list) else document
    if not isinstance(document, dict) or not isinstance(document.get("episodes"), list):
        raise OvrlError(f"{path} has no list of `episodes`; give a Habitat episode file.")
    return document


def normal_scene_id(scene_id: str) -> str:
    return SCENE_PREFIX.sub("", scene_id.replace("\\", "/"))


def scene_ids_in(path: Path) -> list[str]:
    """Found by a search of the text, which builds no objects."""
    try:
        names = [json.loads(quoted) for quoted in dict.fromkeys(SCENE_FIELD.findall(read_text(path)))]
    except ValueError as error:
        raise OvrlError(f"{path} has a scene_id that is not valid JSON; repair it or fetch it again.") from error
    return list(dict.fromkeys(map(normal_scene_id, names)))
