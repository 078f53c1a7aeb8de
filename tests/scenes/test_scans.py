"""OBJ and PLY."""

import numpy as np
import pytest
from PIL import Image

from ovrl.errors import OvrlError
from ovrl.scenes.mesh import Wrap
from ovrl.scenes.reading import read_mesh, scene_key

OBJ = """# made for mtllib tests
mtllib my room.mtl
v 0 0 0
v 1 0 0
v 1 1 0
v 0 1 0
vt 0 0
vt 1 0
vt 1 1
vt 0 1
usemtl wall paper
f 1/1 2/2 3/3 4/4
v 0 0 1
v 1 0 1
v 0 1 1
usemtl paint
f 5 6 7
"""
MTL = """newmtl wall paper
Kd 0 0 0
map_Kd -clamp on -s 1 1 1 textures/wall 1.png
newmtl paint
Kd 1 0.5 0
"""
SQUARE = np.float32([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])


def front_area(triangles):
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])[:, 2].sum() / 2


@pytest.fixture
def obj(tmp_path, picture):
    (tmp_path / "textures").mkdir()
    Image.fromarray(picture).save(tmp_path / "textures" / "wall 1.png")
    (tmp_path / "my room.mtl").write_text(MTL)
    (tmp_path / "room.obj").write_text(OBJ)
    return tmp_path / "room.obj"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\nv ", "\n  v\t").replace("\nf ", "\nf\t").replace("\nKd ", "\n\tKd  ").strip(),
        lambda text: text.replace("1/1 2/2 3/3 4/4", "-4/-4 -3/-3 -2/-2 -1/-1").replace("5 6 7", "-3 -2 -1"),
        lambda text: (
            text.replace("5 6 7", "5 6 7 # lid")
            .replace("v 1 0 0", "v 1e0 0 0")
            .replace("1 0\nvt 1 1", "1 0\nvt 1 \\\n1")
        ),
        lambda text: text.replace("textures/wall 1.png", "textures\\Wall 1.PNG"),
    ],
)
def test_obj_as_people_save_it(obj, picture, resave):
    obj.write_bytes(resave(OBJ).encode())
    obj.with_name("my room.mtl").write_bytes(resave(MTL).encode())

    mesh = read_mesh(obj, "y")

    is_wall = mesh.triangles[:, 0, 2] == 0
    wall, paint = (mesh.materials[mesh.material_ids[chosen][0]] for chosen in (is_wall, ~is_wall))
    assert (front_area(mesh.triangles[is_wall]), front_area(mesh.triangles[~is_wall])) == (1, 0.5)
    assert (wall.colour, wall.wrap[0], paint.colour, paint.texture) == ((1, 1, 1), Wrap.CLAMP, (1, 0.5, 0), None)
    np.testing.assert_array_equal(mesh.uvs[is_wall], mesh.triangles[is_wall, :, :2] * [1, -1] + [0, 1])
    np.testing.assert_array_equal(mesh.textures[wall.texture].levels[0][..., :3], picture)
    assert mesh.warnings == ()


@pytest.mark.parametrize("colour", ["1 0.2 0", "255 51 0"])
def test_obj_vertex_colours_and_polygons(tmp_path, colour):
    corners = [(0, 0), (2, 0), (2, 1), (1, 2), (0, 1)]
    (path := tmp_path / "room.obj").write_text("".join(f"v {x} {y} 0 {colour}\n" for x, y in corners) + "f 1 2 3 4 5\n")
    mesh = read_mesh(path, "y")
    assert front_area(mesh.triangles) == 3 and (mesh.colours == [255, 51, 0]).all()


@pytest.mark.parametrize("name", ["my room.mtl", "textures/wall 1.png"])
def test_obj_side_files_are_in_the_key_and_must_exist(obj, refusal, name):
    key, side = scene_key(obj, "y"), obj.parent / name
    side.write_bytes(side.read_bytes() + b"\n")
    assert scene_key(obj, "y") != key
    side.unlink()
    refusal(read_mesh, obj, "y", words=[name, "missing"])
    assert len(read_mesh(obj, "y", textures=False).triangles) == 3


def test_obj_with_an_undefined_material_warns(obj):
    obj.write_text(OBJ.replace("usemtl paint", "usemtl varnish"))
    assert "'varnish'" in read_mesh(obj, "y").warnings[0]


@pytest.mark.parametrize(
    "text", [OBJ[:-3], OBJ[: OBJ.index("/3")], OBJ[: OBJ.index("usemtl")], OBJ + "f 1 2 99\n", OBJ + "f 1 2 -99\n"]
)
def test_broken_obj_is_refused(obj, refusal, text):
    obj.write_text(text)
    refusal(read_mesh, obj, "y", words=["room.obj"])


def write_ply(path, encoding, vertices, faces, comments=()):
    """`vertices` and `faces` map each property to its array; one with two dimensions is a list."""
    types = {"float32": "float", "float64": "double", "uint8": "uchar", "int32": "int"}
    header, body = ["ply", f"format {encoding} 1.0", *(f"comment {comment}" for comment in comments)], b""
    for element, columns in (("vertex", vertices), ("face", faces)):
        header.append(f"element {element} {len(next(iter(columns.values())))}")
        for name, column in columns.items():
            header.append(f"property {'list uchar ' * np.ndim(column[0])}{types[column[0].dtype.name]} {name}")
        for row in zip(*columns.values(), strict=True):
            values = [each for cell in row for each in ([np.uint8(len(cell)), *cell] if cell.ndim else [cell])]
            if encoding == "ascii":
                body += " ".join(map(str, values)).encode() + b"\n"
            else:
                body += b"".join(value.tobytes()[:: -1 if "big" in encoding else 1] for value in values)
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + body)
    return path


POSITIONS = dict(zip("xyz", SQUARE.T, strict=True))
TWO_FACES = {"vertex_indices": np.int32([[0, 1, 2], [0, 2, 3]])}
ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_quads_with_vertex_colours(tmp_path, encoding):
    colours = dict(zip(("red", "green", "blue"), np.uint8(SQUARE.T * 200), strict=True))
    quads = {"vertex_index": np.int32([[0, 1, 2, 3]])}
    mesh = read_mesh(write_ply(tmp_path / "room.ply", encoding, POSITIONS | colours, quads), "y")
    assert front_area(mesh.triangles) == 1
    np.testing.assert_array_equal(mesh.colours, mesh.triangles * 200)


def test_ply_face_colours_on_mixed_polygons(tmp_path, refusal):
    faces = {"vertex_indices": [np.int32([0, 1, 2, 3]), np.int32([0, 1, 2])]}
    faces |= dict.fromkeys(("red", "green", "blue"), np.uint8([10, 20]))
    mesh = read_mesh(write_ply(tmp_path / "room.ply", "ascii", POSITIONS, faces), "y")
    assert front_area(mesh.triangles) == 1.5 and mesh.colours[:, 0, 0].tolist() == [10, 10, 20]
    refusal(read_mesh, write_ply(tmp_path / "room.ply", ENCODINGS[1], POSITIONS, faces), "y", words=["triangles only"])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_with_two_textures(tmp_path, picture, refusal, encoding):
    uvs = np.float32([[0, 0, 1, 0, 1, 1], [0.5, 0.25, 0, 0, 0, 1]])
    faces = TWO_FACES | {"texcoord": uvs, "texnumber": np.int32([0, 1])}
    path = write_ply(tmp_path / "room.ply", encoding, POSITIONS, faces, ["TextureFile a.png", "TextureFile b b.png"])
    Image.fromarray(picture).save(tmp_path / "a.png")
    refusal(read_mesh, path, "y", words=["room.ply", "b b.png", "missing"])
    key = scene_key(path, "y")
    Image.fromarray(picture[:2]).save(tmp_path / "b b.png")

    mesh = read_mesh(path, "y")

    assert [mesh.textures[mesh.materials[index].texture].height for index in mesh.material_ids] == [6, 2]
    np.testing.assert_array_equal(mesh.uvs, uvs.reshape(2, 3, 2) * [1, -1] + [0, 1])
    assert scene_key(path, "y") != key


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_cut_anywhere_or_overstated_is_refused(tmp_path, refusal, encoding):
    whole = (path := write_ply(tmp_path / "room.ply", encoding, POSITIONS, TWO_FACES)).read_bytes()
    for size in range(1, len(whole) - 1):
        path.write_bytes(whole[:size])
        refusal(read_mesh, path, "y", words=["room.ply"])
    for old, new, cause in [(b"vertex 4", b"vertex 4000000000", "cannot hold"), (b"face 2", b"face 0", "points")]:
        path.write_bytes(whole.replace(old, new))
        refusal(read_mesh, path, "y", words=["room.ply", cause])


def test_damaged_bytes_give_a_sound_mesh_or_one_line(obj):
    rng = np.random.default_rng(0)
    files = [(obj, obj), (obj, obj.with_name("my room.mtl"))]
    files += [(write_ply(obj.with_name(f"{kind}.ply"), kind, POSITIONS, TWO_FACES),) * 2 for kind in ENCODINGS[:2]]
    for scene, file in files:
        whole = file.read_bytes()
        for _ in range(150):
            damaged = bytearray(whole)
            damaged[rng.integers(len(whole))] = rng.choice(list(b"\0\n -/.09ex\xff"))
            file.write_bytes(damaged)
            try:
                scene_key(scene, "y")
                mesh = read_mesh(scene, "y")
            except OvrlError as error:
                assert str(obj.parent) in str(error) and "\n" not in str(error)
            else:
                assert mesh.triangles.shape == (len(mesh.material_ids), 3, 3) and mesh.uvs.shape[1:] == (3, 2)
        file.write_bytes(whole)
