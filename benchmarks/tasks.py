"""Steps a second of the tasks without a policy, with the environments dealt over many generated houses."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import torch
from inputs import HOUSES, SEED, episodes, workspace
from measure import devices, warm

from ovrl.sim.backend import Action, Backend, Camera, open_backend
from ovrl.tasks.definitions import TASKS
from ovrl.tasks.episodes import load_episodes
from ovrl.tasks.navigation import Navigation
from ovrl.tasks.rewards import GoalOffset, RewardConfig, reward

WALK = np.array([Action.MOVE_FORWARD] * 4 + [Action.TURN_LEFT, Action.TURN_RIGHT])
SMALL_CAMERA = Camera(32, 24, 79.0)


def started(backend: Backend, split: Path, task: str, size: int) -> Navigation:
    """Environments dealt over the scenes in turn."""
    loaded, navigation = load_episodes(split), Navigation(TASKS[task], backend, size)
    scene_ids = list(loaded.counts)
    for first, scene_id in enumerate(scene_ids[:size]):
        choices = loaded.in_scene(scene_id)
        for turn, slot in enumerate(range(first, size, len(scene_ids))):
            navigation.begin(slot, navigation.prepare(choices[turn % len(choices)], loaded.scene_path(scene_id)))
    return navigation


def move(navigation: Navigation, rng: np.random.Generator) -> np.ndarray:
    """Movement, distance and reward."""
    slots = navigation.slots
    before = GoalOffset(navigation.distances.copy(), navigation.angles_to_goal(slots))
    navigation.step(slots, WALK[rng.integers(len(WALK), size=len(slots))])
    after = GoalOffset(navigation.distances, navigation.angles_to_goal(slots))
    return reward(RewardConfig(), before, after, navigation.stopped)


def look(navigation: Navigation, camera: Camera, **extras: bool) -> torch.Tensor:
    pose = navigation.task.eyes(navigation.positions), navigation.yaws, navigation.pitches
    return navigation.backend.render(navigation.scenes(navigation.slots), *pose, camera, **extras).rgb


def report(label: str, navigation: Navigation, see: Callable[[Navigation], object] = lambda navigation: None) -> None:
    rng, size = np.random.default_rng(SEED), len(navigation.slots)
    cost = warm(lambda: (move(navigation, rng), see(navigation)))
    print(f"{label:52}{size:14}{size / cost.seconds:12,.0f}{size / cost.cpu_seconds:14,.0f}")


def main() -> None:
    with workspace() as folder:
        root = episodes(folder)
        print(f"{f'Steps over {HOUSES} houses':52}{'environments':>14}{'a second':>12}{'a CPU second':>14}")
        for device in devices():
            with closing(open_backend(device=device)) as backend:
                for task in TASKS if device == "cpu" else []:
                    for size in (1, 64, 512):
                        report(f"{task}, without a frame", started(backend, root / task / "train", task, size))
                for size in (64, 512):
                    navigation = started(backend, root / "imagenav" / "train", "imagenav", size)
                    report(f"imagenav, 128 px, {device}", navigation, partial(look, camera=navigation.task.camera))
                    small = partial(look, camera=SMALL_CAMERA, depth=True, semantic=True)
                    report(f"imagenav, 32 x 24 with depth and ids, {device}", navigation, small)


if __name__ == "__main__":
    main()
