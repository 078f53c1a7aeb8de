"""Habitat's episode datasets, loaded scene by scene: PointNav, ImageNav, ObjectNav and demonstrations."""

import logging
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import xxhash

from ovrl.errors import OvrlError
from ovrl.files import cache_folder, check_version, content_hash, read_json, write_json
from ovrl.scenes.datasets import HABITAT_SCENES
from ovrl.scenes.mesh import Up
from ovrl.tasks import episode_files
from ovrl.tasks.episode_records import Episode, FileEpisodes, categories_in, parse_episodes

__all__ = ["Episode", "EpisodeSet", "load_episodes"]

EPISODES_FORMAT = 1
HEADER_KEY = "ovrl"
"""Where `ovrl episodes` describes a split in its index. habitat-lab ignores it."""
SUMMARY_FORMAT = 1
RESIDENT_EPISODES = 200_000
VALIDATION_NAME = re.compile(r"(mini)?(val|validation|test)($|[_. -])", re.IGNORECASE)

log = logging.getLogger(__name__)


def load_episodes(path: Path | str, scenes: Path | str | None = None, *, extra: bool | None = None) -> "EpisodeSet":
    """Open an episode file or a split's folder.

    `scenes` is the folder that scene ids are relative to. `extra` says whether ImageNav's fourth difficulty band
    is kept: by default it is, except in a validation or test split, as in the paper.
    """
    path = Path(path)
    if not path.exists():
        raise OvrlError(f"{path} does not exist; give an episode file or a split's folder, or run `ovrl episodes`.")
    return EpisodeSet(path, None if scenes is None else Path(scenes), extra)


class EpisodeSet:
    """`len`, `counts`, `dropped` and `digest` read every file, one at a time, and are then cached on disk."""

    def __init__(self, path: Path, scenes: Path | None, extra: bool | None) -> None:
        self.path = path
        folder = path if path.is_dir() else path.parent
        is_content = folder.resolve().name == episode_files.CONTENT_FOLDER
        split = folder.resolve().parent if is_content else folder
        names = [split.resolve().name, episode_files.plain_name(path)]
        self._extra = not any(map(VALIDATION_NAME.match, names)) if extra is None else extra

        index = episode_files.index_of(split) if is_content or path.is_dir() else path
        self._files = (
            [path] if not path.is_dir() else episode_files.loose_files(path) if is_content or not index else []
        )
        first = index or self._files[0]
        document = episode_files.read_document(first)
        if index and not is_content:
            template = document.get("content_scenes_path")
            self._files = [index, *episode_files.content_files(index, template if isinstance(template, str) else None)]
        self.categories: dict[str, int] = categories_in(first, document)
        if not self.categories and not document["episodes"] and (last := self._files[-1]) != first:
            self.categories = categories_in(last, episode_files.read_document(last))

        header = _header(first, document)
        self.up: Up | None = header.get("up")
        """The `--up` that the episodes were generated with."""
        self.scripted: bool = bool(header.get("scripted"))
        """Whether these are demonstrations by a script, not by people."""
        self.generated = bool(header)
        recorded = [first.parent.resolve() / place for place in header.get("scenes", [])] or [HABITAT_SCENES]
        scenes = scenes or next((place.resolve() for place in recorded if header and place.is_dir()), recorded[-1])
        self.scenes = scenes.parent if scenes.is_file() else scenes
        self._resident: OrderedDict[Path, FileEpisodes] = OrderedDict()
        self._reported: set[Path] = set()
        if document["episodes"] and first in self._files:
            self._load(first, document)

    @property
    def scene_ids(self) -> list[str]:
        """Sorted. A scene stays listed even if all its episodes are dropped; `counts` tells."""
        return sorted(self._files_of)

    def in_scene(self, scene_id: str) -> list[Episode]:
        if scene_id not in self._files_of:
            raise OvrlError(f"{self.path} has no scene {scene_id!r}; choose one of its `scene_ids`.")
        loaded = (self._load(file).episodes for file in self._files_of[scene_id])
        return [episode for episodes in loaded for episode in episodes if episode.scene_id == scene_id]

    def scene_path(self, scene_id: str) -> Path:
        """Where the scene should be; it may be missing."""
        if self.categories and not self.generated and "gibson" in scene_id:
            return self.scenes / "gibson_semantic" / Path(scene_id).name  # Habitat-Web's labelled Gibson scenes
        return self.scenes / scene_id

    @property
    def counts(self) -> dict[str, int]:
        """Episodes in each scene that has any."""
        return self._total("counts")

    @property
    def dropped(self) -> dict[str, int]:
        """Episodes left out, by reason."""
        return self._total("dropped")

    @property
    def faults(self) -> list[str]:
        """Names each episode that was dropped for a flaw, such as an unknown action. They are also logged."""
        return [f"{file}: {fault}" for file, summary in self._summaries.items() for fault in summary["faults"]]

    @property
    def digest(self) -> str:
        """A hash of the episodes kept, whatever their files' compression, spacing and place."""
        parts = [summary["digest"] for summary in self._summaries.values() if summary["counts"]]
        return xxhash.xxh3_128_hexdigest(ascii((sorted(self.categories.items()), parts)).encode())

    def __len__(self) -> int:
        return sum(self.counts.values())

    def __iter__(self) -> Iterator[Episode]:
        for scene_id in self.scene_ids:
            yield from self.in_scene(scene_id)

    def _total(self, key: str) -> dict[str, int]:
        total: Counter[str] = Counter()
        for summary in self._summaries.values():
            total.update(summary[key])
        return dict(sorted(total.items()))

    @cached_property
    def _files_of(self) -> dict[str, list[Path]]:
        files_of: dict[str, list[Path]] = {}
        for file in self._files:
            scene_ids = _remembered(file, "scenes", partial(episode_files.scene_ids_in, file))
            # A file that names no scene is empty or is not episodes at all, and only parsing tells which.
            for scene_id in scene_ids or dict.fromkeys(episode.scene_id for episode in self._load(file).episodes):
                files_of.setdefault(scene_id, []).append(file)
        if not files_of:
            raise OvrlError(f"{self.path} holds no episodes; a split's content/ folder must lie beside its index.")
        return files_of

    @cached_property
    def _summaries(self) -> dict[Path, dict[str, Any]]:
        question = ascii((self._extra, self.categories))
        used = {file for files in self._files_of.values() for file in files}
        summaries = {
            file: _remembered(file, question, partial(self._summary, file)) for file in self._files if file in used
        }
        for file, summary in summaries.items():
            self._report(file, summary["faults"])
        return summaries

    def _summary(self, file: Path) -> dict[str, Any]:
        parsed = self._load(file)
        counts = Counter(episode.scene_id for episode in parsed.episodes)
        return {
            "counts": counts,
            "dropped": parsed.dropped,
            "faults": parsed.faults,
            "digest": _digest(parsed.episodes),
        }

    def _load(self, file: Path, document: dict[str, Any] | None = None) -> FileEpisodes:
        if file not in self._resident:
            document = document or episode_files.read_document(file)
            self._resident[file] = parse_episodes(file, document, self.categories, self._extra)
            self._report(file, self._resident[file].faults)
        self._resident.move_to_end(file)
        while (
            len(self._resident) > 1 and sum(len(kept.episodes) for kept in self._resident.values()) > RESIDENT_EPISODES
        ):
            self._resident.popitem(last=False)
        return self._resident[file]

    def _report(self, file: Path, faults: list[str]) -> None:
        if faults and file not in self._reported:
            self._reported.add(file)
            log.warning("%s: %s%s", file, faults[0], f" (and {len(faults) - 1} more)" if faults[1:] else "")


def _header(index: Path, document: dict[str, Any]) -> dict[str, Any]:
    if (header := document.get(HEADER_KEY)) is None:
        return {}
    check_version(index, header.get("version") if isinstance(header, dict) else None, EPISODES_FORMAT)
    places = header.get("scenes")
    if not isinstance(places, list) or {*map(type, places)} != {str} or header.get("up") not in (None, "y", "z"):
        raise OvrlError(f"{index} has a damaged `{HEADER_KEY}` entry; run `ovrl episodes` again.")
    return header


def _remembered(file: Path, question: str, answer: Callable[[], Any]) -> Any:
    """`answer()`, kept on disk under the file's content."""
    key = xxhash.xxh3_128_hexdigest(f"{SUMMARY_FORMAT} {content_hash(file)} {question}".encode())
    cached = cache_folder("episodes") / f"{key}.json"
    if not cached.exists():
        write_json(cached, answer())
    return read_json(cached)


def _digest(episodes: list[Episode]) -> str:
    digest = xxhash.xxh3_128()
    for each in episodes:
        # The yaw is rounded because atan2's last bit differs between maths libraries.
        digest.update(f"{each.id!a} {each.scene_id!a} {each.category!a} {each.start_yaw:.5f}".encode())
        for array in (each.start_position, each.goals, each.actions):
            digest.update(b"" if array is None else array.tobytes())
    return digest.hexdigest()
