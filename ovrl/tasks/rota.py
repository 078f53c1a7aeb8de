"""The order in which one environment plays its training episodes."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

Item = TypeVar("Item")

LOAD_AHEAD_STEPS = 1000


class Rota(Generic[Item]):
    """Visits every scene in turn, in shuffled rounds, and plays each one's episodes in shuffled order.

    It stays for about `scene_steps` steps, so that large datasets are not loaded again for each episode.
    """

    def __init__(
        self, scenes: int, episodes_in: Callable[[int], Sequence[Item]], scene_steps: int, rng: np.random.Generator
    ) -> None:
        self._scenes, self._episodes_in, self._scene_steps, self._rng = scenes, episodes_in, scene_steps, rng
        self._round: list[int] = rng.permutation(scenes).tolist()
        self._episodes: Sequence[Item] = ()
        self._order: list[int] = []
        self._steps_left = 0.0
        self.scene = -1

    @property
    def upcoming_scene(self) -> int:
        return self._round[-1]

    @property
    def is_ending(self) -> bool:
        """Whether it is time to load the upcoming scene."""
        return self._steps_left <= LOAD_AHEAD_STEPS or not self._order

    def next(self, steps_played: int) -> Item:
        """The episode to follow one that took `steps_played`."""
        self._steps_left -= steps_played
        if self._steps_left <= 0 or not self._order:
            self.scene = self._round.pop()
            self._round = self._round or self._rng.permutation(self._scenes).tolist()
            self._episodes = self._episodes_in(self.scene)
            self._steps_left = self._scene_steps * self._rng.uniform(0.8, 1.2)  # so that switches do not coincide
            most = min(len(self._episodes), int(self._steps_left) + 1)
            self._order = self._rng.choice(len(self._episodes), most, replace=False).tolist()
        return self._episodes[self._order.pop()]
