"""The settings of `ovrl study`, and the studies in configs/studies."""

from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from ovrl.errors import OvrlError
from ovrl.runs.config import StageConfig, operational, require_at_least

Settings = dict[str, Any]
"""A stage's options, by their dotted names."""


@dataclass(kw_only=True)
class StudyConfig(StageConfig):
    """Name the study first: `ovrl study table2`. With no name, the studies are listed."""

    seeds: int = operational(1)
    """Finetune each row with this many seeds, counted from --seed. They share one pretrained encoder."""
    data: Path | None = None
    """Shards to pretrain on. By default the preset's are collected, once for all studies."""
    other_data: Path | None = None
    """A second dataset, such as Omnidata, for the rows that compare datasets. Without it they are left out."""
    scenes: Path | None = None
    """Your own scenes, for every stage."""
    other_scenes: Path | None = None
    """A second dataset of scenes, such as MP3D, for ECL's rows that explore one. Without it they are left out."""
    stand_ins: dict[str, str | None] = field(default_factory=dict)
    """Smaller models that a preset trains in place of the paper's. A row whose model maps to null is left out."""
    pretrain: Settings = field(default_factory=dict)
    """Options for every pretraining, such as '{steps: 1000}'."""
    finetune: Settings = field(default_factory=dict)
    """Options for every finetuning."""
    detector: Settings = field(default_factory=dict)
    """Options for the detector of every modular agent."""
    evaluate: Settings = field(default_factory=dict)
    """Options for every evaluation."""
    slurm: bool = operational(False)
    """Write a chain of SLURM jobs instead of running the stages."""

    def __post_init__(self) -> None:
        require_at_least(self, seeds=1, seed=0)


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    pretrain: Settings | None = None
    """None if the encoder is not ours: `finetune` then names it."""
    finetune: Settings = field(default_factory=dict)
    evaluate: Settings = field(default_factory=dict)
    other_data: bool = False
    other_scenes: bool = False
    """Whether ECL pretrains the encoder in them."""
    labelled: Settings | None = None
    """The ECL run whose frames train the detector, where that is not the one that made the encoder."""
    paper: dict[str, float] = field(default_factory=dict)
    """The paper's figures, in percent or metres, by their names in results.json."""


@dataclass(frozen=True, kw_only=True)
class Study:
    title: str
    paper_scenes: str
    rows: list[Row]
    columns: list[str] = field(default_factory=lambda: ["success", "spl"])


def study_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in (files("ovrl_configs") / "studies").iterdir())


def load_study(name: str) -> Study:
    """A shipped study, or a user's file of the same form."""
    file = files("ovrl_configs") / "studies" / f"{name}.yaml" if name in study_names() else Path(name)
    if not file.is_file():
        raise OvrlError(f"there is no study {name!r}; choose from {', '.join(study_names())}, or give a YAML file.")
    try:
        stored = yaml.safe_load(file.read_bytes())
        shared = stored.pop("finetune", {})
        rows = [Row(**row | {"finetune": shared | row.get("finetune", {})}) for row in stored.pop("rows")]
        return Study(**stored, rows=rows)
    except (yaml.YAMLError, TypeError, KeyError, AttributeError) as error:
        raise OvrlError(f"{file} is not a study ({error!r:.200}); follow the form in docs/studies.md.") from error
