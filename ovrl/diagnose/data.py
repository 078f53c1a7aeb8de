"""The checks of `ovrl doctor` that concern scenes and episodes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from ovrl.diagnose.findings import Finding, guarded
from ovrl.diagnose.portrait import connected_points, empty_share
from ovrl.errors import OvrlError
from ovrl.navmesh.detour import read_tile
from ovrl.render.scene import load_scene
from ovrl.scenes.datasets import HABITAT_EPISODES, HABITAT_SCENES, SceneFile, find_scenes, paper_scenes, walk_files
from ovrl.scenes.mesh import Up
from ovrl.scenes.reading import check_scene
from ovrl.scenes.semantics import has_semantics, read_instances, semantic_paths
from ovrl.sim.backend import IMAGENAV_BODY, IMAGENAV_CAMERA, open_backend
from ovrl.tasks.episodes import load_episodes

PUBLISHED_COUNTS = {
    "hm3d": {"train": 800, "val": 100},
    "gibson": {"train": 72, "val": 14},
    "mp3d": {"train": 61, "val": 11, "test": 18},
}
MOST_LISTED = 5
VIEWS = 16
MAX_EMPTY_SHARE = 0.5


def check_scenes(given: Path | None, up: Up | None) -> Iterator[Finding]:
    root = given or HABITAT_SCENES
    if given is None and not root.is_symlink() and not any(walk_files(root)):
        needs = "the demo needs none, the paper preset HM3D or Gibson (docs/data.md)"
        yield Finding("note", "scenes", f"none in {root}; {needs}")
        return
    scenes = find_scenes(root)
    links = [file for file in walk_files(root) if not file.exists()]
    yield from _listed("scenes", [f"{link} links to {link.readlink()}, which is missing; repair it." for link in links])
    for dataset in dict.fromkeys(scene.dataset for scene in scenes):
        members = [scene for scene in scenes if scene.dataset == dataset]
        yield from guarded(dataset, _check_dataset(members, up))
        if given is None and dataset in ("hm3d", "gibson") and not _is_in_place(dataset):
            fix = f"move or link the dataset to {root / dataset}"
            yield Finding("FIX", dataset, f"the paper preset will not find {members[0].path}; {fix}.")


def _is_in_place(dataset: str) -> bool:
    return any(scene.dataset == dataset for scene in paper_scenes())


def _listed(subject: str, problems: list[str]) -> Iterator[Finding]:
    yield from (Finding("FIX", subject, problem) for problem in problems[:MOST_LISTED])
    if len(problems) > MOST_LISTED:
        yield Finding("FIX", subject, f"and {len(problems) - MOST_LISTED:,} more; repair those above and run again.")


def _check_dataset(scenes: list[SceneFile], up: Up | None) -> Iterator[Finding]:
    """Every scene's files are looked at; the first sound one is also walked in and rendered."""
    dataset = scenes[0].dataset
    splits = Counter(scene.split for scene in scenes)
    counts = ", ".join(f"{count:,} {split or 'without a split'}" for split, count in splits.items())
    navmeshes = sum(scene.path.with_suffix(".navmesh").is_file() for scene in scenes)
    annotated = sum(has_semantics(scene.path) for scene in scenes)
    yield Finding("ok", dataset, f"scenes: {counts}; {navmeshes:,} with a navmesh, {annotated:,} with semantics")
    published = PUBLISHED_COUNTS.get(dataset, {})
    if short := [f"{splits[split]} of {count} {split}" for split, count in published.items() if splits[split] < count]:
        yield Finding("note", dataset, f"only {' and '.join(short)} scenes; published results use them all")

    sound, problems = [], []
    for scene in scenes:
        try:
            _check_files(scene.path)
            sound.append(scene)
        except OvrlError as error:
            problems.append(str(error))
    yield from _listed(dataset, problems)
    if sound:
        yield from _check_views(sound[0], up)


def _check_files(path: Path) -> None:
    check_scene(path)
    if path.with_suffix(".navmesh").exists():
        read_tile(path.with_suffix(".navmesh"))
    mesh, text = semantic_paths(path)
    if mesh.exists() or text.exists():
        check_scene(mesh)
        read_instances(path)


def _check_views(scene: SceneFile, up: Up | None) -> Iterator[Finding]:
    loaded = load_scene(scene.path, up)
    with closing(open_backend("embedded", "cpu", up)) as backend:
        pathfinder = backend.pathfinder(scene.path, IMAGENAV_BODY)
        feet_N3, _ = connected_points(pathfinder, VIEWS, np.random.default_rng(0))
        eyes_N3, yaws_N = feet_N3 + np.array([0, IMAGENAV_BODY.eye_height, 0]), np.linspace(0, 2 * np.pi, VIEWS)
        empty = empty_share(backend.render([scene.path] * VIEWS, eyes_N3, yaws_N, None, IMAGENAV_CAMERA, depth=True))
    yield from (Finding("note", scene.dataset, warning) for warning in loaded.warnings)
    facts = f"{loaded.up.upper()} up, {pathfinder.area:.0f} m2 navigable, {empty:.0%} of pixels show no surface"
    if empty > MAX_EMPTY_SHARE:
        yield Finding("note", scene.dataset, f"{scene.name} renders mostly black ({facts}); look with `ovrl inspect`")
    else:
        yield Finding("ok", scene.dataset, f"{scene.name} renders: {facts}")


def check_episodes() -> Iterator[Finding]:
    """One file of each split in Habitat's usual folder: reading them all would take minutes."""
    splits: dict[Path, list[Path]] = {}
    for file in walk_files(HABITAT_EPISODES):
        if file.name.endswith(".json.gz"):
            splits.setdefault(file.parents[file.parent.name == "content"], []).append(file)
    for folder, files in splits.items():
        yield from guarded("episodes", _check_split(folder, files))


def _check_split(folder: Path, files: list[Path]) -> Iterator[Finding]:
    episodes = load_episodes(files[-1])  # a split's index, which may be empty, comes before its content
    scene = episodes.scene_path(episodes.scene_ids[0])
    if scene.is_file():
        yield Finding("ok", "episodes", f"{folder}: {files[-1].name} is readable, and its scene is in place")
    else:
        yield Finding("note", "episodes", f"{folder} needs {scene}, which is missing")
