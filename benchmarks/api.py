"""Every public function on small and large inputs: its first call, then warm.

Each group has a new process, so its first row includes imports, and memory is that process's peak so far.
Heavy modules are imported inside the groups for that reason.
"""

import gzip
import json
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from inputs import SEED, scan, workspace
from measure import devices, timed

import ovrl

SIZES = ("small", "million")
MODELS = {"vit_tiny": 64, "vit_base": 224}
"""With the size of image that each is stored at."""
AGENTS = {"imagenav": ("vit_tiny", 128), "objectnav": ("vit_base", 256)}
EPISODE_COUNTS = (10, 20_000)
WARM_SECONDS = 0.15


def show(label: str, job: Callable[[], Any]) -> Any:
    """Print a row, and give the first call's result."""
    results = []
    first, again = timed(lambda: results.append(job())), timed(job, WARM_SECONDS)
    times = "".join(f"{1000 * seconds:11,.3f}" for seconds in (*first[:2], *again[:2]))
    torch = sys.modules.get("torch")
    on_gpu = f"  {torch.cuda.max_memory_allocated() / 1e6:,.0f} MB on the GPU" if "cuda" in label and torch else ""
    print(f"{label:50}{times}{again.peak_megabytes:9,.0f}{on_gpu}", flush=True)
    return results[0]


def scenes(folder: Path) -> None:
    for size in SIZES:
        show(f"load_scene, {size} (warm is from the cache)", lambda size=size: ovrl.load_scene(folder / f"{size}.glb"))


def frames(folder: Path) -> None:
    from scan_house import poses

    def cases(size: str, device: str, shapes: list[tuple[int, int, int]]) -> None:
        scene = ovrl.load_scene(folder / f"{size}.glb")
        for count, width, height in shapes:
            job = partial(ovrl.render, scene, *poses(count, SEED), None, width, height, depth=True, device=device)
            show(f"render, {size}, {count} of {width} x {height}, {device}", job)

    shapes = [(1, 128, 128), (8, 128, 128), (64, 128, 128), (512, 128, 128), (64, 32, 24), (1, 640, 480)]
    for size in SIZES:
        cases(size, "cpu", shapes)
    for device in devices()[1:]:
        for size in SIZES:
            cases(size, device, [*shapes, (512, 640, 480)])


def navmeshes(folder: Path) -> None:
    for size in SIZES:
        scene = ovrl.load_scene(folder / f"{size}.glb")
        navmesh = show(f"NavMesh.bake, {size}", lambda scene=scene: ovrl.NavMesh.bake(scene))
    show("NavMesh.save", partial(navmesh.save, folder / "api.navmesh"))
    show("NavMesh.load, with its area", lambda: ovrl.NavMesh.load(folder / "api.navmesh").area)
    for count in (1, 10_000):
        starts, goals = navmesh.random_points(2 * count, np.random.default_rng(SEED)).reshape(2, -1, 3)
        show(f"NavMesh.distance, {count:,}", partial(navmesh.distance, starts, goals))
        show(f"NavMesh.step, {count:,}", partial(navmesh.step, starts, starts + np.float32([0.25, 0, 0])))
        show(f"NavMesh.is_navigable, {count:,}", partial(navmesh.is_navigable, starts))


def episodes(folder: Path) -> None:
    for count in EPISODE_COUNTS:
        path = folder / f"{count}.json.gz"
        show(f"load_episodes and len, {count:,}", lambda path=path: len(ovrl.load_episodes(path)))
        show(f"load_episodes and iterate, {count:,}", lambda path=path: list(ovrl.load_episodes(path)))


def encoders(folder: Path) -> None:
    for model in MODELS:
        path = folder / f"{model}.safetensors"
        encoder = show(f"load_encoder, {model}", lambda path=path: ovrl.load_encoder(path, image_size=128))
        for device in devices():
            encoder.to(device).requires_grad_(False)
            for count in (1, 8 if device == "cpu" else 512):
                show(f"encoder, {count} of 640 x 480, {device}", partial(encoder, _noise(count)))


def agents(folder: Path) -> None:
    for task, (model, _) in AGENTS.items():
        path, frame = folder / f"{task}.safetensors", _noise(1)[0]
        show(f"load_agent, {task}, {model}", lambda path=path: ovrl.load_agent(path))
        for device in devices():
            agent = ovrl.load_agent(path, device)
            show(f"agent.reset, {device}", partial(agent.reset, frame if task == "imagenav" else "chair"))
            show(f"agent.act, 640 x 480, {device}", partial(agent.act, frame, gps=[0, 0], compass=0))


def _noise(count: int) -> np.ndarray:
    return np.random.default_rng(SEED).integers(256, size=(count, 480, 640, 3), dtype=np.uint8)


def write_inputs(folder: Path) -> None:
    """Weights are random, which does not change the time."""
    from ovrl.models.agent_config import AgentConfig
    from ovrl.models.backbones import build_backbone
    from ovrl.models.description import EncoderDescription
    from ovrl.models.encoder import save_encoder
    from ovrl.models.names import BackboneSpec
    from ovrl.models.policy import Policy, PolicySpec
    from ovrl.models.policy_file import Provenance, save_policy

    for size in SIZES:
        scan(folder, size)
    for model, side in MODELS.items():
        spec = BackboneSpec(model, side)
        save_encoder(folder / f"{model}.safetensors", build_backbone(spec), EncoderDescription(spec, "random"))
    for task, (model, side) in AGENTS.items():
        agent = AgentConfig(image_size=side, camera_height=480 if task == "objectnav" else side)
        spec = PolicySpec(
            task=task, agent=agent, backbone=BackboneSpec(model, agent.encoder_size), categories=["chair"]
        )
        save_policy(folder / f"{task}.safetensors", Policy(spec), Provenance())
    for count in EPISODE_COUNTS:
        records = [
            {"episode_id": number, "scene_id": "small.glb", "start_position": start, "start_rotation": [0, 0, 0, 1]}
            | {"goals": [{"position": goal}]}
            for number, (start, goal) in enumerate(np.random.default_rng(SEED).uniform(0, 10, (count, 2, 3)).tolist())
        ]
        (folder / f"{count}.json.gz").write_bytes(gzip.compress(json.dumps({"episodes": records}).encode(), 1))


def main() -> None:
    spawn = multiprocessing.get_context("spawn")
    with workspace() as folder, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        pool.submit(write_inputs, folder).result()
        print(f"{'Milliseconds':50}{'first call':>11}{'its CPU':>11}{'warm':>11}{'its CPU':>11}{'peak MB':>9}")
        for group in (scenes, frames, navmeshes, episodes, encoders, agents):
            pool.submit(group, folder).result()


if __name__ == "__main__":
    main()
