"""Rendering a batch of cameras, each in its own scene, as habitat-sim's flat shading does.

Shapes: N cameras, H x W pixels.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from ovrl.errors import OvrlError
from ovrl.render import layout
from ovrl.render.arguments import check_lens, checked_device, checked_poses, memory_bytes
from ovrl.render.scene import Scene
from ovrl.sim.backend import Frames


def render(
    scene: Scene | Sequence[Scene],
    eyes: ArrayLike,
    yaws: ArrayLike,
    pitches: ArrayLike | None = None,
    width: int = 128,
    height: int = 128,
    hfov: float = 90,
    depth: bool = False,
    device: str | torch.device = "cpu",
    semantic: bool = False,
) -> Frames:
    """Render one frame for each eye, as tensors on `device`.

    `scene` is one scene, or one for each camera. `eyes` is [N, 3] in metres, with +Y up. `yaws` and `pitches`
    are [N] in radians: yaw 0 looks along -Z, and left and up are positive. `hfov` is degrees across the width.
    """
    target = checked_device(device)
    check_lens(width, height, hfov)
    cameras_N12 = camera_axes(*checked_poses(eyes, yaws, pitches))
    scenes = _one_for_each(scene, len(cameras_N12))
    shape = len(scenes), int(height), int(width)
    if (needed := math.prod(shape) * (3 + 4 * bool(depth) + 15 * bool(semantic))) > memory_bytes(target):
        raise OvrlError(
            f"{len(scenes):,} frames of {width} x {height} need {needed / 1e9:,.0f} GB, more than {target} has; "
            "render fewer at a time."
        )
    step = 2 * math.tan(math.radians(hfov) / 2) / int(width)
    frames = _draw(scenes, cameras_N12, step, shape, target, depth, semantic)
    if frames.semantic is not None:
        painted = {row: mesh for row, each in enumerate(scenes) if isinstance(mesh := each.instances(), Scene)}
        if rows := list(painted):
            ids_NHW3 = _draw(list(painted.values()), cameras_N12[rows], step, (len(rows), *shape[1:]), target).rgb
            frames.semantic[rows] = ids_NHW3[..., 0].int() | ids_NHW3[..., 1].int() << 8 | ids_NHW3[..., 2].int() << 16
    return frames


def camera_axes(
    eyes_N3: NDArray[np.float64], yaws_N: NDArray[np.float64], pitches_N: NDArray[np.float64]
) -> NDArray[np.float32]:
    """[N, 12]: the eye, then unit vectors right, down and forward."""
    sin_yaw, cos_yaw, sin_pitch, cos_pitch = np.sin(yaws_N), np.cos(yaws_N), np.sin(pitches_N), np.cos(pitches_N)
    right = cos_yaw, 0, -sin_yaw
    down = -sin_yaw * sin_pitch, -cos_pitch, -cos_yaw * sin_pitch
    forward = -sin_yaw * cos_pitch, sin_pitch, -cos_yaw * cos_pitch
    cameras_N12 = np.empty((len(eyes_N3), layout.CAMERA_FLOATS), np.float32)
    for column, values_N in enumerate((*eyes_N3.T, *right, *down, *forward)):
        cameras_N12[:, column] = values_N
    return cameras_N12


def _one_for_each(scene: Scene | Sequence[Scene], count: int) -> list[Scene]:
    if isinstance(scene, Scene):
        return [scene] * count
    if not isinstance(scene, Sequence | np.ndarray) or not all(isinstance(each, Scene) for each in scene):
        raise OvrlError(f"scene is a {type(scene).__name__}; give what load_scene returns, or a list of those.")
    if len(scene) != count:
        raise OvrlError(f"scene lists {len(scene)} scenes for {count} eyes; give one scene, or one for each eye.")
    return list(scene)


def _draw(
    scenes: list[Scene],
    cameras_N12: NDArray[np.float32],
    step: float,
    shape: tuple[int, int, int],
    device: torch.device,
    depth: bool = False,
    semantic: bool = False,
) -> Frames:
    """Instance ids are filled in only for the scenes that have them by triangle."""
    if device.type == "cuda":
        from ovrl.render.gpu import launch
    else:
        from ovrl.render.cpu import launch
    frames = Frames(
        torch.empty((*shape, 3), dtype=torch.uint8, device=device),
        torch.empty(shape, dtype=torch.float32, device=device) if depth else None,
        torch.empty(shape, dtype=torch.int32, device=device) if semantic else None,
    )
    if scenes:
        launch(scenes, cameras_N12, step, frames)
    return frames
