"""The output folder: `KIND/SPLIT/SPLIT.json.gz`, `KIND/SPLIT/content/SCENE.json.gz`, and a receipt for each scene."""

import gzip
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from ovrl.files import read_json, write_bytes, write_json
from ovrl.scenes.categories import CATEGORIES
from ovrl.scenes.datasets import SceneFile
from ovrl.scenes.mesh import Up
from ovrl.tasks.episode_files import CONTENT_FOLDER
from ovrl.tasks.episodes import EPISODES_FORMAT, HEADER_KEY

CATEGORY_TABLES = {"category_to_task_category_id": CATEGORIES, "category_to_scene_annotation_category_id": CATEGORIES}
RECEIPTS = "scenes"


class Part(NamedTuple):
    kind: str
    split: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.split}"


PARTS = [
    *(Part(kind, split) for kind in ("imagenav", "objectnav") for split in ("train", "val")),
    Part("demonstrations", "train"),
]


@dataclass(frozen=True)
class Job:
    scene: SceneFile
    scene_id: str
    counts: dict[Part, int]


@dataclass
class SceneEpisodes:
    files: dict[Part, bytes] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    steps: int = 0
    failed_searches: int = 0


class Output:
    """A receipt is written after its scene's files and an index after all receipts, so either one means "whole"."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def index(self, part: Part) -> Path:
        return self.folder / str(part) / f"{part.split}.json.gz"

    def receipt(self, name: str) -> dict[str, Any]:
        return read_json(self._receipt_path(name))

    def is_made(self, name: str, key: str) -> bool:
        """Whether the scene's files are there, and come from the inputs that `key` stands for."""
        if not self._receipt_path(name).exists():
            return False
        receipt = self.receipt(name)
        files = [self._content_path(part, name) for part in PARTS if str(part) in receipt["counts"]]
        return (receipt["version"], receipt["key"]) == (EPISODES_FORMAT, key) and all(map(Path.exists, files))

    def files_of_others(self, names: set[str]) -> list[Path]:
        """The receipts, then the episode files, of every scene but these."""
        receipts = {*self.folder.glob(f"{RECEIPTS}/*.json")} - {*map(self._receipt_path, names)}
        contents = {file for part in PARTS for file in self.folder.glob(f"{part}/{CONTENT_FOLDER}/*.json.gz")}
        return [*receipts, *contents - {self._content_path(part, name) for part in PARTS for name in names}]

    def add(self, name: str, key: str, made: SceneEpisodes) -> None:
        for part, data in made.files.items():
            write_bytes(self._content_path(part, name), data)
        facts = {fact: value for fact, value in vars(made).items() if fact != "files"}
        write_json(self._receipt_path(name), {"version": EPISODES_FORMAT, "key": key, **facts})

    def write_index(self, part: Part, scenes_root: Path, up: Up | None) -> None:
        # Both places, so that the scenes are found whether they move with the episodes or stay behind.
        places = [os.path.relpath(scenes_root.resolve(), self.index(part).parent.resolve()), str(scenes_root.resolve())]
        header = {"version": EPISODES_FORMAT, "scenes": places, "up": up, "scripted": part.kind == "demonstrations"}
        index = {"episodes": [], **({} if part.kind == "imagenav" else CATEGORY_TABLES), HEADER_KEY: header}
        write_bytes(self.index(part), gzip.compress(orjson.dumps(index), mtime=0))

    def _receipt_path(self, name: str) -> Path:
        return self.folder / RECEIPTS / f"{name}.json"

    def _content_path(self, part: Part, name: str) -> Path:
        return self.folder / str(part) / CONTENT_FOLDER / f"{name}.json.gz"
