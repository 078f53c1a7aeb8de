"""DD-PPO on navigation episodes, with an optional warm start that imitates the oracle (DAgger).

Shapes: T steps, E environments on this device, B some of them.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ovrl.models.views import Jitter
from ovrl.tasks.navigation import Navigation
from ovrl.training.learner import Figures, Indices, minibatches
from ovrl.training.ppo import Targets, value_loss
from ovrl.training.rollouts import Actor, Rollout
from ovrl.training.stragglers import Stragglers

from .method import Setup
from .supply import Supply, episode_means

LOGGED_MEASURES = ("success", "spl", "return", "steps")


class Reinforcement:
    """A resumed run starts new episodes: the environments' states are not kept."""

    def __init__(self, setup: Setup, first_update: int) -> None:
        self._setup, self._config = setup, setup.config
        config, rules = setup.config, setup.policy.spec.rules
        rules = replace(rules, max_steps=config.max_episode_steps or rules.max_steps)
        self._navigation = Navigation(rules, setup.backend, len(setup.environments))
        self._rng = np.random.default_rng([config.seed, first_update, setup.world.rank])
        self._supply = Supply(
            setup.episodes, setup.scene_ids, self._navigation, config.batch.scene_steps, self._rng, config.max_distance
        )
        self.actor = Actor(setup.policy, self._navigation, self._supply.next_trial, config.reward, setup.timer)
        self._stragglers = Stragglers(setup.world, config.ppo.straggler_share, config.batch.rollout)

    def update(self, index: int, steps_done: int) -> tuple[int, dict[str, float]]:
        config, setup = self._config, self._setup
        imitating = steps_done < (warm_steps := config.warm_start * setup.steps)
        # The oracle hands over the controls during the first half of the warm start.
        oracle_share = max(1 - 2 * steps_done / warm_steps, 0) if imitating else None
        rollout = self.actor.collect(config.batch.rollout, self._rng, self._stragglers.should_stop, oracle_share)
        self._stragglers.finish()

        with setup.timer("learn"):
            targets = Targets(rollout, config.ppo)
            for parts in minibatches(config.batch, config.ppo.epochs, setup.world, self._rng):
                jitter = setup.policy.augmentation.draw_jitter(self._rng)
                setup.learner.step_over(parts, config.batch, partial(self._judge, rollout, targets, jitter, imitating))
            setup.policy.normaliser.observe(rollout.frames_TESSC.flatten(0, 1))
            figures = setup.learner.take_figures()
        steps, outcomes = self._outcomes(rollout, targets.explained_variance)
        return steps, figures | outcomes

    def state(self) -> dict[str, Any]:
        return {}

    def _judge(
        self, rollout: Rollout, targets: Targets, jitter: Jitter, imitating: bool, part_B: Indices, replay: nn.Module
    ) -> Figures:
        config, augmentation = self._config, self._setup.policy.augmentation
        part = rollout.sequences(part_B, augmentation, jitter, self._rng, config.goal_shift_per_frame)
        logits_TBA, values_TB, _ = replay(part)
        if not imitating:
            return targets.judge(part_B, logits_TBA, values_TB)
        imitation = F.cross_entropy(logits_TBA.flatten(0, 1), rollout.labels_TE[:, part_B].flatten())
        value = value_loss(values_TB, rollout.values_TE[:, part_B], targets.returns_TE[:, part_B], config.ppo.clip)
        return {"loss": imitation + config.ppo.value_weight * value, "imitation_loss": imitation, "value_loss": value}

    def _outcomes(self, rollout: Rollout, explained: Tensor) -> tuple[int, dict[str, float]]:
        """The rollout's steps and its episodes' means, over all devices."""
        world, counts = self._setup.world, [rollout.actions_TE.numel(), self._supply.unreachable, explained.item()]
        steps, unreachable, explained_sum = world.sum(torch.tensor(counts, dtype=torch.float64)).tolist()
        figures = {"explained_variance": explained_sum / world.size, "unreachable": unreachable}
        return round(steps), figures | episode_means(rollout.finished, LOGGED_MEASURES, world)
