import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ovrl

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_from_a_scan_to_an_agent_in_a_robots_loop(house, tmp_path, monkeypatch, capsys):
    scan, out = house / "house.glb", tmp_path / "my room é"
    sizes = {"PRESET": "demo", "FRAMES": "200", "PRETRAIN_STEPS": "2", "FINETUNE_STEPS": "512"}
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run([EXAMPLES / "scan_to_agent.sh", scan, out], env=os.environ | sizes | {"PATH": path}, check=True)
    results = json.loads((out / "scores" / "results.json").read_text())
    assert results["seen_by_policy"] == results["seen_by_encoder"] == ["house"]
    assert results["baselines"]["oracle"]["success"] == 1

    monkeypatch.setattr(sys, "argv", ["robot_loop.py", str(out / "policy"), str(scan)])
    runpy.run_path(str(EXAMPLES / "robot_loop.py"))
    assert "ended after" in capsys.readouterr().out


def test_the_habitat_lab_agent_acts_as_load_agent_does(cloned):
    habitat = pytest.importorskip("habitat", reason="habitat-lab is not installed")
    from ovrl.models.habitat_lab import HabitatLabAgent

    adapted, plain, rng = HabitatLabAgent(cloned), ovrl.load_agent(cloned), np.random.default_rng(0)
    assert isinstance(adapted, habitat.Agent)
    for seed, category in enumerate((3, 5)):
        adapted.reset()
        plain.reset(plain.spec.categories[category], seed)
        for _ in range(5):
            seen = {
                "rgb": rng.integers(256, size=(480, 640, 3), dtype=np.uint8),
                "gps": rng.random(2),
                "compass": rng.random(1),
            }
            assert adapted.act(seen | {"objectgoal": np.array([category])}) == {"action": plain.act(**seen)}
