import numpy as np
import pytest
import trimesh

LABELLED_BOXES = {  # label: lowest and highest corner, in metres, Y up
    "Couch": [(0.1, 0, 0.1), (2.1, 0.8, 1.0)],
    "toilet": [(4.2, 0, 0.1), (4.6, 0.75, 0.8)],  # just behind the partition
    "tv": [(7.8, 1.0, 1.5), (7.9, 1.6, 2.5)],
    "bed table": [(6.0, 0, 0.1), (6.5, 0.6, 0.6)],
    "chair": [(-1.0, 0, 1.0), (-0.5, 0.9, 1.5)],  # outdoors
}
SHELL = [
    [(-0.1, -0.1, -0.1), (8.1, 0, 4.1)],
    [(-2.0, 2.5, -2.0), (10.0, 2.6, 6.0)],  # a flat roof, larger than the floor
    [(-0.1, 0, -0.1), (0, 2.5, 4.1)],
    [(8.0, 0, -0.1), (8.1, 2.5, 4.1)],
    [(0, 0, -0.1), (8, 2.5, 0)],
    [(0, 0, 4.0), (8, 2.5, 4.1)],
    [(4.0, 0, 0), (4.1, 2.5, 2.9)],  # the partition, with a doorway at its far end
]


def painted(boxes, colours):
    parts = [trimesh.creation.box(bounds=bounds) for bounds in boxes]
    for part, colour in zip(parts, colours, strict=True):
        part.visual.vertex_colors = np.tile([*colour, 255], (len(part.vertices), 1)).astype(np.uint8)
    return trimesh.util.concatenate(parts)


@pytest.fixture(scope="session")
def flat(tmp_path_factory):
    """Two rooms of 4 x 4 m, labelled as in HM3D, in a Y-up file."""
    path = tmp_path_factory.mktemp("flat") / "flat.glb"
    boxes = [*SHELL, *LABELLED_BOXES.values()]
    colours = [(255 * (number & 1), 255 * (number >> 1 & 1), 255 * (number >> 2)) for number in range(1, 6)]
    painted(boxes, [(180, 170, 160)] * len(SHELL) + colours).export(path)
    painted(boxes, [(0, 0, 0)] * len(SHELL) + colours).export(path.with_suffix(".semantic.glb"))
    rows = [f'{n + 1},{bytes(colours[n]).hex()},"{label}",0' for n, label in enumerate(LABELLED_BOXES)]
    path.with_suffix(".semantic.txt").write_text("\n".join(["HM3D Semantic Annotations", *rows]))
    return path
