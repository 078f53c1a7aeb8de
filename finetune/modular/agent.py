"""The modular agent in many environments. It is given the camera, the pose sensor and the category, and no navmesh.

Shapes: E environments, N of them, H x W pixels or cells, L map layers, G goal cells, D features.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ovrl.errors import OvrlError
from ovrl.mapping.grid import CONFIRMED, FULL, OBSTACLE, SUSPECTED, WALKED, cells_of
from ovrl.mapping.labels import Labeller, Labels
from ovrl.mapping.planner import HEADINGS, Cells, Planner
from ovrl.models.names import RESNETS
from ovrl.runs.metrics import PhaseTimer
from ovrl.sim.backend import Action
from ovrl.tasks.navigation import Navigation, Slots
from ovrl.training.ppo import sample_actions

from .config import LOCAL_CELLS
from .mapper import Mapper
from .networks import HEADING_BINS, THRESHOLDS, Choice, ModularPolicy, Situation

DIRECTIONS = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1), (-1, 0), (0, 1), (1, 0), (0, -1)])
"""In rows and columns. The corners come first."""
DISMISSED_CELLS = 20
"""A suspected goal that is reached unconfirmed is given up within this distance."""


@dataclass
class Mind:
    """One episode's."""

    rng: np.random.Generator
    planner: Planner = field(default_factory=Planner)
    far_goal_2: Cells = field(default_factory=lambda: np.zeros(2))
    threshold: float = 1.0
    dismissed: list[Cells] = field(default_factory=list)
    pursuit: str = "exploring"


class Decision(NamedTuple):
    situation: Situation
    choices: tuple[Choice, Choice]
    actions_2N: NDArray[np.intp]


class ModularAgent:
    def __init__(
        self,
        policy: ModularPolicy,
        labeller: Labeller,
        size: int,
        sample: bool = True,
        random_directions: bool = False,
        timer: PhaseTimer | None = None,
    ) -> None:
        self.policy, self._labeller, self._timer = policy, labeller, timer or PhaseTimer()
        self._sample, self._random_directions = sample, random_directions
        spec, device = policy.spec, policy.encoder.mean.device
        self.mapper, self.minds = Mapper(size, len(spec.categories), spec.agent, device), dict[int, Mind]()
        self.states_2ED = torch.zeros(2, size, spec.agent.hidden_size, device=device)
        self._frames_EHWC = torch.zeros(
            size, spec.agent.camera_height, self.mapper.camera.width, 3, device=device
        ).byte()
        self._threads = ThreadPoolExecutor(torch.get_num_threads())

    def begin(self, navigation: Navigation, slots: Slots, seeds: Sequence[int]) -> None:
        known, names = (
            self.policy.spec.categories,
            [navigation.trials[slot].episode.category for slot in slots.tolist()],
        )
        if unknown := set(names) - set(known):
            raise OvrlError(f"the agent cannot look for {unknown.pop()!r}; give episodes of {', '.join(known)}.")
        self.mapper.begin(slots, [known.index(str(name)) + 1 for name in names])
        self.minds.update(
            (slot, Mind(np.random.default_rng(seed))) for slot, seed in zip(slots.tolist(), seeds, strict=True)
        )

    def act(self, navigation: Navigation, slots: Slots) -> NDArray[np.intp]:
        self.observe(navigation, slots)
        if len(due := slots[navigation.steps[slots] % self.policy.spec.agent.decision_steps == 0]):
            self.decide(navigation, due)
        return self.move(slots)

    def observe(self, navigation: Navigation, slots: Slots) -> tuple[Tensor, Labels]:
        scenes, semantic = navigation.scenes(slots), self._labeller.needs_semantic
        with self._timer("simulate"):
            pose = navigation.task.eyes(navigation.positions[slots]), navigation.yaws[slots], None
            frames = navigation.backend.render(scenes, *pose, self.mapper.camera, depth=True, semantic=semantic)
            self._frames_EHWC[slots] = frames.rgb
        with self._timer("label"):
            labels = self._labeller(scenes, frames)
        with self._timer("map"):
            assert frames.depth is not None
            self.mapper.add(slots, navigation.poses(slots), frames.depth, labels)
        return frames.rgb, labels

    @torch.no_grad()
    def consider(self, navigation: Navigation, slots: Slots) -> tuple[Situation, tuple[Choice, Choice]]:
        """What the policies make of the last observation. Nothing changes."""
        mapper, agent, environments_N = self.mapper, self.policy.spec.agent, self.mapper.on_device(slots)
        cells = zip(slots.tolist(), cells_of(mapper.eyes_E3[slots]), strict=True)
        maps = torch.stack(
            [mapper.grid.overview(slot, cell_2, LOCAL_CELLS, agent.map_pixels) for slot, cell_2 in cells]
        )
        clouds = mapper.voxels.cloud(environments_N, mapper.viewpoints(slots), agent.points)
        headings_N = mapper.on_device(_bins(mapper.yaws_E[slots], HEADING_BINS))
        decisions_N = mapper.on_device(navigation.steps[slots] // agent.decision_steps)
        counts_N3 = torch.stack([headings_N, mapper.goals_E[environments_N] - 1, decisions_N], 1)
        situation = Situation(maps[None], clouds[None], self._encoder_frames(slots)[None], counts_N3[None])
        return situation, self.policy(situation, self.states_2ED[:, environments_N])

    def decide(self, navigation: Navigation, slots: Slots) -> Decision:
        with self._timer("decide"):
            situation, choices = self.consider(navigation, slots)
            self.states_2ED[:, slots] = torch.stack([choice.state_BD for choice in choices])
            directions_NA, thresholds_NA = (choice.logits_TBA[0].cpu() for choice in choices)
            actions_2N = np.zeros((2, len(slots)), np.intp)
            for row, slot in enumerate(slots.tolist()):
                mind = self.minds[slot]
                for kind, logits_1A in enumerate((directions_NA[row : row + 1], thresholds_NA[row : row + 1])):
                    if kind == 0 and self._random_directions:
                        actions_2N[kind, row] = sample_actions(logits_1A * 0, mind.rng)[0]
                    else:
                        actions_2N[kind, row] = (
                            sample_actions(logits_1A, mind.rng)[0] if self._sample else logits_1A.argmax()
                        )
                mind.far_goal_2 = (
                    cells_of(self.mapper.eyes_E3[slot]) + DIRECTIONS[actions_2N[0, row]] * LOCAL_CELLS // 2
                )
                mind.threshold = THRESHOLDS[actions_2N[1, row]]
        return Decision(situation, choices, actions_2N)

    def move(self, slots: Slots) -> NDArray[np.intp]:
        mapper = self.mapper
        with self._timer("plan"):
            corners, layers = zip(*mapper.grid.known(mapper.on_device(slots)), strict=True)
            minds, poses = (
                map(self.minds.get, slots.tolist()),
                (cells_of(mapper.eyes_E3[slots]), _bins(mapper.yaws_E[slots], HEADINGS)),
            )
            return np.array(list(self._threads.map(pursue, minds, corners, layers, *poses)), np.intp)

    def _encoder_frames(self, slots: Slots) -> Tensor:
        """At the size that the encoder was trained at. All but our ResNets take the central square."""
        backbone = self.policy.spec.backbone
        height, width = backbone.image_size, backbone.image_size * 4 // 3
        frames_NCHW = F.adaptive_avg_pool2d(self._frames_EHWC[slots].permute(0, 3, 1, 2).float(), (height, width))
        if backbone.model not in RESNETS:
            frames_NCHW = frames_NCHW.narrow(3, (width - height) // 2, height)
        return frames_NCHW.round().byte().permute(0, 2, 3, 1)


def pursue(
    mind: Mind, corner_2: NDArray[np.intp], layers_LHW: NDArray[np.uint8], position_2: Cells, heading: int
) -> Action:
    """Go to a confirmed goal and stop; failing that, look at a suspected one; failing that, explore."""
    surroundings = corner_2, layers_LHW[OBSTACLE] > 0, layers_LHW[WALKED] > 0, position_2, heading
    if layers_LHW[SUSPECTED].any():
        cells_G2 = np.argwhere(layers_LHW[SUSPECTED])
        is_confirmed_G = layers_LHW[CONFIRMED][*cells_G2.T] >= round(mind.threshold * FULL)
        suspected_G2: Cells = cells_G2.astype(float) + corner_2 + 0.5
        if (
            is_confirmed_G.any()
            and (action := mind.planner.act(*surroundings, suspected_G2[is_confirmed_G])) is not None
        ):
            mind.pursuit = "confirmed"
            return action
        for place_2 in mind.dismissed:
            suspected_G2 = suspected_G2[np.linalg.norm(suspected_G2 - place_2, axis=1) > DISMISSED_CELLS]
        if len(suspected_G2) and not is_confirmed_G.any():
            action = mind.planner.act(*surroundings, suspected_G2)
            if action not in (None, Action.STOP):
                mind.pursuit = "suspected"
                return Action(action)
            mind.dismissed.append(suspected_G2[np.linalg.norm(suspected_G2 - position_2, axis=1).argmin()])
    mind.pursuit = "exploring"
    return mind.planner.act(*surroundings, mind.far_goal_2[None], is_direction=True) or Action.TURN_LEFT


def _bins(yaws_N: NDArray[np.floating], count: int) -> NDArray[np.int64]:
    return np.rint(yaws_N / math.tau * count).astype(np.int64) % count
