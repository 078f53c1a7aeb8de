"""Asks both back ends the same questions about one scene.

Shapes: N samples, H x W pixels.
"""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovrl.scenes.mesh import Up
from ovrl.sim.backend import IMAGENAV_BODY, IMAGENAV_CAMERA, OBJECTNAV_BODY, STEP_METRES, Backend, open_backend

FRAMES, QUERIES = 16, 500
SAME_METRES = 0.01
IDENTICAL_PSNR = 99.0
CLOSE_PSNR, CLOSE_SHARE = 35.0, 0.95


@dataclass(frozen=True)
class Agreement:
    """Shares count the answers within 1 cm of each other, over both tasks' bodies."""

    habitat_version: str
    median_psnr: float
    lowest_psnr: float
    depths: float
    distances: float
    steps: float

    @property
    def close(self) -> bool:
        """Whether a result on one back end should carry over to the other."""
        return self.median_psnr >= CLOSE_PSNR and min(self.depths, self.distances, self.steps) >= CLOSE_SHARE

    def rows(self) -> list[tuple[str, str]]:
        return [
            ("frames", f"PSNR {self.median_psnr:.1f} dB (median of {FRAMES}; lowest {self.lowest_psnr:.1f})"),
            ("depth", f"{self.depths:.1%} of pixels within 1 cm"),
            ("distances", f"{self.distances:.1%} of {2 * QUERIES:,} within 1 cm"),
            ("steps", f"{self.steps:.1%} of {2 * QUERIES:,} within 1 cm"),
        ]


def compare_backends(scene_path: Path | str, up: Up | None = None) -> Agreement:
    """Each back end uses the navmesh that it would use in a run, so differences in baking count too."""
    scene, rng = Path(scene_path), np.random.default_rng(0)
    with closing(open_backend("habitat", up=up)) as habitat, closing(open_backend("embedded", up=up)) as embedded:
        psnr_N, depths = _compare_frames(habitat, embedded, scene, rng)
        distances, steps = [], []
        for body in (IMAGENAV_BODY, OBJECTNAV_BODY):
            finders = habitat.pathfinder(scene, body), embedded.pathfinder(scene, body)
            starts_N3, goals_N3 = (finders[0].random_points(QUERIES, rng) for _ in range(2))
            yaws_N = rng.uniform(-np.pi, np.pi, QUERIES)
            targets_N3 = starts_N3 + STEP_METRES * np.stack([np.sin(yaws_N), 0 * yaws_N, np.cos(yaws_N)], 1)
            theirs, ours = (finder.distance(starts_N3, goals_N3) for finder in finders)
            distances.append(np.isclose(theirs, ours, rtol=0, atol=SAME_METRES).mean())
            theirs, ours = (finder.step(starts_N3, targets_N3, body.sliding) for finder in finders)
            steps.append((np.linalg.norm(theirs - ours, axis=1) <= SAME_METRES).mean())
    figures = np.median(psnr_N), psnr_N.min(), depths, np.mean(distances), np.mean(steps)
    return Agreement(habitat.version, *map(float, figures))


def psnr(first_NHW3: NDArray[np.uint8], second_NHW3: NDArray[np.uint8]) -> NDArray[np.float64]:
    """[N] decibels."""
    errors_N = np.square(first_NHW3.astype(np.float64) - second_NHW3).mean(axis=(1, 2, 3))
    return -10 * np.log10(np.maximum(errors_N / 255**2, 10 ** (-IDENTICAL_PSNR / 10)))


def _compare_frames(
    habitat: Backend, embedded: Backend, scene: Path, rng: np.random.Generator
) -> tuple[NDArray[np.float64], float]:
    eyes_N3 = habitat.pathfinder(scene, IMAGENAV_BODY).random_points(FRAMES, rng)
    eyes_N3[:, 1] += IMAGENAV_BODY.eye_height
    poses = eyes_N3, rng.uniform(-np.pi, np.pi, FRAMES), None
    theirs, ours = (each.render([scene] * FRAMES, *poses, IMAGENAV_CAMERA, depth=True) for each in (habitat, embedded))
    same_depth_NHW = np.isclose(np.asarray(theirs.depth), np.asarray(ours.depth), rtol=0, atol=SAME_METRES)
    return psnr(theirs.rgb.numpy(), ours.rgb.numpy()), float(same_depth_NHW.mean())
