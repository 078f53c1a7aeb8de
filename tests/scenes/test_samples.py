"""Files that others wrote."""

import shutil

import numpy as np
import pytest
import trimesh

from ovrl.scenes.configs import stage_settings
from ovrl.scenes.reading import read_mesh


@pytest.mark.parametrize(
    "name",
    [
        "scenes/polycam-room.glb",
        "scenes/simple_room.glb",
        "scenes/stage_floor1.glb",
        "van-gogh-room/van-gogh-room.mesh.ply",
        "gltf/OrientationTest.glb",
        "gltf/BoxInterleaved.glb",
        "gltf/BoxVertexColors.glb",
        "gltf/TextureSettingsTest.glb",
        "gltf/UnlitTest.glb",
        "gltf/TextureTransformTest/TextureTransformTest.gltf",
        "gltf/BoxDraco/Box.gltf",
    ],
)
def test_geometry_equals_trimeshs(shared, name):
    ours = read_mesh(shared / "samples" / name, "y").triangles
    theirs = trimesh.load_mesh(shared / "samples" / name, process=False).triangles
    if not theirs.any():
        pytest.skip("this version of trimesh cannot decode Draco")
    np.testing.assert_allclose(np.sort(ours.mean(1), axis=0), np.sort(theirs.mean(1), axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "up"),
    [
        ("scenes/polycam-room.glb", "y"),
        ("scenes/simple_room.glb", "z"),
        ("scenes/stage_floor1.glb", "y"),
        ("van-gogh-room/van-gogh-room.mesh.ply", "z"),
        ("basis/ycb_cracker_box.basis.glb", "z"),
    ],
)
def test_the_up_axis_is_found(shared, name, up):
    assert read_mesh(shared / "samples" / name, textures=False).up == up


def test_a_room_under_a_sloping_roof_is_not_laid_on_its_wall(shared, tmp_path, refusal):
    alone = shutil.copy(shared / "samples" / "van-gogh-room" / "van-gogh-room.mesh.ply", tmp_path)
    refusal(read_mesh, alone, words=["--up"])


@pytest.mark.parametrize("name", ["ycb_cracker_box", "ycb_wood_blocks"])
def test_habitats_basis_files_keep_their_mip_chain(shared, name):
    (texture,) = read_mesh(shared / "samples" / "basis" / f"{name}.basis.glb").textures
    assert texture.compressed and texture.flipped
    assert [len(level) for level in texture.levels] == [1024, 512, 256, 128, 64, 32, 16, 8, 4, 2, 1, 1, 1]


def test_sparse_values_primitive_modes_and_a_file_without_a_mesh(shared, refusal):
    folder = shared / "samples" / "gltf"
    corners = read_mesh(folder / "SimpleSparseAccessor.gltf", "y").triangles.reshape(-1, 3)
    assert np.unique(corners[corners[:, 1] > 1], axis=0).tolist() == [[1, 2, 0], [3, 3, 0], [5, 4, 0]]
    hexagons = read_mesh(folder / "MeshPrimitiveModes.gltf", "y").triangles
    areas = np.cross(hexagons[:, 1] - hexagons[:, 0], hexagons[:, 2] - hexagons[:, 0])[:, 2] / 2
    assert areas.min() > 0 and areas.sum() == pytest.approx(3 * 2.598, abs=0.01)
    refusal(read_mesh, folder.parent / "basis" / "image-basis-embedded.glb", words=["no triangles"])


def test_shipped_dataset_configs_state_no_up_axis(shared, tmp_path):
    shutil.copytree(shared / "samples" / "configs", tmp_path / "dataset")
    assert stage_settings(tmp_path / "dataset" / "stages" / "stage_test_glbs" / "a.glb").placement is None
