"""Charts as SVG data addresses. In an <img>, nothing inside them can run."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

MOST_POINTS = 80
STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "ovrl",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}


def data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


@rc_context(STYLE)
def curves(title: str, series: Mapping[int, Sequence[tuple[float, float]]]) -> str:
    """Each series is (step, value) pairs, under its run's colour number. Long ones are averaged in even groups."""
    axes = Figure((3.6, 2.3), layout="constrained").subplots()
    for colour, points in series.items():
        groups = np.array_split(np.array(points), min(len(points), MOST_POINTS))
        steps, values = np.array([group.mean(0) for group in groups]).T
        axes.plot(steps, values, f"C{colour}", marker="o" if len(groups) < 12 else "", markersize=3, linewidth=1.3)
    axes.set(title=title, xlabel="steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _address(axes)


@rc_context(STYLE)
def bars(title: str, labels: Sequence[str], series: Mapping[int, Sequence[float]]) -> str:
    axes = Figure((6, 0.8 + 0.16 * len(labels) * (len(series) + 0.6)), layout="constrained").subplots()
    height = 0.8 / len(series)
    for place, (colour, values) in enumerate(series.items()):
        rows = np.arange(len(labels)) + (place + 0.5) * height - 0.4
        axes.bar_label(axes.barh(rows, values, height, color=f"C{colour}"), fmt="%.1f", padding=2)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(title=title)
    axes.invert_yaxis()
    return _address(axes)


def _address(axes: Axes) -> str:
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return data_address("image/svg+xml", svg.getvalue())
