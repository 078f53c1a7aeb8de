"""Does an agent learn from what it sees? Each test takes most of an hour of one core: `pytest -m slow -s` this file."""

import json
from pathlib import Path

import pytest

from ovrl.cli import main
from ovrl_collect.houses.writing import write_house

pytestmark = pytest.mark.slow
CONFIGS = Path(__file__).parents[2] / "configs" / "cpu"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ovrl(command):
    main(command.split())


def success_interval(name, task, training, scoring):
    main(
        [
            "finetune",
            f"--config={CONFIGS / task}.yaml",
            *f"--preset demo --episodes episodes --out {name} {training}".split(),
        ]
    )
    ovrl(f"evaluate --run {name} --out {name}-scores --limit null {scoring}")
    return json.loads(Path(f"{name}-scores/results.json").read_text())["intervals"]["success"]


def test_ppo_alone_learns_to_use_the_goal_image():
    for seed in (100, 101, 102):
        write_house(Path(f"houses/{seed}"), seed, rooms=3)
    counts = "--imagenav 8000 --objectnav 0 --demonstrations 0 --validation 900"
    ovrl(f"episodes --preset demo --scenes houses --out episodes {counts}")
    seeing = success_interval("seeing", "imagenav", "", "--difficulty easy")
    blank = success_interval("blank", "imagenav", "--agent.blank goals", "--difficulty easy")
    assert seeing[0] > blank[1]


def test_cloning_learns_to_use_the_frames():
    ovrl("houses --preset demo --train 160 --out houses")
    ovrl("episodes --scenes houses --out episodes --imagenav 0 --objectnav 40 --demonstrations 25")
    ovrl("collect --scenes houses --out frames --frames 24000")
    ovrl("pretrain --data frames --out mae --image_size 48 --steps 2500")
    seeing = success_interval("seeing", "objectnav", "--encoder mae", "")
    blank = success_interval("blank", "objectnav", "--encoder mae --agent.blank frames", "")
    assert seeing[0] > blank[1]
