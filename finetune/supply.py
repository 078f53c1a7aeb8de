"""Training episodes for environments that learn by trial, and the means of those that end."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from ovrl.errors import OvrlError
from ovrl.tasks.episodes import Episode, EpisodeSet
from ovrl.tasks.navigation import Navigation, Trial, UnreachableGoal
from ovrl.tasks.rota import Rota
from ovrl.training.processes import World

from .splits import check_agreement

MAX_UNUSABLE_IN_A_ROW = 10_000


class Supply:
    def __init__(
        self,
        episodes: EpisodeSet,
        scene_ids: list[str],
        navigation: Navigation,
        scene_steps: int,
        rng: np.random.Generator,
        max_distance: float | None = None,
    ) -> None:
        self._episodes, self._scene_ids, self._navigation = episodes, scene_ids, navigation
        self._rng, self._limit = rng, max_distance or math.inf
        self.scenes = [episodes.scene_path(scene_id) for scene_id in scene_ids]
        self.unreachable = 0
        self._checked: set[int] = set()
        self._rotas = [Rota(len(self.scenes), self._episodes_in, scene_steps, rng) for _ in navigation.slots]
        navigation.backend.prefetch([self.scenes[rota.upcoming_scene] for rota in self._rotas])

    def next_trial(self, slot: int, steps_played: int) -> Trial:
        rota = self._rotas[slot]
        for _ in range(MAX_UNUSABLE_IN_A_ROW):
            episode, steps_played = rota.next(steps_played), 0
            if (episode.geodesic_distance or 0) > self._limit:
                continue
            try:
                trial = self._navigation.prepare(episode, self.scenes[rota.scene], self._rng.uniform(0, math.tau))
            except UnreachableGoal:
                self.unreachable += 1
                continue
            if trial.start_distance <= self._limit:
                if rota.is_ending:
                    self._navigation.backend.prefetch([self.scenes[rota.upcoming_scene]])
                return trial
        raise OvrlError(f"no episode in {self._episodes.path} is reachable within max_distance; raise it.")

    def _episodes_in(self, scene: int) -> Sequence[Episode]:
        episodes = self._episodes.in_scene(self._scene_ids[scene])
        if scene not in self._checked:
            pathfinder = self._navigation.backend.pathfinder(self.scenes[scene], self._navigation.task.body)
            check_agreement(pathfinder, episodes, self.scenes[scene])
            self._checked.add(scene)
        return episodes


def episode_means(finished: Mapping[str, list[float]], names: Sequence[str], world: World) -> dict[str, float]:
    """Over all devices."""
    totals = [len(finished[names[0]]), *(sum(finished[name]) for name in names)]
    episodes, *sums = world.sum(torch.tensor(totals, dtype=torch.float64)).tolist()
    means = {f"episode_{name}": total / episodes for name, total in zip(names, sums, strict=True) if episodes}
    return {"episodes": episodes} | means
