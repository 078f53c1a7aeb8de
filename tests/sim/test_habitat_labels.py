"""A generated house's labels, written in Gibson's and MP3D's formats as habitat-sim's own tools write them."""

import json
import shutil
from contextlib import closing
from importlib.util import find_spec

import numpy as np
import pytest

from ovrl.errors import OvrlError
from ovrl.scenes.semantics import read_instances, read_semantic_mesh, triangle_instances
from ovrl.sim.backend import IMAGENAV_BODY, Camera, open_backend
from ovrl.sim.habitat.labels import read_labels
from ovrl_collect.houses.writing import write_house

SMALL = Camera(48, 36, 90.0)
UNLABELLED = "ceiling"


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return write_house(tmp_path_factory.mktemp("generated"), seed=3, rooms=3)


def write_ply(scene, generated, file_ids, kind):
    """Z-up, grey, with shared vertices and an id on each face. `file_ids` maps the house's ids to the file's."""
    mesh = read_semantic_mesh(generated)
    corners, indices = np.unique(mesh.triangles.reshape(-1, 3)[:, [0, 2, 1]] * [1, -1, 1], axis=0, return_inverse=True)
    vertices = np.zeros(len(corners), "3<f4,3u1")
    vertices["f0"], vertices["f1"] = corners, 128
    faces = np.zeros(len(mesh.triangles), "u1,3<i4," + {"ushort": "<u2", "int": "<i4"}[kind])
    faces["f0"], faces["f1"] = 3, indices.reshape(-1, 3)
    faces["f2"] = [file_ids(key) for key in triangle_instances(mesh, read_instances(generated)).tolist()]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    header += [f"property float {axis}" for axis in "xyz"] + [f"property uchar {c}" for c in ("red", "green", "blue")]
    header += [f"element face {len(faces)}", "property list uchar int vertex_indices", f"property {kind} object_id"]
    data = "\n".join([*header, "end_header\n"]).encode() + vertices.tobytes() + faces.tobytes()
    scene.with_name(f"{scene.stem}_semantic.ply").write_bytes(data)


def as_gibson(generated, folder, names):
    """Ids count from 1 and may have gaps; 0 is unlabelled."""
    shutil.copy(generated, scene := folder / "Gibson.glb")
    write_ply(scene, generated, lambda key: 3 * key if key in names else 0, "ushort")
    box = {"location": [0.0, 0.0, 0.0], "size": [1.0, 1.0, 1.0]}
    objects = [{"id": 3 * key, "class_": name} | box for key, name in names.items()]
    scene.with_suffix(".scn").write_text(json.dumps({"building": {}, "rooms": [], "objects": objects}))
    return scene


def as_mp3d(generated, folder, names):
    """Objects count from 0, in the order of `names`; -1 is unlabelled."""
    shutil.copy(generated, scene := folder / "mp3d.glb")
    indices, categories = {key: index for index, key in enumerate(names)}, sorted(set(names.values()))
    write_ply(scene, generated, lambda key: indices.get(key, -1), "int")
    lines = ["ASCII 1.1", f"H - - 0 0 0 0 0 {len(names)} {len(categories)} 0 0 0  0 0 0 0 0  0 0 0 9 9 3  0 0 0 0 0"]
    lines += [f"C  {index}  {index + 1} raw#name  3 {name}  0 0 0 0 0" for index, name in enumerate(categories)]
    box = "0 0 0  1 0 0  0 1 0  1 1 1  0 0 0 0 0 0 0 0"
    lines += [f"O  {indices[key]} -1 {categories.index(name)}  {box}" for key, name in names.items()]
    scene.with_suffix(".house").write_text("\n".join(lines))
    return scene


@pytest.mark.skipif(not find_spec("habitat_sim"), reason="habitat-sim is not installed")
@pytest.mark.parametrize("convert", [as_gibson, as_mp3d])
def test_frames_and_labels_agree_with_the_houses_own(generated, tmp_path, convert):
    rng = np.random.default_rng(0)
    with closing(open_backend("habitat", up="z")) as backend:
        feet = backend.pathfinder(generated, IMAGENAV_BODY).random_points(11, rng)
        poses = np.vstack([feet + np.float32([0, 1.25, 0]), [[100, 0, 100]]]), [*rng.uniform(-3, 3, 11), np.pi], None
        expected = backend.render([generated] * 12, *poses, SMALL, semantic=True).semantic.numpy()
        areas, own = np.bincount(expected.ravel(), minlength=1000), backend.labels(generated)
        # The instance most in view comes first, and so is MP3D's object 0.
        ranked = sorted((key for key in own if own[key] != UNLABELLED), key=lambda key: -areas[key])
        names = {key: own[key].replace(" ", "_") for key in ranked}
        scene = convert(generated, tmp_path, names)
        both = [np.repeat(part, 2, axis=0) for part in poses[:2]]
        ids = backend.render([scene, generated] * 12, *both, None, SMALL, semantic=True).semantic.numpy()
        labels = backend.labels(scene)
    assert np.array_equal(ids[1::2], expected) and 0 not in labels and list(labels.values()) == list(names.values())
    renumbered = np.vectorize((dict.fromkeys([0, *own], 0) | dict(zip(names, labels, strict=True))).get)(expected)
    assert not renumbered[-1].any() and not renumbered[:-1].all()  # the void, and the unlabelled
    assert (ids[::2] == renumbered).mean() > 0.999


def scene_with(folder, suffix, text):
    for name in ("scan.glb", "scan_semantic.ply"):
        (folder / name).write_text("only the descriptor is read")
    (folder / f"scan{suffix}").write_bytes(text.encode())
    return folder / "scan.glb"


def test_mp3d_objects_of_no_category_are_unknown(tmp_path):
    lines = ["\ufeffASCII 1.1", "C 0 1 dining#chair 3 chair 0", "C 1 2 remove 0 void 0", "C 2 3 unknown 41 unlabeled 0"]
    lines += ["O 0 0 0", "O 1 0 -1", "O 2 0 1", "O 3 0 2", "O 4 -1 0"]
    assert read_labels(scene_with(tmp_path, ".house", "\r\n".join(lines))) == {1: "chair", 5: "chair"}


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".ids", "no descriptor", "has no semantic labels"),
        (".scn", '{"objects": [', "not a valid .scn"),
        (".scn", '{"objects": [{"id": 1}]}', "class_"),
        (".scn", '{"objects": [{"id": 70000, "class_": "bed"}]}', "over habitat-sim's limit"),
        (".house", "ASCII 1.0\n", "first line"),
        (".house", "ASCII 1.1\nO 0 0 5\n", "not a valid .house"),
    ],
)
def test_bad_descriptors_are_refused_in_one_line(tmp_path, suffix, text, message):
    with pytest.raises(OvrlError, match=message) as refusal:
        read_labels(scene_with(tmp_path, suffix, text))
    assert "\n" not in str(refusal.value)
