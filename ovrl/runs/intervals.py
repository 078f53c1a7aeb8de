"""95% intervals of a mean."""

import math
import statistics
from typing import Any

from scipy import stats

CONFIDENCE = 0.95


def interval(values: list[Any], least: float = -math.inf, most: float = math.inf) -> list[float] | None:
    """Wilson's for yes-or-no values, else Student's, cut to the bounds. One number gives no spread to go by."""
    if isinstance(values[0], bool):
        return list(map(float, stats.binomtest(sum(values), len(values)).proportion_ci(CONFIDENCE, "wilson")))
    if len(values) < 2:
        return None
    mean, error = statistics.fmean(values), statistics.stdev(values) / math.sqrt(len(values))
    reach = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1)) * error
    return [max(mean - reach, least), min(mean + reach, most)]
