"""ImageNav episodes in the benchmark's difficulty bands.

Shapes: N candidate pairs.
"""

import numpy as np

from .places import Places, Record, in_turn, start_record

BANDS = {"easy": (1.5, 3.0), "medium": (3.0, 5.0), "hard": (5.0, 10.0), "extra": (10.0, 15.0)}
"""Geodesic metres."""
MARGIN = 0.002
"""Keeps a distance inside its band after rounding."""
ROUNDS = 8


def bands_of(split: str) -> list[str]:
    return [band for band in BANDS if split == "train" or band != "extra"]


def imagenav_episodes(places: Places, bands: list[str], count: int, rng: np.random.Generator) -> list[Record]:
    """Equally many in each band, as far as the scene allows; the bands that fit make up for the others."""
    found: dict[str, list[Record]] = {band: [] for band in bands}
    for _ in range(ROUNDS):
        points = places.draw(max(1000, 8 * count), rng)
        starts_N3, goals_N3 = points[: len(points) // 2], points[::-1][: len(points) // 2]
        distances_N = places.floor.pathfinder.distance(starts_N3, goals_N3)
        for band, records in found.items():
            low, high = BANDS[band]
            for pair in np.flatnonzero((distances_N > low + MARGIN) & (distances_N < high - MARGIN)):
                if len(records) == count:
                    break
                record = start_record(starts_N3[pair], distances_N[pair], rng)
                record["info"]["difficulty"] = band
                records.append(record | {"goals": [{"position": goals_N3[pair].tolist(), "radius": None}]})
        if all(len(records) * len(bands) >= count for records in found.values()):
            break
    return in_turn(found.values(), count)
