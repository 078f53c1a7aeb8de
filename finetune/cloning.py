"""Behaviour cloning: windows of demonstrations, with the LSTM's state carried from one to the next.

What an environment plays, and how it is augmented, depend only on the seed and its number. So a run gives the
same result on any number of devices, and when resumed.
Shapes: N steps of all demonstrations, T steps of a window, E environments on this device, B some of them.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from ovrl.models.views import Jitter
from ovrl.runs.progress import Progress
from ovrl.tasks.rota import Rota
from ovrl.tasks.sensors import gps_and_compass, square_views
from ovrl.training.learner import Figures, Indices, Part, split
from ovrl.training.sequences import Sequences

from .demonstrations import Replays, replay_all
from .method import Setup

Loaded = TypeVar("Loaded")


def previous_actions(actions_N: NDArray[np.uint8], lengths_D: NDArray[np.int64]) -> NDArray[np.uint8]:
    """What the policy is told at each step: the last action plus one, or 0 at a demonstration's first."""
    previous_N = np.roll(actions_N, 1) + np.uint8(1)
    previous_N[np.cumsum(lengths_D) - lengths_D] = 0
    return previous_N


def inflection_weights(labels_TB: Tensor, previous_TB: Tensor, weight: float) -> Tensor:
    """Heavy on the step whose label differs from the one before. A first step has none before it."""
    return torch.where((previous_TB != 0) & (previous_TB != labels_TB + 1), weight, 1.0)


def cloning_loss(logits_TBA: Tensor, labels_TB: Tensor, weights_TB: Tensor) -> Tensor:
    errors_TB = F.cross_entropy(logits_TBA.flatten(0, 1), labels_TB.flatten(), reduction="none").view_as(labels_TB)
    return ((weights_TB * errors_TB).sum(0) / weights_TB.sum(0)).mean()


class Stream:
    """One environment's demonstrations, end to end, as indices of steps."""

    def __init__(self, rota: Rota[int], lengths_D: NDArray[np.int64], firsts_D: NDArray[np.int64]) -> None:
        self.rota, self._lengths_D, self._firsts_D = rota, lengths_D, firsts_D
        self._length = self._step = self._end = 0

    def take(self, count: int) -> Indices:
        stretches = [np.arange(0)]
        while count:
            if self._step == self._end:
                demonstration = self.rota.next(self._length)
                self._step, self._length = int(self._firsts_D[demonstration]), int(self._lengths_D[demonstration])
                self._end = self._step + self._length
            stretches.append(np.arange(self._step, min(self._step + count, self._end)))
            self._step, count = self._step + len(stretches[-1]), count - len(stretches[-1])
        return np.concatenate(stretches)


class Cloning:
    def __init__(self, setup: Setup, first_update: int, saved: dict[str, Any]) -> None:
        self._setup, self._config, self._device = setup, setup.config, setup.world.device
        self._replays = replays = _replay(setup)
        self._scenes = [setup.episodes.scene_path(scene_id) for scene_id in setup.scene_ids]
        self._firsts_D = np.cumsum(replays.lengths_D) - replays.lengths_D
        self._previous_N = previous_actions(replays.actions_N, replays.lengths_D)
        self._frequency_logits_A = self._frequency_logits()

        self._used_scenes, bounds = np.unique(replays.scenes_D, return_index=True)
        by_scene = [range(*pair) for pair in zip(bounds, [*bounds[1:], len(replays.scenes_D)], strict=True)]
        self._streams = []
        for environment in setup.environments:
            rng = np.random.default_rng([self._config.seed, environment])
            rota = Rota(len(by_scene), by_scene.__getitem__, self._config.batch.scene_steps, rng)
            self._streams.append(Stream(rota, replays.lengths_D, self._firsts_D))
            self._streams[-1].take(first_update * self._config.batch.rollout)
        everyone = saved.get("memory", setup.policy.memory.initial_state(self._config.batch.environments))
        self._state = everyone[:, :, setup.environments].to(self._device)

    def update(self, index: int, steps_done: int) -> tuple[int, dict[str, float]]:
        setup, batch = self._setup, self._config.batch
        steps_TE = np.stack([stream.take(batch.rollout) for stream in self._streams], 1)
        ending = (stream.rota.upcoming_scene for stream in self._streams if stream.rota.is_ending)
        setup.backend.prefetch([self._scenes[self._used_scenes[scene]] for scene in set(ending)])
        for minibatch in range(batch.minibatches):
            jitter = setup.policy.augmentation.draw_jitter(
                np.random.default_rng([self._config.seed, index, minibatch, 1])
            )
            parts = split(np.flatnonzero(np.array(setup.environments) % batch.minibatches == minibatch), batch)
            size = len(range(minibatch, batch.environments, batch.minibatches))
            load = partial(self._load, index, steps_TE, jitter, size)
            # On a CPU the embedded renderer would only take cores from the learner.
            overlap = self._device.type == "cuda" or setup.backend.name != "embedded"
            with setup.timer("update"):
                setup.learner.step(_ahead(load, parts) if overlap else map(load, parts), len(parts))
        return batch.rollout * batch.environments, setup.learner.take_figures()

    def state(self) -> dict[str, Any]:
        everyone = self._setup.policy.memory.initial_state(self._config.batch.environments)
        everyone[:, :, self._setup.environments] = self._state
        return {"memory": self._setup.world.sum(everyone)}

    def _load(self, update: int, steps_TE: Indices, jitter: Jitter, minibatch_size: int, part_B: Indices) -> Part:
        replays, policy, spec = self._replays, self._setup.policy, self._setup.policy.spec
        shape, steps = (len(steps_TE), len(part_B)), steps_TE[:, part_B].ravel()
        demonstrations = np.searchsorted(self._firsts_D, steps, "right") - 1
        firsts, positions, yaws = self._firsts_D[demonstrations], replays.positions_N3[steps], replays.yaws_N[steps]
        with self._setup.timer("render"):
            scenes = [self._scenes[scene] for scene in replays.scenes_D[demonstrations].tolist()]
            pose = spec.rules.eyes(positions), yaws, replays.pitches_N[steps]
            frames = square_views(self._setup.backend, scenes, *pose, spec.camera, spec.agent.image_size)
        frames = frames.to(self._device)
        policy.normaliser.observe(frames)

        def windows(values: NDArray, dtype: torch.dtype = torch.long) -> Tensor:
            return torch.from_numpy(values).to(self._device, dtype).unflatten(0, shape)

        seeds = ([self._config.seed, update, self._setup.environments[column], 2] for column in part_B.tolist())
        shifts = [policy.augmentation.draw_shifts(np.random.default_rng(seed), shape[0]) for seed in seeds]
        poses = gps_and_compass(positions, yaws, replays.positions_N3[firsts], replays.yaws_N[firsts])
        part = Sequences(
            frames_TBSSC=frames.unflatten(0, shape),
            frame_shifts_TB2=torch.stack(shifts, 1),
            goals=torch.arange(len(spec.categories), device=self._device),
            goal_shifts_G2=None,
            goal_of_TB=windows(replays.categories_D[demonstrations]),
            jitter=jitter,
            poses_TB3=windows(poses, torch.float32),
            previous_TB=windows(self._previous_N[steps]),
            state=self._state[:, :, part_B],
        )
        return Part(len(part_B) / minibatch_size, partial(self._judge, part_B, part, windows(replays.actions_N[steps])))

    def _judge(self, part_B: Indices, part: Sequences, labels_TB: Tensor, replay: nn.Module) -> Figures:
        logits_TBA, _, state = replay(part)
        self._state[:, :, part_B] = state.detach()
        weights_TB = inflection_weights(labels_TB, part.previous_TB, self._config.cloning.inflection_weight)
        return {
            "loss": cloning_loss(logits_TBA, labels_TB, weights_TB),
            "frequency_loss": cloning_loss(self._frequency_logits_A.expand_as(logits_TBA), labels_TB, weights_TB),
            "accuracy": (logits_TBA.argmax(-1) == labels_TB).float().mean(),
        }

    def _frequency_logits(self) -> Tensor:
        """The best that a policy can do if it knows only how common each action is."""
        labels_N, previous_N = torch.from_numpy(self._replays.actions_N), torch.from_numpy(self._previous_N)
        weights_N = inflection_weights(labels_N, previous_N, self._config.cloning.inflection_weight)
        totals_A = labels_N.bincount(weights_N.double(), self._setup.policy.spec.rules.actions)
        return totals_A.clamp(1e-9).log().float().to(self._device)


def _replay(setup: Setup) -> Replays:
    spec, quiet = setup.policy.spec, not setup.world.is_main
    with Progress("replaying demonstrations", len(setup.scene_ids), "scenes", quiet=quiet) as progress:
        replays, report = replay_all(
            setup.episodes, setup.scene_ids, setup.backend, spec.rules, spec.category_id,
            setup.config.cloning.demonstrations, progress.advance,
        )  # fmt: skip
    if not quiet:
        print(f"{report} ({len(replays.actions_N):,} steps{', scripted' if setup.episodes.scripted else ''})")
    return replays


def _ahead(load: Callable[[Indices], Loaded], parts: Iterable[Indices]) -> Iterator[Loaded]:
    """Load each part while the one before it is in use."""
    with ThreadPoolExecutor(1) as loader:
        pending = None
        for part in parts:
            ready, pending = pending, loader.submit(load, part)
            if ready:
                yield ready.result()
        if pending:
            yield pending.result()
