"""Generated houses, laid out as the paper's five downloads are. Textures become Basis if `basisu` is on the PATH."""

import gzip
import json
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from ovrl.cli import main
from ovrl.tasks.episode_files import read_document
from ovrl_collect.houses.writing import write_house

HM3D = {"train": (0, 744), "val": (800,)}
GIBSON = ("Adrian", "Denmark", "Allensville")
"""One for training, one for validation, and one of neither split."""
ROOMS = 4


def lay_out_downloads(root):
    """Fills `root/data`, as unpacking each archive where its publisher says would."""
    scenes, datasets = root / "data/scene_datasets", root / "data/datasets"
    _hm3d(root / "data/versioned_data/hm3d-0.1/hm3d")
    _gibson(scenes / "gibson")
    (scenes / "hm3d").symlink_to(root / "data/versioned_data/hm3d-0.1/hm3d")
    with tempfile.TemporaryDirectory() as made:
        counts = "--imagenav=8 --objectnav=4 --demonstrations=3 --validation=6 --workers=0"
        main(["episodes", f"--scenes={scenes}", f"--out={made}", *counts.split()])
        for split, name in zip(("train", "val"), GIBSON, strict=False):
            _imagenav(Path(made, "imagenav", split, "content", f"{name}.json.gz"), datasets / "imagenav/gibson" / split)
            _objectnav(Path(made, "objectnav", split), datasets / "objectnav/hm3d/objectnav_hm3d_v1" / split)
        _objectnav(Path(made, "demonstrations/train"), datasets / "objectnav/objectnav_hm3d_hd/train")


def _hm3d(root):
    for split, numbers in HM3D.items():
        for number in numbers:
            scene = write_house(root / split / "new", number, ROOMS)
            scene.with_suffix(".navmesh").rename(scene.with_suffix(".basis.navmesh"))
            scene = scene.rename(scene.with_suffix(".basis.glb"))
            if shutil.which("basisu"):
                scene.write_bytes(_with_basis_textures(scene.read_bytes()))
            scene.parent.rename(root / split / f"{number:05}-{scene.name.partition('.')[0]}")
    shutil.copytree(root / "val", root / "minival")
    attributes = {"shader_type": "flat", "up": [0, 0, 1], "front": [0, 1, 0], "origin": [0, 0, 0]}
    for folder, prefix in ((root, ""), *((root / split, f"{split}_") for split in (*HM3D, "minival"))):
        paths = [f"{scene.parent.relative_to(folder)}/*.basis.glb" for scene in folder.rglob("*.basis.glb")]
        for name in (f"hm3d_{prefix}basis", f"hm3d_annotated_{prefix}basis"):
            config = {"stages": {"paths": {".glb": paths}, "default_attributes": attributes}}
            (folder / f"{name}.scene_dataset_config.json").write_text(json.dumps(config))


def _with_basis_textures(glb):
    """As Habitat's converter leaves them: ETC1S, flipped, with mip levels, and with no plain source."""
    (length,) = struct.unpack_from("<I", glb, 12)
    document, binary = json.loads(glb[20 : 20 + length]), bytearray(glb[28 + length :])
    for image in document["images"]:
        view = document["bufferViews"][image["bufferView"]]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "image.jpg").write_bytes(binary[view["byteOffset"] :][: view["byteLength"]])
            subprocess.run(["basisu", "-y_flip", "-mipmap", "image.jpg"], cwd=folder, check=True, capture_output=True)
            basis = Path(folder, "image.basis").read_bytes()
        view.update(byteOffset=len(binary), byteLength=len(basis))
        binary += basis + bytes(-len(basis) % 4)
        image["mimeType"] = "image/x-basis"
    for texture in document["textures"]:
        texture["extensions"] = {"GOOGLE_texture_basis": {"source": texture.pop("source")}}
    document["buffers"][0]["byteLength"] = len(binary)
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN") + binary
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def _gibson(folder):
    """A flat folder with no config and no labels, and navmeshes of version 1, which lacks the settings."""
    folder.mkdir(parents=True)
    for seed, name in enumerate(GIBSON, 1):
        with tempfile.TemporaryDirectory() as made:
            scene = write_house(Path(made), seed, ROOMS)
            navmesh = scene.with_suffix(".navmesh").read_bytes()
            shutil.copy(scene, folder / f"{name}.glb")
        (folder / f"{name}.navmesh").write_bytes(navmesh[:4] + struct.pack("<i", 1) + navmesh[8:40] + navmesh[96:])


def _imagenav(made, split):
    """A bare list for each scene, and no index."""
    episodes = read_document(made)["episodes"]
    _save(split / made.name, [each | {"scene_id": f"data/scene_datasets/{each['scene_id']}"} for each in episodes])


def _objectnav(made, split):
    """Files go by the scene's hash, stored ids repeat, and nothing says that ovrl made them."""
    index = read_document(made / f"{split.name}.json.gz")
    del index["ovrl"]
    _save(split / f"{split.name}.json.gz", index)
    for file in (made / "content").iterdir():
        content = read_document(file)
        for episode in content["episodes"]:
            episode.update(episode_id="0", additional_obj_config_paths=[], shortest_paths=None, start_room=None)
            episode["scene_dataset_config"] = (
                "./data/scene_datasets/hm3d/hm3d_annotated_basis.scene_dataset_config.json"
            )
            if episode["info"].pop("scripted", None):
                episode.update(attempts=1, is_thda=False, scene_dataset="hm3d", scene_state=None)
        _save(split / "content" / file.name.partition("-")[2], content)


def _save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps(content).encode()))
