from collections import Counter, defaultdict
from itertools import combinations
from random import Random

import numpy as np
import pytest
import xxhash

from ovrl.errors import OvrlError
from ovrl_collect.houses.house import build_surfaces, design_house
from ovrl_collect.houses.plan import choose_rooms
from ovrl_collect.houses.shapes import Finish, Piece
from ovrl_collect.houses.space import Pose
from ovrl_collect.houses.splits import GENERATOR_VERSION, validation_entries
from ovrl_collect.houses.targets import CATEGORIES
from ovrl_collect.houses.textures import paint_texture

SHELL = {"floor", "ceiling", "wall", "door frame", "stairs", "railing", "foundation"}


def contents(house, room):
    return [item.placed for item in house.items if item.room == room and item.placed.piece.category not in SHELL]


def test_sizes_run_from_3_to_12_rooms_and_a_quarter_have_stairs():
    rng = Random(0)
    choices = {(count, trial): choose_rooms(rng, count) for count in range(3, 13) for trial in range(200)}
    assert all(sum(map(len, floors)) == count for (count, _), floors in choices.items())
    assert np.mean([len(floors) == 2 for floors in choices.values()]) == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("rooms", [0, 2, 13])
def test_other_sizes_are_refused(rooms):
    with pytest.raises(OvrlError, match="ask for 3 to 12"):
        design_house(0, rooms)


def test_rooms_do_not_overlap_and_hold_their_furniture(designs):
    for house in designs:
        for first, second in combinations(house.plan.rooms, 2):
            assert first.floor != second.floor or not first.rect.overlaps(second.rect)
        for index, room in enumerate(house.plan.rooms):
            assert all(room.inside.contains(placed.rect) for placed in contents(house, index))


def test_every_house_has_every_category_in_fitting_rooms(designs):
    needs = {"bedroom": {"bed"}, "bathroom": {"toilet", "sink"}, "living room": {"sofa", "tv_monitor"}}
    needs["kitchen"] = {"stove", "sink", "refrigerator"}
    found_in = defaultdict(set)
    for house in designs:
        assert {item.placed.piece.category for item in house.items} >= set(CATEGORIES)
        for index, room in enumerate(house.plan.rooms):
            categories = {placed.piece.category for placed in contents(house, index)}
            assert categories >= needs.get(room.kind, set())
            for category in categories:
                found_in[category].add(room.kind)
    assert found_in["bed"] == {"bedroom"}
    assert found_in["toilet"] == {"bathroom", "en-suite"}


def test_the_television_faces_the_sofa(designs):
    for house in designs:
        living = contents(house, [room.kind for room in house.plan.rooms].index("living room"))
        sofa, screen = (next(p for p in living if p.piece.category == name) for name in ("sofa", "tv_monitor"))
        seen = sofa.pose.inverse().then(screen.pose)
        assert (seen.x, seen.degrees) == pytest.approx((0, 180), abs=1e-6)
        assert 3 < seen.z < 4.5


def test_solids_face_outwards():
    piece, finish = Piece("solids"), Finish("plain")
    piece.box(finish, (-1, 1), (-1, 1), (-1, 1))
    piece.cushion(finish, (-1, 1), (-1, 1), (-1, 1), 0.3)
    piece.lathe(finish, [(0, -1), (1, -0.5), (1, 0.5), (0, 1)], 0, 0)
    piece.panel(finish, (-1, 1), (-1, 1), 1)
    piece.plate(finish, (-1, 1), 1, (-1, 1))
    for part in piece.parts:
        a, b, c = Pose(degrees=30).move(part.positions_V3)[part.faces_F3].swapaxes(0, 1)
        assert ((np.cross(b - a, c - a) * a).sum(1) > 0).all()
        assert ((part.normals_V3 * part.positions_V3).sum(1) > 0).all()


def test_beds_shade_the_floor(designs):
    house = designs[0]
    surfaces = build_surfaces(house)
    bed, room = next(item for item in house.items if item.placed.piece.category == "bed")
    floor = next(
        n for n, item in enumerate(house.items, 1) if (item.room, item.placed.piece.category) == (room, "floor")
    )
    on_floor = surfaces.instances_V == floor
    brightness = surfaces.colours_V3[on_floor].sum(1)
    beneath = np.hypot(*(surfaces.positions_V3[on_floor, ::2] - bed.rect.centre).T) < 0.4
    assert brightness[beneath].mean() < 0.7 * np.percentile(brightness, 75)


def mean_colours(house):
    """Each object's category and its mean colour as rendered: texture times paint times light, by area."""
    surfaces = build_surfaces(house)
    names, texture_ids = np.unique(surfaces.textures_F, return_inverse=True)
    texels = np.array([np.mean(paint_texture(name, house.seed), axis=(0, 1)) / 255 for name in names.tolist()])
    a, b, c = surfaces.positions_V3[surfaces.faces_F3].swapaxes(0, 1)
    areas, owners = np.linalg.norm(np.cross(b - a, c - a), axis=1), surfaces.instances_V[surfaces.faces_F3[:, 0]] - 1
    colours = surfaces.colours_V3[surfaces.faces_F3].mean(1) * texels[texture_ids]
    return [
        (item.placed.piece.category, np.average(colours[owners == n], axis=0, weights=areas[owners == n]))
        for n, item in enumerate(house.items)
        if item.placed.piece.category not in SHELL
    ]


def recall_by_colour(objects, houses):
    """Each category's share of right guesses, from the 15 nearest colours in other houses; chance is 1 / 6."""
    labels = np.array([CATEGORIES.index(category) for category, _ in objects])
    colours = np.array([colour for _, colour in objects])
    distances = np.linalg.norm(colours[:, None] - colours, axis=2) + 10 * (houses[:, None] == houses)
    votes = np.eye(6)[labels[distances.argsort(1)[:, :15]]].sum(1) / np.bincount(labels)
    return np.array([np.mean(votes.argmax(1)[labels == label] == label) for label in range(6)])


def test_colour_alone_does_not_give_a_category_away(designs):
    everything = [(house.seed, *each) for house in designs for each in mean_colours(house)]
    houses, categories, colours = (np.array(column) for column in zip(*everything, strict=True))
    goals = np.isin(categories, CATEGORIES)
    recall = recall_by_colour(list(zip(categories[goals], colours[goals], strict=True)), houses[goals])
    assert recall.mean() < 0.45
    # Among all objects, those nearest in colour to a goal are nearly always of other kinds.
    distances = np.linalg.norm(colours[goals, None] - colours, axis=2) + 10 * (houses[goals, None] == houses)
    alike = (categories[distances.argsort(1)[:, :15]] == categories[goals, None]).mean(1)
    assert all(alike[categories[goals] == category].mean() < 0.25 for category in CATEGORIES)
    # The same classifier does find a colour code.
    coded = [(name, np.eye(6)[CATEGORIES.index(name)]) for name in categories[goals]]
    assert recall_by_colour(coded, houses[goals]).min() == 1


def test_categories_come_in_many_shapes(designs):
    shapes = {
        (piece.category, sum(len(part.faces_F3) for part in piece.parts))
        for house in designs
        for (piece, _), _ in house.items
    }
    counts = Counter(category for category, _ in shapes)
    assert all(counts[category] >= 3 for category in CATEGORIES)


def test_the_validation_houses_are_fixed(designs):
    """Published scores rest on them. A change needs a new GENERATOR_VERSION, and new hashes in the docs."""
    digest = xxhash.xxh3_64()
    for entry in validation_entries():
        surfaces = build_surfaces(designs[entry.seed])
        digest.update(surfaces.positions_V3[surfaces.faces_F3].astype("<f4").tobytes())
        digest.update(surfaces.instances_V.astype("<i4").tobytes())
    assert (GENERATOR_VERSION, digest.hexdigest()) == (1, "975812e403f4cebd")
