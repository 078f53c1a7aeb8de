"""`report.html`: one file that holds its charts and videos, and loads nothing else."""

import operator
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.colors import to_hex

from ovrl.errors import OvrlError
from ovrl.files import write_bytes
from ovrl.runs.metrics import read_metrics

from ..evaluation.results import PICTURE_FILE, caveats, read_results
from ..evaluation.scores import DETECTION_SCORES, MEASURES, describe
from .charts import bars, curves, data_address

CURVES = {
    "loss": "loss",
    "accuracy": "actions copied",
    "episode_return": "training reward",
    "episode_success": "training success",
    "episode_believed_success": "training success, as believed",
    "episode_spl": "training SPL",
    "val_success": "validation success",
    "val_spl": "validation SPL",
    "entropy": "entropy",
    "explained_variance": "explained variance",
    "steps_per_second": "steps a second",
}
VIDEOS_PER_COMPARED_RUN = 2


def write_report(path: Path, evaluations: Mapping[str, Path]) -> None:
    """`evaluations` maps a label to the output of `ovrl evaluate`."""
    runs = [_run(label, folder, number) for number, (label, folder) in enumerate(evaluations.items())]
    detectors = sum(run["results"]["task"] == "detection" for run in runs)
    if 0 < detectors < len(runs):
        raise OvrlError("detectors and navigation agents have no score in common; make a report for each kind.")
    series = {
        title: {
            number: points
            for number, run in enumerate(runs)
            if (points := [(row["step"], row[name]) for row in run["metrics"] if name in row])
        }
        for name, title in CURVES.items()
    }
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    templates.tests["contains"] = operator.contains
    page = templates.get_template("detection.html.jinja" if detectors else "report.html.jinja").render(
        runs=runs,
        curves={title: curves(title, each) for title, each in series.items() if each},
        comparable=len({_conditions(run["results"]) for run in runs}) == 1,
        **({"measures": DETECTION_SCORES} if detectors else _navigation(runs)),
    )
    write_bytes(path, page.encode())


def _navigation(runs: list[dict[str, Any]]) -> dict[str, Any]:
    if len(runs) > 1:
        for run in runs:
            del run["videos"][VIDEOS_PER_COMPARED_RUN:]
    kinds = list(runs[0]["results"]["failures"])
    shares = {
        number: [100 * run["results"]["failures"].get(kind, 0) / run["results"]["episodes"] for kind in kinds]
        for number, run in enumerate(runs)
    }
    return {
        "measures": {name: title for name, title in MEASURES.items() if all(name in run["results"] for run in runs)},
        "describe": describe,
        "failures": bars("failures, % of episodes", kinds, shares),
    }


def _conditions(results: dict[str, Any]) -> tuple[Any, ...]:
    keys = ("data_hash", "episodes", "sliding", "sticky_walls")
    return *map(results.get, keys), results.get("simulator", {}).get("name")


def _run(label: str, folder: Path, number: int) -> dict[str, Any]:
    results = read_results(folder)
    trained = results["run"] and Path(results["run"])
    # By name alone, so that a results file from elsewhere cannot pull other files into the page.
    films = [(each, folder / "videos" / Path(each["file"]).name) for each in results.get("videos", [])]
    picture = folder / PICTURE_FILE
    return {
        "label": label,
        "colour": to_hex(f"C{number}"),
        "results": results,
        "caveats": caveats(results),
        "metrics": read_metrics(trained if trained.is_dir() else trained.parent) if trained else [],
        "picture": picture.exists() and data_address("image/jpeg", picture.read_bytes()),
        "videos": [
            each | {"data": data_address("video/mp4", file.read_bytes())} for each, file in films if file.exists()
        ],
    }
