"""Playing every episode exactly once, many at a time."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from ovrl.models.agent import PolicyRunner
from ovrl.models.policy import Policy
from ovrl.scenes.datasets import scene_name
from ovrl.sim.backend import Backend
from ovrl.tasks.baselines import BatchAgent
from ovrl.tasks.definitions import Task
from ovrl.tasks.episodes import Episode, EpisodeSet
from ovrl.tasks.navigation import Navigation, Slots, Trial, UnreachableGoal

Row = dict[str, Any]


class PolicyAgent:
    """Feeds a policy its sensors."""

    def __init__(self, policy: Policy, size: int, sample: bool | None = None, augment: bool = True) -> None:
        self._runner = PolicyRunner(policy, size, sample, augment)
        self._view = policy.spec.camera, policy.spec.agent.image_size

    def begin(self, navigation: Navigation, slots: Slots, seeds: Sequence[int]) -> None:
        if navigation.task.name == "imagenav":
            self._runner.begin(slots.tolist(), navigation.goal_views(slots, *self._view), seeds)
        else:
            names = [navigation.trials[slot].episode.category or "" for slot in slots.tolist()]
            self._runner.begin(slots.tolist(), names, seeds)

    def act(self, navigation: Navigation, slots: Slots) -> NDArray[np.intp]:
        return self._runner.act(slots.tolist(), navigation.views(slots, *self._view), navigation.poses(slots))


def choose_episodes(
    episodes: EpisodeSet, limit: int | None, difficulty: str | None = None
) -> dict[Path, list[Episode]]:
    """By scene: all of them, or `limit` spread evenly over the split."""
    fitting = [episode for episode in episodes if difficulty in (None, episode.difficulty)]
    count = min(limit or len(fitting), len(fitting))
    chosen: dict[Path, list[Episode]] = {}
    for episode in (fitting[index * len(fitting) // count] for index in range(count)):
        chosen.setdefault(episodes.scene_path(episode.scene_id), []).append(episode)
    return chosen


def episode_seed(seed: int, scene: str, episode_id: int | str) -> int:
    """The same whatever else is evaluated, and wherever the scene lies. It fits a JSON number exactly."""
    return xxhash.xxh32_intdigest(ascii((seed, scene, episode_id)).encode())


def play(
    agent: BatchAgent,
    task: Task,
    backend: Backend,
    episodes: Iterable[tuple[Path, Episode]],
    size: int,
    seed: int,
    skipped: list[tuple[Path, Episode]] | None = None,
) -> Iterator[Row]:
    """One row per episode, as each ends. An unreachable goal is an error unless there is a list for those `skipped`."""
    navigation = Navigation(task, backend, size)
    trials = _trials(navigation, episodes, skipped)
    rows: dict[int, Row] = {}
    free = navigation.slots
    while True:
        begun = []
        for slot, trial in zip(free.tolist(), trials, strict=False):
            navigation.begin(slot, trial)
            rows[slot] = _new_row(trial, seed)
            begun.append(slot)
        if not rows:
            return
        if begun:
            agent.begin(navigation, np.array(begun), [rows[slot]["seed"] for slot in begun])
        active = np.array(list(rows))
        actions_N = agent.act(navigation, active)
        for row, action in zip(rows.values(), actions_N.tolist(), strict=True):
            row["actions"] += str(action)
        free = active[navigation.step(active, actions_N)]
        if len(free):
            measures = {name: values.tolist() for name, values in navigation.measures(free).items()}
            for index, slot in enumerate(free.tolist()):
                yield rows.pop(slot) | {name: values[index] for name, values in measures.items()}


def _trials(
    navigation: Navigation, episodes: Iterable[tuple[Path, Episode]], skipped: list[tuple[Path, Episode]] | None
) -> Iterator[Trial]:
    for scene, episode in episodes:
        try:
            yield navigation.prepare(episode, scene)
        except UnreachableGoal:
            if skipped is None:
                raise
            skipped.append((scene, episode))


def _new_row(trial: Trial, seed: int) -> Row:
    episode, scene = trial.episode, scene_name(trial.scene)
    return {
        "scene": scene,
        "scene_id": episode.scene_id,
        "episode": episode.id,
        "category": episode.category,
        "difficulty": episode.difficulty,
        "seed": episode_seed(seed, scene, episode.id),
        "start_distance": trial.start_distance,
        "actions": "",
    }
