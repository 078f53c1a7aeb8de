"""Running a trained policy, for the evaluator and for deployment alike. Neither needs a simulator here.

Shapes: N environments, H x W camera pixels, S pixels of the square, A actions.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ovrl.errors import OvrlError
from ovrl.models.policy import Policy
from ovrl.models.policy_file import load_policy
from ovrl.models.views import Augmentation, Jitter, fit_square
from ovrl.sim.backend import Action


class PolicyRunner:
    """A policy's memory in each of `size` environments.

    Every random draw comes from the episode's own seed, so that actions do not depend on the rest of the batch.
    `sample` defaults to the paper's choice: sampled actions after RL, the likeliest one after cloning.
    """

    def __init__(self, policy: Policy, size: int, sample: bool | None = None, augment: bool = True) -> None:
        self.policy = policy
        self._sample = policy.spec.critic if sample is None else sample
        self._augmentation = policy.augmentation if augment else Augmentation(0, 0)
        self._state = policy.memory.initial_state(size)
        self._previous = torch.zeros(size, dtype=torch.long, device=self._state.device)
        self._rngs: dict[int, np.random.Generator] = {}
        self._jitters: dict[int, Jitter] = {}
        self._goals: dict[int, Tensor] = {}

    @torch.no_grad()
    def begin(self, slots: Sequence[int], goals: Tensor | Sequence[str], seeds: Sequence[int]) -> None:
        """`goals` are uint8 images [N, S, S, 3], or category names."""
        for slot, seed in zip(slots, seeds, strict=True):
            self._rngs[slot] = np.random.default_rng(seed)
            self._jitters[slot] = self._augmentation.draw_jitter(self._rngs[slot])
        if isinstance(goals, Tensor):
            inputs = self._augment(slots, goals)
        else:
            inputs = torch.tensor([self.policy.spec.category_id(name) for name in goals], device=self._state.device)
        self._goals.update(zip(slots, self.policy.encode_goals(inputs), strict=True))
        self._previous[list(slots)] = 0

    @torch.no_grad()
    def act(self, slots: Sequence[int], frames_NSSC: Tensor, poses_N3: NDArray[np.floating]) -> NDArray[np.intp]:
        device, rows = self._state.device, list(slots)
        logits_1NA, _, self._state[:, :, rows] = self.policy(
            self._augment(slots, frames_NSSC),
            torch.stack([self._goals[slot] for slot in slots]),
            torch.as_tensor(poses_N3, dtype=torch.float32, device=device)[None],
            self._previous[rows][None],
            self._state[:, :, rows],
        )
        scores_NA = logits_1NA[0].cpu().numpy()
        if self._sample:
            scores_NA = scores_NA + [self._rngs[slot].gumbel(size=scores_NA.shape[1]) for slot in slots]
        actions_N = scores_NA.argmax(1)
        self._previous[rows] = torch.from_numpy(actions_N + 1).to(device)
        return actions_N

    def _augment(self, slots: Sequence[int], frames_NSSC: Tensor) -> Tensor:
        shifts_N2 = torch.cat([self._augmentation.draw_shifts(self._rngs[slot], 1) for slot in slots])
        jitter = Jitter.join([self._jitters[slot] for slot in slots])
        return self._augmentation(frames_NSSC.to(self._state.device), jitter, shifts_N2)


class Agent:
    """One agent, on raw camera frames of any size. `spec` tells the task, camera and body it was trained for."""

    def __init__(self, policy: Policy, sample: bool | None = None, augment: bool = True) -> None:
        self.spec = policy.spec
        self._runner = PolicyRunner(policy, 1, sample, augment)
        self._has_goal = False

    def reset(self, goal: ArrayLike | str, seed: int = 0) -> None:
        """Begin an episode. The goal is an image [H, W, 3] for ImageNav, or a category's name for ObjectNav."""
        if isinstance(goal, str) != (self.spec.task == "objectnav"):
            wanted = "a category's name" if self.spec.task == "objectnav" else "an image"
            raise OvrlError(f"this is an {self.spec.task} policy; give {wanted} as its goal.")
        self._runner.begin([0], [goal] if isinstance(goal, str) else self._fit(goal), [seed])
        self._has_goal = True

    def act(self, rgb: ArrayLike, gps: ArrayLike | None = None, compass: ArrayLike | None = None) -> Action:
        """ObjectNav also needs `gps` (metres forward and right of the start) and `compass` (radians turned left)."""
        if not self._has_goal:
            raise OvrlError("the agent has no goal; call `reset(goal)` first.")
        pose_3 = np.zeros(3, np.float32)
        if self.spec.task == "objectnav":
            if gps is None or compass is None or np.size(gps) != 2 or np.size(compass) != 1:
                raise OvrlError("an objectnav policy needs its pose; pass gps=(forward, right) and compass=radians.")
            pose_3[:2], pose_3[2:] = np.ravel(gps), np.ravel(compass)
            if not np.isfinite(pose_3).all():
                raise OvrlError(f"gps and compass are {pose_3.tolist()}; pass finite numbers.")
        return Action(self._runner.act([0], self._fit(rgb), pose_3[None])[0])

    def _fit(self, rgb: ArrayLike) -> Tensor:
        frame_HWC = rgb if isinstance(rgb, Tensor) else torch.from_numpy(np.array(rgb))
        if frame_HWC.dtype != torch.uint8 or frame_HWC.ndim != 3 or frame_HWC.shape[2] not in (3, 4):
            raise OvrlError(f"a frame is {frame_HWC.dtype} {list(frame_HWC.shape)}; pass uint8 RGB [height, width, 3].")
        frames_NHWC = frame_HWC[None, :, :, :3]
        scale = self.spec.camera.height / min(frame_HWC.shape[:2])
        if scale < 1:  # first to the training camera's resolution, where fine detail is filtered and not aliased
            size = [round(side * scale) for side in frame_HWC.shape[:2]]
            smaller_NCHW = F.interpolate(frames_NHWC.permute(0, 3, 1, 2).float(), size, mode="bilinear", antialias=True)
            frames_NHWC = smaller_NCHW.round().byte().permute(0, 2, 3, 1)
        return fit_square(frames_NHWC, self.spec.agent.image_size)


def load_agent(path: Path | str, device: str = "cpu", sample: bool | None = None, augment: bool = True) -> Agent:
    """An agent from `policy.safetensors`, or from the run folder that holds it."""
    return Agent(load_policy(Path(path))[0].to(device), sample, augment)
