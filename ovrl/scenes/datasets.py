"""Finding scene files, and telling from their layout which dataset and split they belong to."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.scenes.sources import check_link
from ovrl.scenes.splits import GIBSON_TRAIN, GIBSON_VAL, MP3D_TEST, MP3D_VAL

Dataset = Literal["hm3d", "gibson", "mp3d", "houses", "custom"]

HABITAT_SCENES = Path("data/scene_datasets")
HABITAT_EPISODES = Path("data/datasets")
HOUSES_CONFIG = "houses.scene_dataset_config.json"
MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".ply")
"""In order of preference, where a scene comes in several formats."""
SPLITS = ("train", "val", "test", "minival", "example")
"""In order of preference: HM3D's last two repeat scenes of the first two."""
ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".7z")

_SEMANTIC_MESH = re.compile(r"(\.semantic(\.basis)?\.glb|_semantic\.ply)$", re.IGNORECASE)


@dataclass(frozen=True)
class SceneFile:
    path: Path
    name: str
    """Unique within what one `find_scenes` returns."""
    dataset: Dataset
    split: str | None


def absolute(path: Path | str) -> Path:
    """Without following links: a scene's side files and dataset are those beside the link."""
    return Path(os.path.normpath(Path(path).absolute()))


def scene_stem(path: Path) -> str:
    """The file's name without its suffix, and without HM3D's `.basis`."""
    return path.stem.removesuffix(".basis")


def scene_name(path: Path | str) -> str:
    """The folder's name in HM3D's layout (`00800-TEEsavR23oF`), else the file's stem."""
    path = absolute(path)
    return path.parent.name if _is_numbered(path) else scene_stem(path)


def enclosing_folders(path: Path) -> list[Path]:
    """The folders in which a scene's dataset config may lie, nearest first."""
    return list(absolute(path).parents[:3])


def _is_numbered(path: Path) -> bool:
    return re.fullmatch(r"\d{5}-" + re.escape(scene_stem(path)), path.parent.name) is not None


def describe_scene(path: Path) -> SceneFile:
    full, stem = absolute(path), scene_stem(path)
    folders = enclosing_folders(path)
    names = [folder.name.lower() for folder in folders]
    split = next((name for name in names[:2] if name in SPLITS), None)
    is_glb = full.suffix == ".glb"
    dataset: Dataset = "custom"
    if any((folder / HOUSES_CONFIG).is_file() for folder in folders):
        dataset = "houses"
    elif _is_numbered(full) and (full.name.endswith(".basis.glb") or any("hm3d" in name for name in names)):
        number = int(full.parent.name[:5])
        dataset, split = "hm3d", split or ("train" if number < 800 else "val" if number < 900 else "test")
    elif (
        is_glb and full.parent.name == stem and (full.with_suffix(".house").is_file() or "mp3d" in "".join(names[1:2]))
    ):
        dataset, split = "mp3d", "val" if stem in MP3D_VAL else "test" if stem in MP3D_TEST else "train"
    elif is_glb and (
        (names[0].startswith("gibson") and stem.isalpha() and stem[0].isupper())
        or (stem in GIBSON_TRAIN + GIBSON_VAL and full.with_suffix(".navmesh").is_file())
    ):
        dataset, split = "gibson", "train" if stem in GIBSON_TRAIN else "val" if stem in GIBSON_VAL else None
    return SceneFile(path, scene_name(path), dataset, split)


def find_scenes(path: Path | str) -> list[SceneFile]:
    """The scene in a file, or those anywhere under a folder, sorted by name."""
    path = Path(path).expanduser()
    check_link(path)
    if not path.exists():
        raise OvrlError(f"{path} does not exist; give a scene file or a folder of them.")
    formats = ", ".join(MESH_SUFFIXES)
    if not path.is_dir():
        if path.suffix.lower() not in MESH_SUFFIXES:
            raise OvrlError(f"{path} is not a scene file ({formats}); unpack it, or export the scan as .glb.")
        return [describe_scene(path)]
    if scenes := _scenes_under(path):
        return scenes
    for file in walk_files(path):
        if file.suffix.lower() in ARCHIVE_SUFFIXES and not file.name.endswith(".json.gz"):
            raise OvrlError(f"{path} holds no scene files ({formats}); unpack {file} first.")
        if not file.exists():
            raise OvrlError(f"{path} holds no scene files ({formats}); repair the broken link {file}.")
    raise OvrlError(f"{path} holds no scene files ({formats}); add some, or make houses with `ovrl houses`.")


def paper_scenes(root: Path = HABITAT_SCENES) -> list[SceneFile]:
    """All splits of HM3D and Gibson in Habitat's usual layout; empty if neither is there."""
    return [
        scene for dataset in ("hm3d", "gibson") for scene in _scenes_under(root / dataset) if scene.dataset == dataset
    ]


def walk_files(root: Path) -> Iterator[Path]:
    """Files and broken links under `root`, through links, each folder once; hidden ones aside."""
    visited = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        visible = [name for name in subfolders if not name.startswith(".") and name != "__MACOSX"]
        # A folder that is linked twice keeps the first name, so HM3D's `val` goes before `minival`.
        subfolders[:] = sorted(visible, key=lambda name: (_split_rank(name), name))
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))


def _split_rank(split: str | None) -> int:
    return SPLITS.index(split) if split in SPLITS else len(SPLITS)


def _scenes_under(root: Path) -> list[SceneFile]:
    def preference(scene: SceneFile) -> tuple[int, int, bool, Path]:
        suffix_rank = MESH_SUFFIXES.index(scene.path.suffix.lower())
        return _split_rank(scene.split), suffix_rank, not scene.path.stem.endswith(".basis"), scene.path

    meshes = (file for file in walk_files(root) if file.suffix.lower() in MESH_SUFFIXES)
    found = sorted((describe_scene(file) for file in meshes if not _SEMANTIC_MESH.search(file.name)), key=preference)
    scenes: list[SceneFile] = []
    seen: set[object] = set()
    for scene in found:
        # The same file by another link, in another format, or in another copy of a published dataset.
        identities: list[object] = [os.path.realpath(scene.path), (scene.path.parent, scene.name)]
        if scene.dataset not in ("custom", "houses"):
            identities.append((scene.dataset, scene.name))
        if seen.isdisjoint(identities):
            scenes.append(scene)
        seen.update(identities)
    return sorted(_with_unique_names(root, scenes), key=lambda scene: scene.name)


def _with_unique_names(root: Path, scenes: list[SceneFile]) -> Iterator[SceneFile]:
    """Scanning apps give every export the same name, so those that clash are named after their folders too."""
    counts = Counter(scene.name for scene in scenes)
    taken = {name for name, count in counts.items() if count == 1}
    for scene in scenes:
        name = scene.name
        if counts[name] > 1:
            name = "-".join([*scene.path.parent.relative_to(root).parts, scene_stem(scene.path)])
            while name in taken:
                name += "_"
            taken.add(name)
        yield replace(scene, name=name)
