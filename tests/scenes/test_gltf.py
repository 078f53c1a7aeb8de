import copy
import struct
import subprocess
import sys

import DracoPy
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovrl.errors import OvrlError
from ovrl.scenes.mesh import Wrap
from ovrl.scenes.reading import read_mesh, scene_key

SQUARE = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])


def normals(triangles):
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


@pytest.mark.parametrize("seed", range(25))
def test_any_storage_and_any_hierarchy_give_the_same_triangles(glb, tmp_path, seed):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(["int8", "uint8", "int16", "uint16", "float32"]))
    stored = rng.integers(0 if dtype.kind == "u" else -100, 100, (12, 3)).astype(dtype)
    normalized = dtype.kind != "f" and bool(rng.integers(2))
    positions = glb.accessor(stored, padding=4 * int(rng.integers(3)), normalized=normalized)
    if rng.integers(2):
        stored[[2, 7]] = replaced = rng.integers(0, 100, (2, 3)).astype(dtype)
        glb.document["accessors"][positions]["sparse"] = {
            "count": 2,
            "indices": {"bufferView": glb.view(bytes([2, 7])), "componentType": 5121},
            "values": {"bufferView": glb.view(replaced.tobytes())},
        }
    faces = rng.integers(0, 12, (rng.integers(1, 9), 3)).astype(rng.choice(["uint8", "uint16", "uint32"]))
    node = glb.mesh(positions, indices=glb.accessor(faces.ravel()))
    expected = stored[faces] / (np.iinfo(dtype).max if normalized else 1)
    mirrors = 0
    for _ in range(rng.integers(1, 4)):
        turn, shift = Rotation.random(rng=rng), rng.normal(size=3)
        scale = rng.uniform(0.1, 0.3, 3) * rng.choice([-1, 1], 3)
        expected = turn.apply(expected.reshape(-1, 3) * scale).reshape(-1, 3, 3) + shift
        mirrors += np.sum(scale < 0)
        fields = {"rotation": turn.as_quat().tolist(), "scale": scale.tolist(), "translation": shift.tolist()}
        if rng.integers(2):
            matrix = np.vstack([np.column_stack([turn.as_matrix() * scale, shift]), [0, 0, 0, 1]])
            fields = {"matrix": matrix.T.ravel().tolist()}
        node = glb.add("nodes", {"children": [node], **fields})

    mesh = read_mesh(glb.save(tmp_path / "scene.glb"), "y")

    np.testing.assert_allclose(mesh.triangles, expected[:, [1, 0, 2]] if mirrors % 2 else expected, atol=1e-4)


def test_a_mirrored_node_keeps_its_front_and_its_uvs(glb, tmp_path, picture):
    glb.mesh(SQUARE[:3], {"TEXCOORD_0": SQUARE[:3, :2]}, {"scale": [-1, 1, 1]}, material=glb.material(picture))
    mesh = read_mesh(glb.save(tmp_path / "scene.glb"), "y")
    assert normals(mesh.triangles)[0, 2] > 0
    np.testing.assert_array_equal(mesh.uvs, np.abs(mesh.triangles[..., :2]))


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 2, 3]), (6, [0, 1, 3, 2])])
def test_strips_and_fans_face_one_way_and_lines_are_left_out(glb, tmp_path, mode, order):
    glb.mesh(SQUARE[order], mode=mode)
    glb.mesh(SQUARE, mode=1)
    mesh = read_mesh(glb.save(tmp_path / "scene.glb"), "y")
    assert normals(mesh.triangles).tolist() == [[0, 0, 1]] * 2
    np.testing.assert_allclose(mesh.triangles.mean((0, 1)), [0.5, 0.5, 0])


def test_only_the_default_scene_is_read(glb, tmp_path):
    glb.document |= {"scene": 1, "scenes": [{"nodes": [glb.mesh(np.eye(3))]}, {"nodes": [glb.mesh(2 * np.eye(3))]}]}
    assert read_mesh(glb.save(tmp_path / "scene.glb"), "y").triangles.tolist() == [(2 * np.eye(3)).tolist()]


@pytest.mark.parametrize(
    "colours", [np.uint8([[255, 51, 0, 9]] * 3), np.uint16([[65535, 13107, 0]] * 3), np.float32([[1, 0.2, 0]] * 3)]
)
def test_vertex_colours_and_white_where_there_are_none(glb, tmp_path, colours):
    glb.mesh(np.eye(3), {"COLOR_0": colours})
    glb.mesh(np.eye(3))
    assert read_mesh(glb.save(tmp_path / "scene.glb"), "y").colours[:, 0].tolist() == [[255, 51, 0], [255, 255, 255]]


def test_sampler_factor_and_texture_transform(glb, tmp_path, picture):
    transform = {"offset": [0.5, 0.25], "rotation": np.pi / 2, "scale": [2, 3], "texCoord": 1}
    sampler = {"wrapS": 33071, "wrapT": 33648, "magFilter": 9728, "minFilter": 9729}
    reference = {"extensions": {"KHR_texture_transform": transform}}
    uvs = {"TEXCOORD_0": np.zeros((3, 2)), "TEXCOORD_1": SQUARE[:3, :2]}
    glb.mesh(np.eye(3), uvs, material=glb.material(picture, [0.5, 1, 0.25, 1], reference, sampler=sampler))

    mesh = read_mesh(glb.save(tmp_path / "scene.glb"), "y")

    material = mesh.materials[mesh.material_ids[0]]
    assert (material.wrap, material.nearest, material.mipmaps) == ((Wrap.CLAMP, Wrap.MIRROR), True, False)
    assert material.colour == (0.5, 1, 0.25)
    np.testing.assert_allclose(mesh.uvs[0], [[0.5, 0.25], [0.5, -1.75], [3.5, 0.25]], atol=1e-6)
    np.testing.assert_array_equal(mesh.textures[material.texture].levels[0][..., :3], picture)
    assert mesh.warnings == ()


@pytest.mark.parametrize(
    "material",
    [
        {
            "pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, 1]},
            "emissiveFactor": [1, 1, 1],
            "emissiveTexture": {"index": 0},
        },
        {"extensions": {"KHR_materials_pbrSpecularGlossiness": {"diffuseTexture": {"index": 0}}}},
    ],
)
def test_a_picture_outside_the_base_colour_is_shown(glb, tmp_path, picture, material):
    glb.textured_triangle(picture).document["materials"] = [material]
    mesh = read_mesh(glb.save(tmp_path / "scene.glb"), "y")
    assert (mesh.materials[-1].texture, mesh.materials[-1].colour) == (0, (1, 1, 1))


def test_draco_keeps_uvs_and_colours_with_their_corners(glb, tmp_path, picture):
    colours = np.uint8(SQUARE * 200)
    data = DracoPy.encode(SQUARE, np.array([[0, 1, 2], [2, 1, 3]]), tex_coord=SQUARE[:, :2].copy(), colors=colours)
    names = {0: "POSITION", 2: "COLOR_0", 3: "TEXCOORD_0"}
    ids = {names[each["attribute_type"]]: each["unique_id"] for each in DracoPy.decode(data).attributes}
    attributes = {name: glb.add("accessors", {"count": 4}) for name in ids}
    extensions = {"KHR_draco_mesh_compression": {"bufferView": glb.view(data), "attributes": ids}}
    indices = glb.add("accessors", {"count": 6})
    glb.mesh(attributes["POSITION"], attributes, indices=indices, extensions=extensions, material=glb.material(picture))

    mesh = read_mesh(glb.save(tmp_path / "scene.glb"), "y")

    np.testing.assert_allclose(normals(mesh.triangles), [[0, 0, 1]] * 2, atol=1e-3)
    np.testing.assert_allclose(mesh.uvs, mesh.triangles[..., :2], atol=1e-2)
    np.testing.assert_allclose(mesh.colours, mesh.triangles * 200, atol=0.5)

    glb.document["bufferViews"][0]["byteLength"] //= 2
    with pytest.raises(OvrlError, match="damaged Draco"):
        read_mesh(glb.save(tmp_path / "scene.glb"), "y")


def test_geometry_alone_needs_no_texture(glb, tmp_path, refusal):
    path = glb.textured_triangle("lost%20wall.png").save(tmp_path / "scene.glb")
    assert len(read_mesh(path, "y", textures=False).triangles) == 1
    refusal(read_mesh, path, "y", words=["scene.glb", "lost wall.png", "missing"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.update(extensionsRequired=["EXT_meshopt_compression"]), ["EXT_meshopt_compression"]),
        (lambda d: d["nodes"][0].update(extensions={"EXT_mesh_gpu_instancing": {}}), ["EXT_mesh_gpu_instancing"]),
        (lambda d: d.update(textures=[{"extensions": {"EXT_texture_avif": {"source": 0}}}]), ["EXT_texture_avif"]),
        (lambda d: d.update(images=[{"uri": "A" * 5000}]), ["too long"]),
        (lambda d: d.update(asset={"version": "1.0"}), ["glTF 2.0"]),
        (lambda d: d.update(scenes=[{"nodes": [0]}], nodes=[{"children": [0]}]), ["its own ancestor"]),
        (lambda d: d["nodes"][0].update(mesh=-1), ["meshes[-1]"]),
        (lambda d: d["nodes"][0].update(scale=[1e300] * 3), ["not finite"]),
        (lambda d: d["nodes"][0].update(translation=[4e5, 5e6, 0]), ["local coordinates"]),
        (lambda d: d["accessors"][0].update(count=10**12), ["limit"]),
        (lambda d: d["accessors"][0].update(count=3000), ["do not fit"]),
        (lambda d: d["bufferViews"][0].update(byteLength=10**12), ["truncated"]),
        (
            lambda d: (d["accessors"][0].update(count=60_000_000), d["nodes"].append({"mesh": 0})),
            ["40,000,000 triangles"],
        ),
        (lambda d: d["meshes"][0]["primitives"][0].update(mode=0), ["no triangles"]),
    ],
)
def test_refusals_name_the_file_and_the_cause(glb, tmp_path, picture, refusal, change, words):
    change(glb.textured_triangle(picture).document)
    refusal(read_mesh, glb.save(tmp_path / "scene.glb"), "y", words=["scene.glb", *words])


@pytest.mark.parametrize("suffix", [".glb", ".gltf", ".obj", ".ply"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"),
        (b"<!DOCTYPE html><title>Sign in</title>", "web page"),
        (b"", "empty"),
    ],
)
def test_stand_ins_for_the_data_are_named(tmp_path, refusal, suffix, content, cause):
    (path := tmp_path / f"scene{suffix}").write_bytes(content)
    refusal(read_mesh, path, words=[path.name, cause])
    refusal(scene_key, path, words=[path.name, cause])


def test_a_file_cut_anywhere_is_refused(glb, tmp_path, picture, refusal):
    path = glb.textured_triangle(picture).save(tmp_path / "scene.glb")
    whole = path.read_bytes()
    for size in range(1, len(whole), 3):
        path.write_bytes(whole[:size])
        refusal(read_mesh, path, "y", words=["scene.glb", "truncated"])


def test_a_wrong_total_in_the_header_is_harmless(glb, tmp_path, picture):
    whole = (path := glb.textured_triangle(picture).save(tmp_path / "scene.glb")).read_bytes()
    path.write_bytes(whole[:8] + struct.pack("<I", len(whole) + 16) + whole[12:])
    assert len(read_mesh(path, "y").triangles) == 1


def slots(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from slots(node[key])


def test_any_damaged_field_gives_a_sound_mesh_or_one_line(glb, tmp_path, picture):
    glb.textured_triangle(picture, factor=[1, 1, 1, 1], sampler={"wrapS": 33071})
    glb.mesh(SQUARE, {"COLOR_0": SQUARE}, {"rotation": [0, 0, 0, 1]}, indices=glb.accessor([0, 1, 2]), mode=4)
    original, rng, outcomes = glb.document, np.random.default_rng(0), set()
    values = [None, -1, 0, 1, 2, 7, 2**40, 10**400, 0.5, float("nan"), "x\ny", [], {}, [[1]], True, 5126, "VEC4"]
    for _ in range(700):
        glb.document = copy.deepcopy(original)
        places = list(slots(glb.document))
        parent, key = places[rng.integers(len(places))]
        parent[key] = values[rng.integers(len(values))]
        if rng.random() < 0.15:
            del parent[key]
        path = glb.save(tmp_path / "scene.glb")
        try:
            scene_key(path, "y")
            mesh = read_mesh(path, "y")
        except OvrlError as error:
            assert "scene.glb" in str(error) and "\n" not in str(error)
            outcomes.add("refused")
        else:
            assert mesh.triangles.shape == (len(mesh.uvs), 3, 3) and mesh.material_ids.max() < len(mesh.materials)
            assert np.isfinite(mesh.triangles).all() and np.isfinite(mesh.uvs).all()
            outcomes.add("read")
    assert outcomes == {"refused", "read"}


def test_what_would_look_wrong_is_said(new_glb, tmp_path, picture, caplog):
    plain, unmapped = new_glb(), new_glb()
    plain.mesh(np.eye(3))
    unmapped.mesh(np.eye(3), material=unmapped.material(picture))
    cases = [
        (plain, "no textures"),
        (unmapped, "no UVs"),
        (new_glb().textured_triangle(picture, factor=[0, 0, 0, 1]), "black"),
        (new_glb().textured_triangle(0 * picture), "black"),
    ]
    for glb, cause in cases:
        (warning,) = read_mesh(glb.save(tmp_path / "scene.glb"), "y").warnings
        assert cause in warning and warning in caplog.text


def test_reading_gltf_loads_no_heavy_library(house):
    code = "import sys; from ovrl.scenes.reading import read_mesh; read_mesh(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, house / "house.glb"], text=True).split()
    assert not {"trimesh", "torch", "numba", "scipy", "DracoPy"} & set(loaded)
