import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from ovrl.errors import OvrlError
from ovrl.scenes.reading import read_mesh
from ovrl.scenes.surfaces import EncodedImage
from ovrl.scenes.textures import decode_textures


def encode(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def decode(data):
    return decode_textures([EncodedImage("wall", data)])[0]


def png_claiming(width, height):
    data = encode(Image.new("RGB", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[("PNG", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        *[("JPEG", mode) for mode in ("RGB", "L", "CMYK")],
        *[(kind, "RGB") for kind in ("WEBP", "BMP", "TGA", "TIFF")],
    ],
)
def test_decoding_in_strips_equals_pillow(kind, mode):
    noise = np.random.default_rng(0).integers(0, 256, (301, 500, 3), np.uint8)
    data = encode(Image.fromarray(noise).convert(mode), kind)
    texture = decode(data)
    assert (texture.width, texture.height, texture.compressed, texture.flipped) == (500, 301, False, False)
    np.testing.assert_array_equal(texture.levels[0], Image.open(io.BytesIO(data)).convert("RGBA"))


def test_sixteen_bit_grey_is_scaled_not_clipped():
    data = encode(Image.fromarray(np.uint16([[0x4000, 0xFFFF]])), "PNG")
    assert decode(data).levels[0][0, :, 0].tolist() == [64, 255]


@pytest.mark.parametrize("height", [8, pytest.param(16_384, marks=pytest.mark.slow)])
def test_the_largest_texture(height):
    image = Image.new("L", (16_384, height), 90)
    image.paste(200, (16_376, height - 8, 16_384, height))
    texels = decode(encode(image, "JPEG")).levels[0]
    assert texels.shape == (height, 16_384, 4) and (texels[0, 0, 0], texels[-1, -1, 0]) == (90, 200)


def test_sizes_are_refused_from_the_header(refusal):
    refusal(decode, png_claiming(16_385, 1), words=["wall", "16,385", "16,384"])
    refusal(decode, png_claiming(2**30, 2**30), words=["limit"])
    refusal(decode_textures, [EncodedImage("wall", png_claiming(16_384, 16_384))] * 17, words=["16 GiB"])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_cut_image_is_refused(refusal, kind):
    data = encode(Image.effect_noise((64, 64), 50), kind)
    for size in (0, 3, 30, len(data) // 2):
        refusal(decode, data[:size], words=["wall"])


@pytest.mark.parametrize(
    ("name", "flipped"),
    [
        ("rgb.basis", True),
        ("rgb-noflip.basis", False),
        ("rgb-linear.basis", True),
        ("rgb.ktx2", True),
        ("rgb-noflip.ktx2", False),
        ("rgba.basis", True),
        ("rgba-uastc.basis", True),
    ],
)
def test_basis_stays_bc1_and_shows_its_source_the_right_way_up(shared, glb, tmp_path, name, flipped):
    folder = shared / "samples" / "basis"
    extension = "KHR_texture_basisu" if name.endswith("ktx2") else "GOOGLE_texture_basis"
    glb.textured_triangle((folder / name).read_bytes(), extension=extension)
    (texture,) = read_mesh(glb.save(tmp_path / "scene.glb"), "y").textures

    assert (texture.compressed, texture.flipped, texture.levels[0].shape) == (True, flipped, (7, 16, 8))
    decoded = np.asarray(Image.frombytes("RGBA", (63, 27), texture.levels[0].tobytes(), "bcn", 1))[..., :3]
    source = np.asarray(Image.open(folder / ("rgba-63x27.png" if "rgba" in name else "rgb-63x27.png")).convert("RGB"))
    upright, inverted = (
        np.abs(decoded[::step] - source.astype(int)).mean() for step in ((-1, 1) if flipped else (1, -1))
    )
    assert upright < 12 and inverted > 1.5 * upright


@pytest.mark.parametrize("name", ["rgb.basis", "rgb.ktx2", "rgba-uastc.basis"])
def test_damaged_basis_gives_whole_levels_or_one_line(shared, refusal, name):
    data, rng = (shared / "samples" / "basis" / name).read_bytes(), np.random.default_rng(0)
    for size in range(0, len(data) - 1, 23):
        refusal(decode, data[:size], words=["wall"])
    for _ in range(150):
        damaged = bytearray(data)
        damaged[rng.integers(200)] = rng.integers(256)
        try:
            texture = decode(bytes(damaged))
        except OvrlError:
            continue
        assert texture.levels[0].shape == ((texture.height + 3) // 4, (texture.width + 3) // 4, 8)
