"""What a training method is given, and what the training loop asks of it."""

from dataclasses import dataclass
from typing import Any, Protocol

from ovrl.models.policy import Policy
from ovrl.runs.metrics import PhaseTimer
from ovrl.sim.backend import Backend
from ovrl.tasks.episodes import EpisodeSet
from ovrl.training.learner import Learner
from ovrl.training.processes import World

from .config import FinetuneConfig


@dataclass(frozen=True)
class Setup:
    config: FinetuneConfig
    world: World
    backend: Backend
    policy: Policy
    learner: Learner
    episodes: EpisodeSet
    scene_ids: list[str]
    steps: int
    """Of the whole run."""
    timer: PhaseTimer

    @property
    def environments(self) -> range:
        """This device's, numbered over all devices."""
        return self.world.share(self.config.batch.environments)


class Method(Protocol):
    def update(self, index: int, steps_done: int) -> tuple[int, dict[str, float]]:
        """Learn from one rollout or window. Returns its steps over all devices, and figures for the log."""

    def state(self) -> dict[str, Any]:
        """What a checkpoint must keep besides the weights and optimiser. Every device calls this."""
