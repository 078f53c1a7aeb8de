"""Means over episodes, with 95% intervals. The intervals take the scenes and the trained weights as fixed."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ovrl.runs.intervals import interval

MEASURES = {
    "success": "success",
    "spl": "SPL",
    "soft_spl": "SoftSPL",
    "angle_success": "angle success",
    "distance_to_goal": "distance to goal",
    "distance_to_success": "DTS",
    "believed_success": "believed success",
    "collisions": "collisions",
    "steps": "steps",
}
DETECTION_SCORES = {"box_ap": "box AP", "box_ap50": "box AP50", "mask_ap": "mask AP", "mask_ap50": "mask AP50"}
FRACTIONS = ("success", "spl", "soft_spl", "angle_success", "believed_success")


def summarise(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    columns = {name: [row[name] for row in rows] for name in MEASURES if name in rows[0]}
    means = {name: statistics.fmean(values) for name, values in columns.items()}
    return {
        "episodes": len(rows),
        **means,
        "intervals": {
            name: interval(each, 0.0, 1.0 if name in FRACTIONS else math.inf) for name, each in columns.items()
        },
    }


def summarise_by(key: str, rows: Sequence[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    groups = defaultdict(list)
    for row in rows:
        if row[key] is not None:
            groups[row[key]].append(row)
    return {name: summarise(groups[name]) for name in sorted(groups)}


def describe(summary: dict[str, Any], name: str) -> str:
    """Such as "41.0% (37.1-45.0)"."""
    scale, unit = (100, "%") if name in FRACTIONS else (1, " m" if name.startswith("distance") else "")
    bounds = summary["intervals"][name]
    spread = f" ({bounds[0] * scale:.1f}-{bounds[1] * scale:.1f})" if bounds else ""
    return f"{summary[name] * scale:.1f}{unit}{spread}"
