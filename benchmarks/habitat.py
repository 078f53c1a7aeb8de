"""What the habitat-sim back end costs: its frame rate and queries, against habitat-sim called directly."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scan_house import poses, write_scan_house

from ovrl.sim.backend import IMAGENAV_BODY, IMAGENAV_CAMERA, OBJECTNAV_CAMERA, Camera
from ovrl.sim.habitat.backend import HabitatBackend

CASES = [(IMAGENAV_CAMERA, 1), (IMAGENAV_CAMERA, 16), (Camera(512, 512, 90.0), 16), (OBJECTNAV_CAMERA, 16)]
ROUNDS, FRAMES_A_ROUND = 9, 16


def seconds(*contenders: Callable[[], object]) -> list[float]:
    """The median time of each. They take turns, so that other load falls on all alike."""
    times = np.zeros((ROUNDS + 1, len(contenders)))
    for index in np.ndindex(times.shape):
        start = time.perf_counter()
        contenders[index[1]]()
        times[index] = time.perf_counter() - start
    return np.median(times[1:], axis=0).tolist()


def plain_simulator(scene: Path, camera: Camera, device: str) -> Any:
    import habitat_sim

    settings, sensor = habitat_sim.SimulatorConfiguration(), habitat_sim.CameraSensorSpec()
    settings.scene_id, settings.gpu_device_id = str(scene), 0 if device == "cuda" else -1
    sensor.resolution, sensor.hfov, sensor.position = [camera.height, camera.width], camera.hfov, [0.0, 0.0, 0.0]
    agent = habitat_sim.AgentConfiguration(sensor_specifications=[sensor])
    return habitat_sim.Simulator(habitat_sim.Configuration(settings, [agent]))


def draw_directly(simulator: Any) -> None:
    """As cheaply as its interface allows: no physics step, and frames stay where it leaves them."""
    import magnum

    node = simulator.get_agent(0).scene_node
    for eye, yaw in zip(*poses(FRAMES_A_ROUND), strict=True):
        node.translation = magnum.Vector3(*eye)
        node.rotation = magnum.Quaternion.rotation(magnum.Rad(yaw), magnum.Vector3.y_axis())
        simulator.get_sensor_observations()


def draw_in_batches(backend: HabitatBackend, scenes: list[Path], camera: Camera) -> None:
    eyes, yaws = poses(FRAMES_A_ROUND)
    for first in range(0, FRAMES_A_ROUND, len(scenes)):
        backend.render(scenes, eyes[first : first + len(scenes)], yaws[first : first + len(scenes)], None, camera)


def compare_frames(scene: Path, device: str) -> None:
    print(
        f"\n{device}, one process: frames a second\n{'frame':>9} {'batch':>6} {'direct':>8} {'back end':>9} {'cost':>7}"
    )
    with closing(HabitatBackend(device, up="z", workers=1)) as backend:
        for camera, batch in CASES:
            with plain_simulator(scene, camera, device) as simulator:
                times = seconds(
                    partial(draw_directly, simulator), partial(draw_in_batches, backend, [scene] * batch, camera)
                )
            direct, wrapped = FRAMES_A_ROUND / np.array(times)
            size = f"{camera.width}x{camera.height}"
            print(f"{size:>9} {batch:6} {direct:8.0f} {wrapped:9.0f} {1 - wrapped / direct:7.1%}", flush=True)


def time_queries(scene: Path) -> None:
    with closing(HabitatBackend(up="z")) as backend:
        finder = backend.pathfinder(scene, IMAGENAV_BODY)
    starts, goals = finder.random_points(1000, np.random.default_rng(0)).reshape(2, -1, 3)
    near_one_goal = goals[np.argsort(np.linalg.norm(goals - goals[0], axis=1))[:100]]
    queries = {
        "step": partial(finder.step, starts, starts + np.float32([0.25, 0, 0])),
        "distance": partial(finder.distance, starts, goals),
        "nearest of 100 goals": partial(finder.goal_set(near_one_goal).distance, starts),
    }
    print("\nmicroseconds a query")
    for name, taken in zip(queries, seconds(*queries.values()), strict=True):
        print(f"{name:>21} {taken / len(starts) * 1e6:8.1f}")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OVRL_CACHE"] = folder
        write_scan_house(house := Path(folder) / "house.glb")
        compare_frames(house, "cuda" if torch.cuda.is_available() else "cpu")
        time_queries(house)
