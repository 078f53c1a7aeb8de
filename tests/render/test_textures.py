"""Texture sampling against what NumPy says it should be."""

from dataclasses import replace

import numpy as np
import pytest

from ovrl.render.frames import render
from ovrl.render.scene import prepare_scene
from ovrl.scenes.mesh import Texture, Wrap


def view(mesh, side):
    return render(prepare_scene(mesh), [0, 0, 0], 0, width=side, height=side).rgb[0].numpy().astype(int)


def noise(height, width, channels=4):
    return np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)


def plain(texels, **options):
    return Texture(texels.shape[1], texels.shape[0], [texels], **options)


def flat(colour, side):
    return np.full((side, side, 4), (*colour, 255), np.uint8)


def decode_bc1(blocks):
    texels = np.zeros((4 * len(blocks), 4 * blocks.shape[1], 3))
    for row, column in np.ndindex(blocks.shape[:2]):
        first, second = blocks[row, column, :4].view("<u2").tolist()
        a, b = (np.array([end >> 11, end >> 5 & 63, end & 31]) * 255 / [31, 63, 31] for end in (first, second))
        palette = [a, b, (2 * a + b) / 3, (a + 2 * b) / 3] if first > second else [a, b, (a + b) / 2, 0 * a]
        for y, x in np.ndindex(4, 4):
            texels[4 * row + y, 4 * column + x] = palette[blocks[row, column, 4 + y] >> 2 * x & 3]
    return texels


def test_a_texel_for_a_pixel_is_exact_whatever_the_alpha(picture):
    texels = noise(16, 16)
    assert np.array_equal(view(picture(plain(texels)), 16), texels[..., :3])


def test_flipped_rows(picture):
    texels = noise(16, 16)
    assert np.array_equal(view(picture(plain(texels, flipped=True)), 16), texels[::-1, :, :3])


@pytest.mark.parametrize("side", [16, 13])
def test_bc1_in_both_of_its_modes(picture, side):
    blocks = noise(4, 4, 8)
    seen = view(picture(Texture(side, side, [blocks], compressed=True)), side)
    assert np.abs(seen - decode_bc1(blocks)[:side, :side]).max() <= 0.51


@pytest.mark.parametrize("across", list(Wrap))
@pytest.mark.parametrize("down", list(Wrap))
def test_wrap_modes_filter_across_the_border(picture, across, down):
    modes = {Wrap.REPEAT: "wrap", Wrap.CLAMP: "edge", Wrap.MIRROR: "symmetric"}
    texels = noise(8, 8)
    padded = np.pad(texels[..., :3], ((0, 0), (8, 9), (0, 0)), modes[across])
    padded = np.pad(padded, ((8, 9), (0, 0), (0, 0)), modes[down]).astype(float)
    expected = (padded[:-1, :-1] + padded[1:, :-1] + padded[:-1, 1:] + padded[1:, 1:]) / 4
    half_a_texel_on = np.array([[-1, -1], [2, 2]]) + 1 / 16
    assert np.abs(view(picture(plain(texels), half_a_texel_on, wrap=(across, down)), 24) - expected).max() <= 0.51


def test_nearest_filtering(picture):
    texels = noise(4, 8)
    assert np.array_equal(view(picture(plain(texels), nearest=True), 32), texels[..., :3].repeat(8, 0).repeat(4, 1))


def test_made_mip_levels_average_colours_without_their_alpha(picture):
    texels = noise(64, 64)
    expected = texels[..., :3].reshape(16, 4, 16, 4, 3).mean(axis=(1, 3))
    assert np.abs(view(picture(plain(texels)), 16) - expected).max() <= 1.5


@pytest.mark.parametrize("shape", [(63, 27), (1, 50), (50, 1), (6, 100)])
def test_odd_textures_shrink_to_their_mean(picture, shape):
    texels = noise(*shape)
    seen = view(picture(plain(texels), ((0, 0), (1000, 1000))), 4)
    assert np.abs(seen - texels[..., :3].mean(axis=(0, 1))).max() < 12


def test_stored_levels_are_used_and_blended(picture):
    texture = Texture(32, 32, [flat((200, 0, 0), 32), flat((0, 200, 0), 16), flat((0, 0, 200), 8)])
    seen = {side: view(picture(texture), side)[0, 0].tolist() for side in (64, 16, 2)}
    assert seen == {64: [200, 0, 0], 16: [0, 200, 0], 2: [0, 0, 200]}
    assert view(picture(texture, ((0, 0), (2**0.5, 1))), 32)[0, 0].tolist() == [100, 100, 0]
    assert view(picture(texture, mipmaps=False), 2)[0, 0].tolist() == [200, 0, 0]


def test_texel_material_and_vertex_colours_multiply(picture):
    left_to_right = [[0, 255, 255], [0, 255, 255], [255, 255, 255], [255, 255, 255]]
    mesh = picture(plain(flat((200, 100, 200), 2)), colours=left_to_right, colour=(1, 0.5, 3))
    expected = [[200 * (column + 0.5) / 10, 50, 255] for column in range(10)]
    assert np.abs(view(mesh, 10) - expected).max() <= 0.51


@pytest.mark.parametrize("wrap", list(Wrap))
@pytest.mark.parametrize("wild", [np.nan, np.inf, -3e38, 1e12])
def test_wild_coordinates_stay_inside_the_texture(picture, wrap, wild):
    mesh = picture(plain(flat((9, 99, 199), 8)), ((wild, 0), (1, wild)), wrap=(wrap, wrap))
    assert (view(mesh, 8) == (9, 99, 199)).all()


def test_the_far_corner_of_a_16384_px_texture(picture):
    blocks = np.zeros((4096, 4096, 8), np.uint8)
    blocks[-4:, -4:] = noise(4, 4, 8)
    mesh = picture(Texture(16384, 16384, [blocks], compressed=True), ((1 - 2**-10, 1 - 2**-10), (1, 1)))
    assert np.abs(view(mesh, 16) - decode_bc1(blocks[-4:, -4:])).max() <= 1


def test_texels_past_word_two_to_the_31(picture, move_texels_far):
    texels = noise(16, 16)
    scene = move_texels_far(prepare_scene(picture(plain(texels))))
    assert np.array_equal(render(scene, [0, 0, 0], 0, width=16, height=16).rgb[0], texels[..., :3])


@pytest.mark.slow
def test_seven_plain_16384_px_textures(picture):
    """Takes 11 GB."""
    texels = np.zeros((16384, 16384, 4), np.uint8)
    texels[-16:, -16:] = noise(16, 16)
    mesh = picture(plain(texels), ((1 - 2**-10, 1 - 2**-10), (1, 1)))
    mesh = replace(
        mesh,
        textures=mesh.textures * 7,
        materials=[replace(mesh.materials[0], texture=number) for number in range(7)],
        material_ids=mesh.material_ids + 6,
    )
    assert np.abs(view(mesh, 16) - texels[-16:, -16:, :3]).max() <= 1
