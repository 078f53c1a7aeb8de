import io
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from ovrl.runs.config import parse
from ovrl.shards.index import open_dataset
from ovrl.shards.manifest import Manifest
from ovrl.shards.writer import Sample, write_shard
from ovrl.training.processes import World
from ovrl_pretrain.config import PretrainConfig, plan_schedule
from ovrl_pretrain.loader import Loader
from ovrl_pretrain.training import build_method

FRAMES = sorted((Path(__file__).parents[1] / "data" / "house").glob("*-rgb.png"))
CPU = torch.device("cpu")


def pan(scene, trajectory, steps):
    """A window that slides over a recorded frame: action 2 moves it left, 3 right, and 1 down."""
    rng = np.random.default_rng(trajectory)
    picture = np.asarray(Image.open(FRAMES[trajectory % len(FRAMES)]).convert("RGB").resize((128, 128)))
    for step, action in enumerate(rng.integers(1, 4, steps).tolist()):
        picture = np.roll(picture, {1: (-8, 0), 2: (0, 8), 3: (0, -8)}[action], (0, 1))
        Image.fromarray(picture[:48, :48]).save(jpeg := io.BytesIO(), "JPEG")
        yield Sample(
            scene=scene,
            trajectory=trajectory,
            step=step,
            position=(0, 0, 0),
            yaw=0,
            action=action,
            jpeg=jpeg.getvalue(),
        )


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """100 frames in three shards of unequal length, and 40 held out."""
    folder = tmp_path_factory.mktemp("data") / "walks"
    train = [write_shard(folder, f"{n}.tar", pan(f"scene{n}", n, steps)) for n, steps in enumerate((50, 43, 7))]
    Manifest(shards=train, held_out=[write_shard(folder, "held-out/0.tar", pan("other", 3, 40))]).save(folder)
    return folder


@pytest.fixture(scope="session")
def build():
    def build(method, *options, preset="demo", frames=100):
        model = "resnet_tiny" if method == "dino" else "vit_tiny"
        variants = [method, f"{method}.{model}"] if preset == "demo" else [method]
        config = parse("pretrain", PretrainConfig, [f"--method={method}", *options], preset, variants)
        return build_method(config, plan_schedule(config, frames), World(CPU), [])[0]

    return build


@pytest.fixture(scope="session")
def batch_for(shards):
    def batch_for(method, count=6):
        images = open_dataset(shards).train
        loader = Loader(images, method.inputs, seed=0, batch_size=count, share=range(count), steps=range(1), device=CPU)
        return next(iter(loader))

    return batch_for
