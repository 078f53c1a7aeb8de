import numpy as np
import pytest
import torch
import trimesh

import ovrl
from ovrl.mapping.labels import Labels
from ovrl.mapping.lifting import Viewpoints, lift, spread_over
from ovrl.mapping.voxels import VOXEL_METRES, VoxelMap
from ovrl.scenes.categories import class_of

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def at_origin(count, device=CPU):
    return Viewpoints.of(np.zeros((count, 3)), np.zeros(count), device)


def distances_to_mesh(points, triangles):
    lows, highs = triangles.min(1) - 0.05, triangles.max(1) + 0.05
    distances = []
    for point in points:
        near = triangles[((lows <= point) & (point <= highs)).all(1)]
        closest = trimesh.triangles.closest_point(near, np.tile(point, (len(near), 1)))
        distances.append(np.linalg.norm(closest - point, axis=1).min())
    return np.array(distances)


def test_lifted_points_and_their_voxels_lie_on_the_mesh(house):
    scene, rng = ovrl.load_scene(house / "house.glb"), np.random.default_rng(0)
    eyes = ovrl.NavMesh.load(house / "objectnav.navmesh").random_points(6, rng) + np.array([0, 0.88, 0])
    yaws = rng.uniform(-np.pi, np.pi, 6)
    depth = ovrl.render(scene, eyes, yaws, width=64, height=48, hfov=79, depth=True).depth
    seen, counts = lift(depth, 79, torch.from_numpy(rng.integers(0, 64 * 48, (1, 40))))
    viewpoints = Viewpoints.of(eyes, yaws, CPU)
    points = viewpoints.to_world(seen)
    assert counts.sum() > 100
    assert distances_to_mesh(points[counts].numpy(), scene.triangles).max() < 1e-3

    voxels, everyone = VoxelMap(6, 2, 1, 40, CPU), torch.arange(6)
    voxels.add(everyone, points, torch.full((6, 40, 2), 0.5), counts)
    clouds = viewpoints.to_world(voxels.cloud(everyone, viewpoints, 40)[..., :3])[counts.any(1)]
    assert distances_to_mesh(clouds.flatten(0, 1).numpy(), scene.triangles).max() <= VOXEL_METRES * 3**0.5 / 2


@pytest.mark.parametrize("device", DEVICES)
def test_fusion_equals_a_plain_dictionary(device):
    rng, device = np.random.default_rng(0), torch.device(device)
    voxels, plain, everyone = VoxelMap(2, 3, 500, 30, device), [{}, {}], torch.arange(2, device=device)
    for _ in range(5):
        cells, scores, counts = (
            rng.integers(-2, 2, (2, 30, 3)),
            rng.dirichlet([1] * 3, (2, 30)),
            rng.random((2, 30)) < 0.8,
        )
        given = (cells + rng.uniform(0.1, 0.9, cells.shape)) * VOXEL_METRES, scores
        voxels.add(
            everyone,
            *(torch.tensor(each, device=device).float() for each in given),
            torch.tensor(counts, device=device),
        )
        for known, *frame in zip(plain, cells, scores, counts, strict=True):
            for cell, score, counted in zip(*frame, strict=True):
                if counted:
                    known[tuple(cell)] = np.maximum(known.get(tuple(cell), 0), score)
            known.update({cell: score / score.sum() for cell, score in known.items()})

    for known, cloud in zip(plain, voxels.cloud(everyone, at_origin(2, device), 100).cpu().numpy(), strict=True):
        cells = [tuple(cell) for cell in np.floor(cloud[:, :3] / VOXEL_METRES).astype(int)]
        assert set(cells) == set(known)
        for cell, point in zip(cells, cloud, strict=True):
            own, log = known[cell], lambda scores: np.log(scores.clip(1e-3))
            beside = [score for other, score in known.items() if np.abs(np.subtract(other, cell)).max() == 1]
            divergence = max([0, *(own @ (log(own) - log(score)) for score in beside)])
            assert point[3:] == pytest.approx([*own, divergence, -own @ log(own)], abs=1e-4)


def test_a_cloud_holds_the_last_frames_of_its_own_episode():
    voxels, everyone = VoxelMap(2, 2, 3, 64, CPU), torch.arange(2)

    def places():
        return [{round(x) for x in cloud[:, 0].tolist()} for cloud in voxels.cloud(everyone, at_origin(2), 8)]

    for x in range(1, 6):
        voxels.add(everyone, torch.tensor([x, 0.0, 0]).expand(2, 64, 3), torch.ones(2, 64, 2), torch.ones(2, 64) > 0)
    assert places() == [{3, 4, 5}, {3, 4, 5}]
    voxels.clear(everyone[:1])
    assert places() == [{0}, {3, 4, 5}]
    assert not voxels.cloud(everyone, at_origin(2), 8)[0].any()


def test_a_voxel_never_takes_the_scores_of_one_that_it_evicts():
    voxels, one, generator = VoxelMap(1, 2, 1, 4, CPU), torch.arange(1), torch.Generator().manual_seed(0)
    for _ in range(200):  # 800 voxels in 128 slots
        points = torch.rand(1, 4, 3, generator=generator) * 8 - 4
        voxels.add(one, points, torch.eye(2)[(points[..., 0] > 0).long()], torch.ones(1, 4) > 0)
    centres, scores = voxels.everything(0)
    assert len(centres) > 100 and torch.equal(scores, torch.eye(2)[(centres[:, 0] > 0).long()])


def test_spreading_repeats_few_and_thins_many():
    wanted = torch.tensor([[0, 1, 0, 1, 0, 0, 0, 0], [1] * 8]) > 0
    assert spread_over(wanted, 4).tolist() == [[1, 1, 3, 3], [0, 2, 4, 6]]


def test_confidence_is_shared_with_the_background():
    labels = Labels(torch.tensor([[[0, 2]]]), torch.tensor([[[0.0, 0.75]]]))
    assert labels.scores(torch.tensor([[0, 1]]), 3).tolist() == [[[1, 0, 0], [0.25, 0, 0.75]]]


@pytest.mark.parametrize(
    ("label", "number"),
    [("Couch", 2), ("tv", 3), ("tv stand", 0), ("chest of drawers", 1), ("armchair", 4), ("bed", 0)],
)
def test_labels_find_their_class(label, number):
    assert class_of(label, ["chest_of_drawers", "sofa", "tv_monitor", "armchair", "chair"]) == number
