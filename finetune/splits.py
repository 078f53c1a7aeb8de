"""Finding a task's episodes, and checking that they belong to the scenes."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ovrl.errors import OvrlError, abridged
from ovrl.runs.config import Preset
from ovrl.runs.folders import is_finished, stored_config
from ovrl.runs.generated import generated_episodes
from ovrl.scenes.datasets import HABITAT_EPISODES

if TYPE_CHECKING:
    from ovrl.sim.backend import Pathfinder
    from ovrl.tasks.episodes import Episode, EpisodeSet

Kind = Literal["imagenav", "objectnav", "demonstrations"]

PAPER_EPISODES: dict[Kind, tuple[Path, str]] = {
    "imagenav": (Path("data/datasets/imagenav/gibson"), "github.com/facebookresearch/image-goal-nav-dataset"),
    "objectnav": (Path("data/datasets/objectnav/hm3d/v1"), "objectnav_hm3d_v1, listed in habitat-lab's DATASETS.md"),
    "demonstrations": (Path("data/datasets/objectnav/objectnav_hm3d/objectnav_hm3d_hd"), "github.com/Ram81/pirlnav"),
}
UNPACKED_NAMES: dict[Kind, str] = {
    "imagenav": "image-goal-nav-dataset*",
    "objectnav": "objectnav_hm3d_v1",
    "demonstrations": "objectnav_hm3d_hd",
}
"""What each download calls its own folder. Its publishers' instructions put it at various depths."""
SCENES_FOR_EPISODES = {"v1": "0.1", "v2": "0.2"}
CHECKED_PER_SCENE = 50
LEAST_AGREEMENT = 0.7


def find_split(kind: Kind, split: str, preset: Preset, episodes: Path | None, scenes: Path | None) -> Path:
    """`episodes` if it is a split, else the split from it, from `scenes`, from the paper's data or from houses."""
    for flag, given in (("episodes", episodes), ("scenes", scenes)):
        if given is not None and not given.exists():
            raise OvrlError(f"{given} does not exist; check --{flag}.")
    if episodes is not None and not (episodes.is_dir() and stored_config(episodes)):
        return episodes
    if episodes is None and preset == "paper":
        if found := paper_split(kind, split):
            return found
        folder, source = PAPER_EPISODES[kind]
        raise OvrlError(
            f"the paper preset needs {folder / split}; get it from {source} (docs/data.md), or use PRESET=demo."
        )
    made = episodes or generated_episodes(preset, scenes)
    if not is_finished(made):
        raise OvrlError(f"{made} is unfinished; run its `ovrl episodes` command again.")
    if not (made / kind / split).is_dir():
        fix = "ObjectNav needs scenes with semantic labels, so use TASK=imagenav"
        raise OvrlError(f"{made} has no {kind}/{split}; {'give other episodes' if kind == 'imagenav' else fix}.")
    return made / kind / split


def paper_split(kind: Kind, split: str) -> Path | None:
    """In its usual place, or else wherever its download was unpacked under data/datasets."""
    unpacked = (HABITAT_EPISODES.glob(f"{'*/' * depth}{UNPACKED_NAMES[kind]}/{split}") for depth in range(4))
    places = chain([PAPER_EPISODES[kind][0] / split], chain.from_iterable(map(sorted, unpacked)))
    return next(filter(Path.is_dir, places), None)


def open_split(path: Path, kind: Kind, scenes: Path | None, extra: bool = True) -> "EpisodeSet":
    """Load a split, unless it is for another task or its scenes are missing. `extra` keeps ImageNav's fourth band."""
    from ovrl.tasks.episodes import load_episodes

    episodes = load_episodes(path, scenes, extra=extra)
    if bool(episodes.categories) == (kind == "imagenav"):
        raise OvrlError(f"{path} does not hold {kind} episodes; give a split of that task.")
    if missing := [file for file in map(episodes.scene_path, episodes.scene_ids) if not file.is_file()]:
        raise OvrlError(f"{path} needs the scene {abridged(missing)}; put it there, or give its root as --scenes.")
    dataset_versions(episodes)
    return episodes


def dataset_versions(episodes: "EpisodeSet") -> dict[str, str]:
    """HM3D's and its episodes' versions, as far as their real paths tell. The two must go together."""
    scene = episodes.scene_path(episodes.scene_ids[0]).resolve().as_posix()
    found = {
        "hm3d": re.search(r"hm3d[-_]v?(0\.[12])", scene),
        "episodes": re.search(r"hm3d[/_](v[12])(/|$)", episodes.path.resolve().as_posix()),
    }
    versions = {name: match[1] for name, match in found.items() if match}
    if len(versions) == 2 and (needed := SCENES_FOR_EPISODES[versions["episodes"]]) != versions["hm3d"]:
        raise OvrlError(
            f"{episodes.path} was made for HM3D v{needed}, but the scenes are v{versions['hm3d']}; "
            f"point data/scene_datasets/hm3d at hm3d-{needed}/hm3d."
        )
    return versions


def check_agreement(pathfinder: "Pathfinder", episodes: Sequence["Episode"], scene: Path) -> None:
    """Refuse episodes whose starts, view points or stored distances were made for another mesh."""
    import numpy as np

    sample = episodes[:: max(len(episodes) // CHECKED_PER_SCENE, 1)]
    goals = {episode.goals.tobytes(): episode.goals for episode in sample}
    measured = [(each.geodesic_distance, each) for each in sample if each.geodesic_distance and each.actions is None]
    goal_sets = {key: pathfinder.goal_set(points_G3) for key, points_G3 in goals.items()}
    agreements: dict[str, Any] = {
        "starts are navigable": pathfinder.is_navigable([episode.start_position for episode in sample]),
        "goals or view points are navigable": pathfinder.is_navigable(np.concatenate(list(goals.values()))),
        "stored distances match": [
            abs(goal_sets[each.goals.tobytes()].distance(each.start_position[None])[0] - stored) < 0.3 + 0.1 * stored
            for stored, each in measured
        ],
    }
    for what, agrees in agreements.items():
        # A handful of episodes cannot tell another mesh from one flawed record.
        if len(agrees) >= 5 and (share := np.mean(agrees)) < LEAST_AGREEMENT:
            raise OvrlError(
                f"in {scene} only {share:.0%} of the episodes' {what}; they were made for another version of the "
                "scene (HM3D v0.1 goes with episodes v1, v0.2 with v2), so fetch the matching one."
            )
