import io

import pytest
from PIL import Image

from ovrl.errors import OvrlError
from ovrl.shards.manifest import Manifest
from ovrl.shards.report import read_trajectories, write_dataset_report
from ovrl.shards.writer import Sample, write_shard
from ovrl.sim.backend import Action

ODD_NAME = "<script>alert(1)</script>"


def straight_walk(scene, trajectory):
    """One turn, then three steps."""
    Image.new("RGB", (16, 16), "teal").save(file := io.BytesIO(), "JPEG")
    for step, action in enumerate([Action.TURN_LEFT, *[Action.MOVE_FORWARD] * 3]):
        pose = {"position": (1 + step / 4, 0.0, -1.0), "yaw": 0.0}
        yield Sample(scene=scene, trajectory=trajectory, step=step, action=action, jpeg=file.getvalue(), **pose)


@pytest.fixture
def dataset(house, tmp_path):
    shards = [
        write_shard(tmp_path, "0.tar", [*straight_walk("house", 0), *straight_walk("house", 1)]),
        write_shard(tmp_path, "1.tar", straight_walk(ODD_NAME, 0)),
    ]
    held_out = [write_shard(tmp_path, "held-out/2.tar", straight_walk("house", 2))]
    scene_files = {"house": str(house / "house.glb"), ODD_NAME: str(tmp_path / "moved.glb")}
    Manifest(shards=shards, held_out=held_out, scene_files=scene_files, failed_scenes={"x": ODD_NAME}).save(tmp_path)
    return tmp_path


def test_the_page_shows_the_dataset_and_keeps_names_as_text(dataset):
    page = write_dataset_report(dataset, dataset / "page").read_text()
    assert "All 3 shards match" in page and "12 training frames" in page and "not the paper's HGSP" in page
    assert '<td>move forward</td><td class="n">75.0%' in page
    assert "house, floor at" in page and "No map of &lt;script&gt;" in page and "<script>" not in page
    assert [trajectory.metres for trajectory in read_trajectories(dataset / "0.tar")] == [0.75, 0.75]


def test_damage_is_shown_and_raised(dataset):
    (dataset / "0.tar").write_bytes((dataset / "0.tar").read_bytes()[:700])
    (dataset / "1.tar").unlink()
    (dataset / "held-out/2.tar").write_bytes((dataset / "held-out/2.tar").read_bytes().replace(b"yaw", b"jaw"))
    with pytest.raises(OvrlError, match=r"0\.tar has 700 bytes .* shards: 3"):
        write_dataset_report(dataset, dataset / "page")
    page = (dataset / "page/report.html").read_text()
    assert "1.tar is missing" in page and "held-out/2.tar has changed" in page and "match their hashes" not in page
