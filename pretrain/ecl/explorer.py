"""The exploration policy, and its rollouts with the 3D map that they build.

Shapes: T steps, F = T + 1 frames, E environments, B some of them, V windows, H x W pixels, K points, C channels.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from ovrl.mapping.labels import Labeller
from ovrl.mapping.lifting import lift
from ovrl.mapping.voxels import VoxelMap
from ovrl.models.ecl_encoders import FrameEncoder
from ovrl.models.recurrent import EpisodeLSTM
from ovrl.runs.metrics import PhaseTimer
from ovrl.training.ppo import log_probabilities, sample_actions

from .config import EclConfig
from .walkers import MOVES, Walkers, camera_of


class Explorer(nn.Module):
    """It sees colour alone."""

    def __init__(self, encoder: FrameEncoder, hidden_size: int) -> None:
        super().__init__()
        self.encoder, self.memory = encoder, EpisodeLSTM(encoder.width, hidden_size, 1)
        self.actor, self.critic = nn.Linear(hidden_size, len(MOVES)), nn.Linear(hidden_size, 1)
        nn.init.orthogonal_(self.actor.weight, 0.01)
        nn.init.zeros_(self.actor.bias)

    def forward(self, frames_TBHWC: Tensor, starts_TB: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, values, and the new state."""
        features_TBD = self.encoder(frames_TBHWC.flatten(0, 1)).unflatten(0, starts_TB.shape)
        hidden_TBD, state = self.memory(features_TBD, state, starts_TB)
        return self.actor(hidden_TBD), self.critic(hidden_TBD)[..., 0], state


@dataclass(frozen=True, kw_only=True)
class Walk:
    """A rollout, before it has rewards. Actions index MOVES."""

    frames_FEHWC: Tensor
    starts_FE: Tensor
    """True at an episode's first frame."""
    clouds_VEKC: Tensor
    actions_TE: Tensor
    log_probs_TE: Tensor
    values_FE: Tensor
    first_state: Tensor
    scenes_TE: list[list[Path]]
    """This and the rest are where each action led."""
    positions_TE3: NDArray[np.float32]
    yaws_TE: NDArray[np.float64]
    steps_TE: NDArray[np.int64]
    collided_TE: NDArray[np.bool_]
    coverage: dict[str, list[float]]
    """Of each episode that ended."""


class Roamer:
    """With no `policy` it walks at random."""

    def __init__(
        self,
        policy: Explorer | None,
        walkers: Walkers,
        labeller: Labeller,
        config: EclConfig,
        rng: np.random.Generator,
        timer: PhaseTimer,
    ) -> None:
        self._policy, self.walkers, self._labeller = policy, walkers, labeller
        self._config, self._rng, self._timer = config, rng, timer
        size, self._device, shape = len(walkers.slots), walkers.seen_EK.device, config.representation
        self._camera, self._classes = camera_of(config.camera_height), len(config.categories) + 1
        self._map = VoxelMap(size, self._classes, shape.window + 1, shape.points_per_frame, self._device)
        self._everyone_E = torch.arange(size, device=self._device)
        self._state = policy.memory.initial_state(size) if policy else torch.zeros(())
        self._starts_E = torch.ones(size, dtype=torch.bool, device=self._device)
        self._observe()

    @torch.no_grad()
    def collect(self, steps: int, renew: bool = True) -> Walk:
        """Without `renew`, an episode goes on past its end."""
        navigation, slots, first_state = self.walkers.navigation, self.walkers.slots, self._state
        frames, starts, clouds, choices, places = [self._frames_EHWC], [self._starts_E], [], [], []
        coverage: dict[str, list[float]] = defaultdict(list)
        for step in range(1, steps + 1):
            logits_EA, values_E, self._state = self._predict()
            actions_E = sample_actions(logits_EA, self._rng)
            choices.append((logits_EA, values_E, torch.from_numpy(actions_E)))
            with self._timer("simulate"):
                ends_E = navigation.step(slots, MOVES[actions_E]) & renew
                pose = navigation.positions, navigation.yaws, navigation.steps, navigation.collided
                places.append((navigation.scenes(slots), *(each.copy() for each in pose)))
                self._starts_E = torch.from_numpy(ends_E).to(self._device)
                if len(ended := np.flatnonzero(ends_E)):
                    for name, areas_N in self.walkers.coverage(ended).items():
                        coverage[name] += areas_N.tolist()
                    self.walkers.begin(ended)
                    self._map.clear(self._everyone_E[ended])
            self._observe()
            frames.append(self._frames_EHWC)
            starts.append(self._starts_E)
            if step in self._config.window_ends:
                with self._timer("map"):
                    size = self._config.representation.points
                    clouds.append(self._map.cloud(self._everyone_E, self._viewpoints, size))

        logits_TEA, values_TE, actions_TE = (torch.stack(each).to(self._device) for each in zip(*choices, strict=True))
        scenes, positions, yaws, counts, collided = zip(*places, strict=True)
        return Walk(
            frames_FEHWC=torch.stack(frames), starts_FE=torch.stack(starts), clouds_VEKC=torch.stack(clouds),
            actions_TE=actions_TE, log_probs_TE=log_probabilities(logits_TEA, actions_TE), first_state=first_state,
            values_FE=torch.cat([values_TE, self._predict()[1][None]]), coverage=coverage, scenes_TE=list(scenes),
            positions_TE3=np.stack(positions), yaws_TE=np.stack(yaws), steps_TE=np.stack(counts),
            collided_TE=np.stack(collided),
        )  # fmt: skip

    def _predict(self) -> tuple[Tensor, Tensor, Tensor]:
        if self._policy is None:
            even_EA = torch.zeros(len(self._starts_E), len(MOVES))
            return even_EA, torch.zeros(len(even_EA), device=self._device), self._state
        with self._timer("act"):
            logits_1EA, values_1E, state = self._policy(self._frames_EHWC[None], self._starts_E[None], self._state)
        return logits_1EA[0], values_1E[0], state

    def _observe(self) -> None:
        camera, walkers = self._camera, self.walkers
        with self._timer("simulate"):
            frames, self._viewpoints = walkers.look(camera, self._labeller.needs_semantic)
            pooled_ECHW = F.avg_pool2d(frames.rgb.permute(0, 3, 1, 2).float(), 2)
            self._frames_EHWC = pooled_ECHW.round_().byte().permute(0, 2, 3, 1)
        with self._timer("label"):
            labels = self._labeller(walkers.navigation.scenes(walkers.slots), frames)
        with self._timer("map"):
            drawn_1P = self._rng.integers(
                0, camera.width * camera.height, (1, self._config.representation.points_per_frame)
            )
            pixels_1P = torch.from_numpy(drawn_1P).to(self._device)
            assert frames.depth is not None
            points_EP3, counts_EP = lift(frames.depth, camera.hfov, pixels_1P)
            scores_EPC = labels.scores(pixels_1P, self._classes)
            self._map.add(self._everyone_E, self._viewpoints.to_world(points_EP3), scores_EPC, counts_EP)
