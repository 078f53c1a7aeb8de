import json
from dataclasses import replace

import pytest
import webdataset

from ovrl.errors import OvrlError
from ovrl.shards.manifest import Manifest
from ovrl.shards.writer import Sample, write_shard

SAMPLE = Sample(scene="hall", trajectory=3, step=0, position=(1.5, 0.0, -2.0), yaw=0.1, action=1, jpeg=b"frame")


@pytest.fixture
def dataset(tmp_path):
    shard = write_shard(tmp_path, "a.tar", [SAMPLE, replace(SAMPLE, step=1, blank=True)])
    held_out = write_shard(tmp_path, "held-out/b.tar", [replace(SAMPLE, scene="attic")])
    manifest = Manifest(shards=[shard], held_out=[held_out], failed_scenes={"cellar": "too dark"})
    manifest.save(tmp_path)
    return manifest


def test_any_scene_name_gives_its_own_samples(tmp_path):
    names = ["a.b", "a_b", "a b", "a/b", "../up", "__x__", "客厅", "厨房", "x" * 300, "x" * 301, "caf\udce9"]
    write_shard(tmp_path, "a.tar", [replace(SAMPLE, scene=name) for name in names])
    samples = list(webdataset.WebDataset(str(tmp_path / "a.tar"), shardshuffle=False).decode(only="json"))
    assert [sample["json"]["scene"] for sample in samples] == names
    assert all(sample["jpg"] == b"frame" and sample["__key__"].count("/") == 2 for sample in samples)


def test_a_failed_shard_leaves_nothing(tmp_path):
    def samples():
        yield SAMPLE
        raise OvrlError("no more")

    with pytest.raises(OvrlError):
        write_shard(tmp_path, "a.tar", samples())
    assert not list(tmp_path.iterdir())


def test_a_manifest_comes_back_as_it_was_saved(dataset, tmp_path):
    assert Manifest.load(tmp_path) == dataset
    content = json.loads((tmp_path / "manifest.json").read_text())
    assert (content["frames"], content["scenes"], content["held_out_scenes"]) == (2, ["hall"], ["attic"])
    assert content["shards"][0]["blank_frames"] == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "format version 2"),
        ('"shards"', '"files"', "not an ovrl manifest"),
        ('"a.tar"', '"../a.tar"', "outside the dataset"),
        ("{", "", "not valid JSON"),
    ],
)
def test_a_bad_manifest_is_refused(old, new, message, dataset, tmp_path):
    path = tmp_path / "manifest.json"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(OvrlError, match=message):
        Manifest.load(tmp_path)
