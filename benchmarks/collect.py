"""Frames a second of the whole `ovrl collect` command, against habitat-sim and Pillow. Or how it scales."""

import argparse
import io
import json
import multiprocessing
import os
import tarfile
import tempfile
import time
from importlib.util import find_spec
from multiprocessing.synchronize import Barrier
from pathlib import Path

import psutil
from measure import COST_HEADINGS, Cost, ovrl
from PIL import Image

CORES = len(psutil.Process().cpu_affinity())
FRAMES_PER_SCENE = 1663
SIZE = 512
BASELINE_SECONDS = 4


def collect(scenes: Path, out: Path, frames: int, size: int, *options: str) -> Cost:
    sizes = f"--frames={frames}", f"--size={size}", "--held_out_frames=0"
    return ovrl("collect", f"--scenes={scenes}", f"--out={out}", "--up=z", *sizes, *options)


def write_scenes(folder: Path, counts: list[int], **shape: float) -> list[Path]:
    """A folder for each count, of hard links to one house and its navmesh. Each link is loaded from scratch."""
    from scan_house import write_scan_house

    from ovrl.navmesh.mesh import NavMesh
    from ovrl.render.scene import load_scene

    house = folder / "house.glb"
    print(f"scene: {write_scan_house(house, **shape):,} triangles")
    NavMesh.bake(load_scene(house, "z", cache=False)).save(house.with_suffix(".navmesh"))
    for count in counts:
        (folder / str(count)).mkdir()
        for number in range(count):
            for suffix in (".glb", ".navmesh"):
                (folder / str(count) / f"{number}{suffix}").hardlink_to(house.with_suffix(suffix))
    collect(house, folder / "warm-up", 32, 32, "--workers=0")  # compiles the kernels
    return [folder / str(count) for count in counts]


def habitat_process(scene: Path, poses: list[dict], gpu: int, gate: Barrier, results: multiprocessing.Queue) -> None:
    """The authors' loop without its path planning and file writing. Reports loading time and two rates."""
    os.environ.update(MAGNUM_LOG="quiet", HABITAT_SIM_LOG="quiet")
    started = time.perf_counter()
    import habitat_sim
    import quaternion

    settings, camera = habitat_sim.SimulatorConfiguration(), habitat_sim.CameraSensorSpec()
    settings.scene_id, settings.gpu_device_id, settings.enable_physics = str(scene), gpu, False
    camera.uuid, camera.resolution, camera.hfov, camera.position = "rgb", [SIZE, SIZE], 90, [0.0, 1.25, 0.0]
    agent = habitat_sim.agent.AgentConfiguration(sensor_specifications=[camera])
    with habitat_sim.Simulator(habitat_sim.Configuration(settings, [agent])) as simulator:
        simulator.get_sensor_observations()
        loading = time.perf_counter() - started
        gate.wait()
        started, cpu, frames = time.perf_counter(), time.process_time(), 0
        while time.perf_counter() - started < BASELINE_SECONDS:
            pose = poses[frames * 7 % len(poses)]
            rotation = quaternion.from_rotation_vector([0, pose["yaw"], 0])
            simulator.get_agent(0).set_state(habitat_sim.AgentState(pose["position"], rotation))
            Image.fromarray(simulator.get_sensor_observations()["rgb"][..., :3]).save(io.BytesIO(), "JPEG")
            frames += 1
        results.put((loading, frames / (time.perf_counter() - started), frames / (time.process_time() - cpu)))


def habitat_rates(scene: Path, poses: list[dict], gpu: int, processes: int) -> tuple[float, float, float]:
    """Frames a second without loading and with one load for each scene's frames; and frames a CPU second."""
    context = multiprocessing.get_context("spawn")
    gate, results = context.Barrier(processes), context.Queue()
    for _ in range(processes):
        context.Process(target=habitat_process, args=(scene, poses, gpu, gate, results), daemon=True).start()
    reports = [results.get(timeout=300) for _ in range(processes)]
    with_loading = sum(FRAMES_PER_SCENE / (loading + FRAMES_PER_SCENE / rate) for loading, rate, _ in reports)
    return sum(rate for _, rate, _ in reports), with_loading, max(per_cpu for *_, per_cpu in reports)


def measure_rate(folder: Path) -> None:
    import torch

    cuda = torch.cuda.is_available()
    count = 64 if cuda else CORES
    (scenes,) = write_scenes(folder, [count])
    frames = count * FRAMES_PER_SCENE
    cost = collect(scenes, folder / "out", frames, SIZE)
    ours = frames / cost.seconds
    print(f"\nJPEG frames a second at {SIZE} px, {CORES} cores{' and CUDA' * cuda}, {count} uncached scenes")
    print(f"{'ovrl collect, from launch to manifest':54}{ours:7,.0f}  ({frames / cost.cpu_seconds:.0f} a CPU second)")
    if not find_spec("habitat_sim"):
        print("habitat-sim is not installed, so there is no baseline")
        return
    with tarfile.open(next((folder / "out").glob("*.tar"))) as tar:
        poses = [json.load(tar.extractfile(member))["pose"] for member in tar if member.name.endswith(".json")]
    for processes in sorted({1, CORES}):
        *rates, per_cpu = habitat_rates(scenes / "0.glb", poses, 0 if cuda else -1, processes)
        for label, rate in zip(("without", "with"), rates, strict=True):
            row = f"habitat-sim and Pillow, {processes} at once, {label} loading"
            print(f"{row:54}{rate:7,.0f}  (ovrl is {ours / rate:.2f}x)")
        print(f"{'  a CPU second, without loading':54}{per_cpu:7,.0f}")


def measure_scaling(folder: Path) -> None:
    tenth, whole = write_scenes(folder, [87, 872], edge=0.5, side=128)
    print(f"\nFrames of 16 px\n scenes   frames{COST_HEADINGS}")
    for scenes, frames in ((tenth, 1_740), (whole, 17_440), (whole, 174_400)):
        cost = collect(scenes, folder / f"out-{frames}", frames, 16)
        print(f"{scenes.name:>7}{frames:9}{cost}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scaling", action="store_true", help="time and memory with 872 scenes; takes minutes")
    measure = measure_scaling if parser.parse_args().scaling else measure_rate
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OVRL_CACHE"] = str(Path(scratch, "cache"))
        measure(Path(scratch))
