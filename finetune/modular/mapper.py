"""RGB-D frames and the pose sensor, turned into both maps and into the places from which the goal was seen.

The maps' frame is the episode's start, with heights from the agent's feet.
Shapes: E environments, N of them, Q pixels of the depth grid, P points on objects, G of those on a goal, C classes.
"""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ovrl.mapping.grid import CONFIRMED, EXPLORED, SUSPECTED, GridMap
from ovrl.mapping.labels import Labels
from ovrl.mapping.lifting import Viewpoints, lift, spread_over
from ovrl.mapping.voxels import VoxelMap
from ovrl.tasks.definitions import OBJECTNAV
from ovrl.tasks.navigation import Slots

from .config import ModularAgentConfig

DEPTH_ROWS = 120
APPROACH_METRES = 0.6
"""A goal is marked this far in front of the object, along the line of sight, so never behind a wall."""
GOAL_HEIGHTS = (-0.3, 2.0)
"""Objects higher or lower are on another floor."""
LEAST_AGREEING = 5
PATH_POINTS = 8


class Mapper:
    def __init__(self, size: int, categories: int, agent: ModularAgentConfig, device: torch.device) -> None:
        self._agent, self._device, self._classes = agent, device, categories + 1
        self.camera = camera = OBJECTNAV.camera.at_height(agent.camera_height)
        self.grid = GridMap(size, categories, device)
        self.voxels = VoxelMap(size, self._classes, agent.window + 1, agent.points_per_frame, device)
        self.eyes_E3, self.yaws_E = np.zeros((size, 3)), np.zeros(size)
        self.goals_E = torch.zeros(size, dtype=torch.long, device=device)
        stride = max(camera.height // DEPTH_ROWS, 1)
        pixels_HW = torch.arange(camera.height * camera.width, device=device).view(camera.height, -1)
        self._pixels_1Q = pixels_HW[stride // 2 :: stride, stride // 2 :: stride].flatten()[None]

    def begin(self, slots: Slots, goals: list[int]) -> None:
        """`goals` are classes, counted from 1."""
        environments_N = self.on_device(slots)
        self.grid.clear(environments_N)
        self.voxels.clear(environments_N)
        self.goals_E[environments_N] = self.on_device(np.array(goals))
        self.eyes_E3[slots] = 0

    def add(self, slots: Slots, poses_N3: NDArray[np.floating], depth_NHW: Tensor, labels: Labels) -> None:
        """`poses_N3` is GPS and compass."""
        environments_N, (ahead_N, right_N, yaws_N) = self.on_device(slots), poses_N3.T
        eyes_N3 = np.column_stack([right_N, np.full(len(slots), OBJECTNAV.body.eye_height), -ahead_N])
        self.grid.walk(environments_N, self.on_device(np.linspace(self.eyes_E3[slots], eyes_N3, PATH_POINTS, axis=1)))
        self.eyes_E3[slots], self.yaws_E[slots] = eyes_N3, yaws_N
        viewpoints = self.viewpoints(slots)
        seen_NQ3, counts_NQ = lift(depth_NHW, self.camera.hfov, self._pixels_1Q)
        points_NQ3 = viewpoints.to_world(seen_NQ3)
        self.grid.add(environments_N, points_NQ3, counts_NQ)

        on_object_NQ = counts_NQ & (labels.classes_NHW.flatten(1)[:, self._pixels_1Q[0]] > 0)
        chosen_NP = spread_over(on_object_NQ, self._agent.points_per_frame)
        points_NP3, counts_NP = points_NQ3.take_along_dim(chosen_NP[..., None], 1), on_object_NQ.gather(1, chosen_NP)
        scores_NPC = labels.scores(self._pixels_1Q[0, chosen_NP], self._classes)
        keys_NP = self.voxels.add(environments_N, points_NP3, scores_NPC, counts_NP)
        confidences_NP, categories_NP = scores_NPC[..., 1:].max(2)
        self.grid.mark(environments_N[:, None], EXPLORED + 1 + categories_NP, points_NP3, confidences_NP * counts_NP)

        heights_NP = points_NP3[..., 1]
        is_goal_NP = counts_NP & (categories_NP + 1 == self.goals_E[environments_N, None])
        rows_G, columns_G = (is_goal_NP & (heights_NP > GOAL_HEIGHTS[0]) & (heights_NP < GOAL_HEIGHTS[1])).nonzero().T
        places = points_NP3[rows_G, columns_G], viewpoints.eyes_N3[rows_G]
        self._mark_goals(environments_N[rows_G], keys_NP[rows_G, columns_G], *places)

    def viewpoints(self, slots: Slots) -> Viewpoints:
        return Viewpoints.of(self.eyes_E3[slots], self.yaws_E[slots], self._device)

    def on_device(self, values: NDArray) -> Tensor:
        return torch.from_numpy(values).to(self._device)

    def _mark_goals(self, environments_G: Tensor, keys_G: Tensor, points_G3: Tensor, eyes_G3: Tensor) -> None:
        """Any sighting is suspected. It is confirmed, with its voxel's fused score, if enough neighbours agree."""
        sights_G3, goals_G = (points_G3 - eyes_G3).index_fill_(1, keys_G.new_ones(1), 0), self.goals_E[environments_G]
        places_G3 = points_G3 - F.normalize(sights_G3) * sights_G3.norm(dim=1, keepdim=True).clamp_max(APPROACH_METRES)
        self.grid.mark(environments_G, SUSPECTED, places_G3, torch.ones_like(places_G3[:, 0]))
        agreeing_G = (self.voxels.adjacent_scores(environments_G, keys_G).argmax(2) == goals_G[:, None]).sum(1)
        scores_G = self.voxels.scores(environments_G, keys_G).gather(1, goals_G[:, None])[:, 0]
        self.grid.mark(environments_G, CONFIRMED, places_G3, scores_G * (agreeing_G >= LEAST_AGREEING))
