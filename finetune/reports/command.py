"""`ovrl report RUN...`."""

from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.runs.config import parse
from ovrl.runs.folders import RUNS, stage_input, stored_config


@dataclass(kw_only=True)
class ReportConfig:
    """Name the runs first: outputs of `ovrl evaluate`, or finetune folders that have been evaluated."""

    out: Path = RUNS / "report.html"
    """The page to write."""
    labels: list[str] = field(default_factory=list)
    """A name for each run. By default its folder's."""


def main(argv: list[str]) -> None:
    """Compare evaluated runs on one page: ovrl report RUN..."""
    runs = [Path(word) for word in takewhile(lambda word: not word.startswith("-"), argv)]
    config = parse("report", ReportConfig, argv[len(runs) :])
    if not runs:
        raise OvrlError("no run was named; give `ovrl report RUN...` the outputs of `ovrl evaluate`.")
    names = [run.resolve().name for run in runs]
    labels = config.labels or (names if len(set(names)) == len(runs) else list(map(str, runs)))
    if len(set(labels)) != len(runs):
        raise OvrlError(f"{len(runs)} runs need as many different labels; name each run once, and check --labels.")
    out = config.out if config.out.suffix == ".html" else config.out / "report.html"

    from .page import write_report

    write_report(out, dict(zip(labels, map(_evaluation, runs), strict=True)))
    print(f"report: {out}")


def _evaluation(run: Path) -> Path:
    if "encoder" not in stored_config(run):
        return run
    return stage_input("evaluate", None, None, "RUN", run=str(run.resolve()))
