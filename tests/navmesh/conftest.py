import numpy as np
import pytest


def _floor(x, z, height=0.0, rise=0.0):
    """A rectangle that faces up, and rises along X."""
    (left, right), (near, far) = x, z
    a, b = (left, height, near), (left, height, far)
    c, d = (right, height + rise, far), (right, height + rise, near)
    return np.array([[a, b, c], [a, c, d]], np.float32)


@pytest.fixture(scope="session")
def floor():
    return _floor


@pytest.fixture(scope="session")
def hills():
    """Makes rolling ground with litter on it, whose navmesh has many small polygons, islands and height samples."""

    def make(seed, side=24, litter=40):
        rng = np.random.default_rng(seed)
        x, z = np.meshgrid(np.arange(side) * 0.3, np.arange(side) * 0.3, indexing="ij")
        ground = np.stack([x, rng.uniform(0.1, 0.3) * (np.sin(1.3 * x + seed) + np.cos(1.7 * z + 0.4 * x)), z], -1)
        a, b, c, d = ground[:-1, :-1], ground[:-1, 1:], ground[1:, 1:], ground[1:, :-1]
        halves = [np.stack(corners, -2).reshape(-1, 3, 3) for corners in ((a, b, c), (a, c, d))]
        scraps = rng.choice(ground.reshape(-1, 3), litter)[:, None] + rng.normal((0, 0.5, 0), 0.2, (litter, 3, 3))
        return np.concatenate([*halves, scraps]).astype(np.float32)

    return make


@pytest.fixture(params=["house/imagenav", "house/objectnav", "polycam-room/imagenav", "polycam-room/objectnav"])
def recorded(request, house):
    """A navmesh that habitat-sim baked, and its answers on it."""
    scene, body = request.param.split("/")
    folder = house if scene == "house" else request.getfixturevalue("shared") / "habitat-truth" / scene
    return folder / f"{body}.navmesh", dict(np.load(folder / f"{body}-queries.npz"))
