"""A policy acting in its environments, and the record of what happened.

Frames stay on the device as uint8, and each goal is kept once.
Shapes: T steps, E environments, B some of them, G goals, S pixels, C channels, A actions.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ovrl.models.policy import Policy, Prediction
from ovrl.models.views import Augmentation, Jitter
from ovrl.runs.metrics import PhaseTimer
from ovrl.tasks.baselines import OracleAgent
from ovrl.tasks.navigation import Navigation, Slots, Trial
from ovrl.tasks.rewards import GoalOffset, RewardConfig, reward
from ovrl.training.ppo import Experience, log_probabilities, sample_actions
from ovrl.training.sequences import Sequences


@dataclass(frozen=True, kw_only=True)
class Rollout(Experience):
    frames_TESSC: Tensor
    goals: Tensor
    """uint8 images [G, S, S, C], or category ids [G]."""
    goal_of_TE: NDArray[np.intp]
    poses_TE3: Tensor
    previous_TE: Tensor
    labels_TE: Tensor
    """The oracle's advice if it was asked, else the actions."""
    first_state: Tensor
    finished: dict[str, list[float]]
    """The measures and return of each episode that ended."""

    def sequences(
        self,
        environments_B: NDArray[np.intp],
        augmentation: Augmentation,
        jitter: Jitter,
        rng: np.random.Generator,
        goal_per_frame: bool = False,
    ) -> Sequences:
        """`goal_per_frame` gives each step its own copy and shift of the goal, as the authors' code does."""
        device, goal_of_TB = self.goals.device, self.goal_of_TE[:, environments_B]
        if goal_per_frame:
            wanted_G, goal_of_N = goal_of_TB.ravel(), np.arange(goal_of_TB.size)
        else:
            wanted_G, goal_of_N = np.unique(goal_of_TB, return_inverse=True)
        columns_B = torch.from_numpy(environments_B).to(device)
        return Sequences(
            frames_TBSSC=self.frames_TESSC[:, columns_B],
            frame_shifts_TB2=augmentation.draw_shifts(rng, goal_of_TB.size).view(*goal_of_TB.shape, 2),
            goals=self.goals[torch.from_numpy(wanted_G).to(device)],
            goal_shifts_G2=augmentation.draw_shifts(rng, len(wanted_G)) if self.goals.ndim > 1 else None,
            goal_of_TB=torch.from_numpy(goal_of_N.reshape(goal_of_TB.shape)).to(device),
            jitter=jitter,
            poses_TB3=self.poses_TE3[:, columns_B],
            previous_TB=self.previous_TE[:, columns_B],
            state=self.first_state[:, :, columns_B],
        )


class Actor:
    """`next_trial(slot, steps that its last episode took)` supplies the episodes."""

    def __init__(
        self,
        policy: Policy,
        navigation: Navigation,
        next_trial: Callable[[int, int], Trial],
        rewards: RewardConfig,
        timer: PhaseTimer,
    ) -> None:
        self._policy, self._navigation, self._next_trial = policy, navigation, next_trial
        self._rewards, self._timer, self._oracle = rewards, timer, OracleAgent()
        slots = navigation.slots
        self._state = policy.memory.initial_state(len(slots))
        self._device = self._state.device
        self._previous_E = np.zeros(len(slots), np.int64)
        self._returns_E = np.zeros(len(slots))
        self._goals_E = self._begin(slots)
        self._frames_ESSC = self._look()

    @torch.no_grad()
    def collect(
        self,
        steps: int,
        rng: np.random.Generator,
        cut_short: Callable[[int], bool] = lambda done: False,
        oracle_share: float | None = None,
    ) -> Rollout:
        """With an `oracle_share` the oracle labels every step, and its advice is taken with that probability."""
        navigation, slots, first_state = self._navigation, self._navigation.slots, self._state
        jitter = self._policy.augmentation.draw_jitter(rng)
        frames_TESSC = self._frames_ESSC.new_empty(steps, *self._frames_ESSC.shape)
        goals, goal_of_E = [self._goals_E], slots.copy()
        codes_E = self._encode(self._goals_E, jitter, rng)
        on_host, on_device = [], []
        finished: dict[str, list[float]] = defaultdict(list)
        for step in range(steps):
            frames_TESSC[step], poses_E3 = self._frames_ESSC, navigation.poses(slots)
            with self._timer("act"):
                logits_1EA, values_1E, self._state = self._predict(codes_E, poses_E3, jitter, rng)
                actions_E = sample_actions(logits_1EA[0], rng)
            with self._timer("simulate"):
                labels_E = actions_E
                if oracle_share is not None:
                    labels_E = self._oracle.act(navigation, slots)
                    actions_E = np.where(rng.random(len(slots)) < oracle_share, labels_E, actions_E)
                rewards_E, ends_E = self._step(actions_E, finished)
                on_host.append((goal_of_E.copy(), poses_E3, self._previous_E, actions_E, labels_E, rewards_E, ends_E))
                on_device.append((logits_1EA, values_1E))
                self._previous_E = (actions_E + 1) * ~ends_E
                if len(ended := np.flatnonzero(ends_E)):
                    goal_of_E[ended] = sum(map(len, goals)) + np.arange(len(ended))
                    goals.append(self._begin(ended))
                self._frames_ESSC = self._look()
            if len(ended):
                with self._timer("act"):
                    codes_E[ended] = self._encode(goals[-1], jitter, rng)
            if cut_short(step + 1):
                break

        with self._timer("act"):
            next_values_E = self._predict(codes_E, navigation.poses(slots), jitter, rng).values_TB[0]
        goal_of_TE, *arrays = map(np.stack, zip(*on_host, strict=True))
        poses, previous, actions, labels, rewards, ends = (torch.from_numpy(each).to(self._device) for each in arrays)
        logits_TEA, values_TE = map(torch.cat, zip(*on_device, strict=True))
        goals_G = torch.cat(goals)
        self._goals_E = goals_G[goal_of_E]
        return Rollout(
            frames_TESSC=frames_TESSC[: len(actions)], goals=goals_G, goal_of_TE=goal_of_TE, poses_TE3=poses,
            previous_TE=previous, actions_TE=actions, labels_TE=labels, values_TE=values_TE, rewards_TE=rewards,
            log_probs_TE=log_probabilities(logits_TEA, actions), ends_TE=ends, first_state=first_state,
            next_values_E=next_values_E, finished=finished,
        )  # fmt: skip

    def _step(self, actions_E: NDArray[np.intp], finished: dict[str, list[float]]) -> tuple[NDArray, NDArray]:
        navigation, slots = self._navigation, self._navigation.slots
        before = GoalOffset(navigation.distances.copy(), navigation.angles_to_goal(slots))
        ends_E = navigation.step(slots, actions_E)
        after = GoalOffset(navigation.distances, navigation.angles_to_goal(slots))
        rewards_E = reward(self._rewards, before, after, navigation.stopped)
        self._returns_E += rewards_E
        if len(ended := np.flatnonzero(ends_E)):
            for name, values in (navigation.measures(ended) | {"return": self._returns_E[ended]}).items():
                finished[name] += values.tolist()
            self._returns_E[ended] = 0
        return rewards_E.astype(np.float32), ends_E

    def _begin(self, slots: Slots) -> Tensor:
        """Start new episodes, and return their goals."""
        navigation, spec = self._navigation, self._policy.spec
        for slot in slots.tolist():
            navigation.begin(slot, self._next_trial(slot, int(navigation.steps[slot])))
        self._oracle.begin(navigation, slots)
        if spec.task == "imagenav":
            return navigation.goal_views(slots, spec.camera, spec.agent.image_size).to(self._device)
        names = (navigation.trials[slot].episode.category or "" for slot in slots.tolist())
        return torch.tensor([spec.category_id(name) for name in names], device=self._device)

    def _look(self) -> Tensor:
        spec = self._policy.spec
        return self._navigation.views(self._navigation.slots, spec.camera, spec.agent.image_size).to(self._device)

    def _augment(self, frames_NSSC: Tensor, jitter: Jitter, rng: np.random.Generator) -> Tensor:
        augmentation = self._policy.augmentation
        return augmentation(frames_NSSC, jitter, augmentation.draw_shifts(rng, len(frames_NSSC)))

    def _encode(self, goals: Tensor, jitter: Jitter, rng: np.random.Generator) -> Tensor:
        return self._policy.encode_goals(self._augment(goals, jitter, rng) if goals.ndim > 1 else goals)

    def _predict(self, codes_E: Tensor, poses_E3: NDArray, jitter: Jitter, rng: np.random.Generator) -> Prediction:
        poses_1E3, previous_1E = (
            torch.from_numpy(each[None]).to(self._device) for each in (poses_E3, self._previous_E)
        )
        images_ECSS = self._augment(self._frames_ESSC, jitter, rng)
        return self._policy(images_ECSS, codes_E, poses_1E3, previous_1E, self._state)
