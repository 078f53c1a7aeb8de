import json
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["OVRL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """Public sample files and recordings of them, which have their own licences and are not in the repository."""
    if not (SHARED / "samples").is_dir():
        pytest.skip("the public sample files are not beside the checkout, in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def house():
    """A two-floor house, with what habitat-sim v0.3.4 answered in it."""
    return Path(__file__).parent / "data" / "house"


@pytest.fixture(scope="session")
def hall(tmp_path_factory):
    """An empty room, 10 m by 10 m around the origin, in which geodesics are straight lines."""
    import numpy as np
    import trimesh

    box = trimesh.creation.box(bounds=[[-5, 0, -5], [5, 3, 5]]).subdivide().subdivide()
    box.invert()
    box.visual.vertex_colors = np.random.default_rng(0).integers(40, 256, (len(box.vertices), 3), np.uint8)
    box.apply_transform(trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0]))
    folder = tmp_path_factory.mktemp("hall")
    box.export(folder / "hall.glb")
    stages = {"paths": {".glb": ["*.glb"]}, "default_attributes": {"up": [0, 0, 1], "front": [0, 1, 0]}}
    (folder / "hall.scene_dataset_config.json").write_text(json.dumps({"stages": stages}))
    return folder / "hall.glb"


@pytest.fixture(scope="session")
def tiny_benchmark(tmp_path_factory):
    """The output of `ovrl episodes` for two training houses and two validation houses."""
    from ovrl.cli import main

    folder = tmp_path_factory.mktemp("benchmark")
    main(f"houses --preset demo --train 2 --val 2 --workers 0 --out {folder}/houses".split())
    counts = "--imagenav 8 --objectnav 4 --demonstrations 3 --validation 4"
    main(f"episodes --scenes {folder}/houses {counts} --workers 0 --out {folder}/episodes".split())
    return folder / "episodes"
