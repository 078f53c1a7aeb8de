"""What is hit, and how far away, against a ray caster with no tree and no tiles."""

import numpy as np
import pytest
import torch
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ovrl.render import layout
from ovrl.render.bvh import build_bvh
from ovrl.render.frames import render
from ovrl.render.scene import prepare_scene


def plain_depth(triangles, eye, yaw, pitch, width, height, hfov):
    focal = width / 2 / np.tan(np.radians(hfov) / 2)
    x, y = np.meshgrid(np.arange(width) + 0.5 - width / 2, height / 2 - 0.5 - np.arange(height))
    rays = np.stack([x / focal, y / focal, -np.ones_like(x)], -1).reshape(-1, 3)
    rays = Rotation.from_euler("YX", [yaw, pitch]).apply(rays)
    a, b, c = (triangles.astype(float) - eye).transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    inside = np.all([rays @ np.cross(p, q).T <= 0 for p, q in ((a, b), (b, c), (c, a))], axis=0)
    depths = (normals * a).sum(1) / (rays @ normals.T)
    nearest = np.where(inside & (rays @ normals.T < 0) & (depths > 0.01), depths, np.inf).min(1)
    return np.where(nearest < 1000, nearest, 0).reshape(height, width)


@pytest.mark.parametrize("seed", range(24))
def test_random_triangles_lenses_and_frame_sizes(soup, seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([1, 4, 16, 17, 600])
    triangles = np.float32(rng.normal(0, 2, (count, 1, 3)) + rng.normal(0, 12 / count**0.5, (count, 3, 3)))
    eyes, yaws, pitches = rng.normal(0, 1, (3, 3)), rng.uniform(-7, 7, 3), rng.uniform(-4, 4, 3)
    lens = *rng.integers(1, 50, 2), rng.choice([1, 45, 90, 170])
    frames = render(prepare_scene(soup(triangles)), eyes, yaws, pitches, *lens, depth=True)
    expected = np.stack([plain_depth(triangles, *pose, *lens) for pose in zip(eyes, yaws, pitches, strict=True)])
    assert np.isclose(frames.depth, expected, rtol=1e-3).mean() > 0.999
    assert torch.equal(
        frames.rgb, (frames.depth > 0)[..., None].expand_as(frames.rgb) * torch.tensor(255, dtype=torch.uint8)
    )


@pytest.mark.parametrize("centre", [0, 5000])
def test_no_ray_escapes_a_closed_room(soup, centre):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(5000, 3))
    points *= 8 / np.linalg.norm(points, axis=1, keepdims=True)
    triangles = points[ConvexHull(points).simplices]
    outwards = np.linalg.det(triangles) > 0
    triangles[outwards] = triangles[outwards, ::-1]
    eyes, angles = rng.normal(size=(32, 3)) + centre, rng.uniform(0, 7, (2, 32))
    assert render(prepare_scene(soup(triangles + centre)), eyes, *angles, 512, 512, depth=True).depth.min() > 0


def test_near_and_far_planes_and_back_faces(picture):
    scene = prepare_scene(picture())
    eyes = [[0, 0, distance - 1] for distance in (0.009, 0.011, 999, 1001, -1)]
    frames = render(scene, eyes, [0, 0, 0, 0, np.pi], width=1, height=1, depth=True)
    assert frames.depth.flatten().tolist() == pytest.approx([0, 0.011, 999, 0, 0], rel=1e-4)


def test_triangles_without_area_show_nothing(soup):
    a, b = [0.1, 0.2, -1.3], [-0.3, 0.7, -2.1]
    assert not render(prepare_scene(soup([[a, a, a], [a, b, b], [a, a, b]])), [0, 0, 0], 0).rgb.any()


def depth_of(bvh, link):
    children = bvh.nodes_M16[link, layout.GPU_LINKS :][:2] if link >= 0 else []
    return max((1 + depth_of(bvh, child) for child in children), default=0)


@pytest.mark.parametrize("growth", [1, 1.03])
def test_awkward_meshes_fit_the_kernels_stacks(growth):
    """Identical triangles cannot be split; those of ever larger size are split off a few at a time."""
    sizes = 1e-6 * growth ** np.arange(1100)
    bvh = build_bvh(np.float32(sizes[:, None, None] * (np.eye(3) + 1)))
    assert depth_of(bvh, bvh.nodes_M16[0, layout.GPU_LINKS]) < layout.MAX_DEPTH
    assert sorted(bvh.order_T) == list(range(1100))


def test_a_scene_gives_back_its_triangles(soup):
    triangles = np.random.default_rng(0).normal(size=(100, 3, 3)).astype(np.float32)
    scene = prepare_scene(soup(triangles))
    assert np.array_equal(scene.triangles, triangles)
    assert np.array_equal(scene.bounds, [triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))])
