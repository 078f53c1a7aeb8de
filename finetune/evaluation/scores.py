"""Means over episodes, with 95% intervals. The intervals take the scenes and the trained weights as fixed."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from scipy import stats

MEASURES = {
    "success": "success",
    "spl": "SPL",
    "soft_spl": "SoftSPL",
    "angle_success": "angle success",
    "distance_to_goal": "distance to goal",
    "collisions": "collisions",
    "steps": "steps",
}
FRACTIONS = ("success", "spl", "soft_spl", "angle_success")
CONFIDENCE = 0.95


def summarise(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    columns = {name: [row[name] for row in rows] for name in MEASURES if name in rows[0]}
    means = {name: statistics.fmean(values) for name, values in columns.items()}
    return {
        "episodes": len(rows),
        **means,
        "intervals": {name: _interval(name, each) for name, each in columns.items()},
    }


def summarise_by(key: str, rows: Sequence[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    groups = defaultdict(list)
    for row in rows:
        if row[key] is not None:
            groups[row[key]].append(row)
    return {name: summarise(groups[name]) for name in sorted(groups)}


def _interval(name: str, values: list[Any]) -> list[float] | None:
    """Wilson's for a yes-or-no measure, else Student's. One episode gives no spread to go by."""
    if isinstance(values[0], bool):
        return list(map(float, stats.binomtest(sum(values), len(values)).proportion_ci(CONFIDENCE, "wilson")))
    if len(values) < 2:
        return None
    mean, error = statistics.fmean(values), statistics.stdev(values) / math.sqrt(len(values))
    reach = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1)) * error
    return [max(mean - reach, 0.0), min(mean + reach, 1.0 if name in FRACTIONS else math.inf)]


def describe(summary: dict[str, Any], name: str) -> str:
    """Such as "41.0% (37.1-45.0)"."""
    scale, unit = (100, "%") if name in FRACTIONS else (1, " m" if name == "distance_to_goal" else "")
    interval = summary["intervals"][name]
    spread = f" ({interval[0] * scale:.1f}-{interval[1] * scale:.1f})" if interval else ""
    return f"{summary[name] * scale:.1f}{unit}{spread}"
