import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from ovrl.shards.manifest import Manifest
from ovrl_collect.hgsp.command import main


class Collect:
    """`ovrl collect` with small frames, and ways to look at what it wrote."""

    def arguments(self, scenes, out, *options):
        return [str(word) for word in ("--scenes", scenes, "--out", out, "--size", 32, "--device", "cpu", *options)]

    def __call__(self, scenes, out, *options):
        main(self.arguments(scenes, out, "--workers", 0, *options))
        return Manifest.load(out)

    def contents(self, folder):
        """Every file's bytes, but for those that record the output folder, the workers or the time."""
        files = (path for path in folder.rglob("*") if path.is_file())
        notes = ("config.yaml", "metrics.csv", ".lock")
        return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.name not in notes}

    def samples(self, folder, shards):
        for shard in shards:
            with tarfile.open(folder / shard.name) as tar:
                members = [tar.extractfile(member).read() for member in tar]
            yield from zip(members[::2], map(json.loads, members[1::2]), strict=True)

    def times(self, folder):
        return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.tar")}


@pytest.fixture(scope="session")
def collect():
    return Collect()


@pytest.fixture(scope="session")
def add_house(house):
    def add(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(house / "house.glb", path)
        shutil.copy(house / "imagenav.navmesh", path.with_suffix(".navmesh"))
        return path

    return add


@pytest.fixture(scope="session")
def add_room():
    """A Z-up box with no lid, seen from inside. Its texture is noise, or black."""

    def add(path: Path, side, black=False):
        box = trimesh.creation.box(bounds=[(0, 0, 0), (side, side, 2.5)])
        faces = box.faces[box.face_normals[:, 2] < 0.5, ::-1]
        texels = np.random.default_rng(0).integers(0, 1 if black else 256, (16, 16, 3), np.uint8)
        material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(texels))
        uv = np.stack([box.vertices[:, :2].sum(1), box.vertices[:, 2]], 1) / 2.5
        visual = trimesh.visual.TextureVisuals(uv=uv, material=material)
        path.parent.mkdir(parents=True, exist_ok=True)
        trimesh.Trimesh(box.vertices, faces, visual=visual, process=False).export(path)
        return path

    return add


@pytest.fixture(scope="session")
def scenes(add_house, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    add_house(folder / "first.glb")
    add_house(folder / "second.glb")
    return folder


@pytest.fixture(scope="session")
def undisturbed(collect, scenes, tmp_path_factory):
    """The dataset that the custom preset gives for `scenes`, made in one process and one go."""
    folder = tmp_path_factory.mktemp("undisturbed")
    collect(scenes, folder)
    return folder
