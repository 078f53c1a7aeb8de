"""`ovrl pretrain`."""

import re
from dataclasses import replace
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.models.names import MODELS, is_download
from ovrl.runs.config import Preset, choose_preset, parse, peek
from ovrl.runs.folders import inherited_preset, stage_input

from .config import PretrainConfig, backbone_spec, check, plan_schedule
from .ecl import command as ecl


def main(argv: list[str]) -> None:
    """Pretrain an encoder on shards or images, by MAE, data2vec or DINO; or while exploring, by ECL."""
    if peek(argv, "method") == "ecl":
        return ecl.main(argv)
    given = parse("pretrain", PretrainConfig, argv)
    if given.model is not None:
        backbone_spec(replace(given, image_size=224))  # a mistyped model fails before the data is looked for
    if given.epochs is not None and given.steps is not None:
        raise OvrlError("both epochs and steps are given; give one.")
    data = stage_input("collect", given.data, given.preset, flag="DATA")
    config = _settle(argv, given, choose_preset(given.preset, *inherited_preset(data)))
    config.data = data
    check(config)

    from ovrl.shards.index import open_dataset

    dataset = open_dataset(data)
    schedule = plan_schedule(config, len(dataset.train))

    from ovrl.training.processes import launch

    from .training import train

    arguments = schedule.applied_to(config), schedule, dataset, _run_name(config, data)
    launch(train, *arguments, device=config.device, processes=config.devices)


def _settle(argv: list[str], given: PretrainConfig, preset: Preset) -> PretrainConfig:
    """A preset names a model for each method, and may have a file for that model."""
    model = (
        given.model or _model_of(given.init) or parse("pretrain", PretrainConfig, argv, preset, [given.method]).model
    )
    model = str(model).replace("beit_", "vit_") if given.method == "data2vec" else str(model)
    config = parse("pretrain", PretrainConfig, argv, preset, [given.method, model, f"{given.method}.{model}"])
    config.model = model
    if given.epochs is not None:
        config.steps = None
    if config.init and not is_download(config.init):
        config.init = str(Path(config.init).expanduser().resolve())
    return config


def _model_of(init: str | None) -> str | None:
    if init is None:
        return None
    from ovrl.models.encoder import load_backbone

    model = load_backbone(init)[0].spec.model
    return model if model in MODELS else None


def _run_name(config: PretrainConfig, data: Path) -> str:
    parts = [data.resolve().name.removesuffix(".tar"), config.method, str(config.model)]
    if config.init:
        parts += ["from", Path(config.init).name]
    return re.sub(r"[^\w.-]+", "_", "-".join(parts))[:200]
