"""`ovrl probe`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.runs.config import Preset, parse, require_at_least
from ovrl.runs.folders import stage_input

MOST_PAIRS = 10_000


@dataclass(kw_only=True)
class ProbeConfig:
    encoder: str | None = None
    """Anything that `ovrl.load_encoder` takes. By default the latest output of `ovrl pretrain`."""
    data: Path | None = None
    """Shards from `ovrl collect`. By default the latest."""
    preset: Preset | None = None
    """Where those latest outputs are looked for."""
    image_size: int | None = None
    """By default the one that the encoder was trained at."""
    pairs: int = 1000
    """Pairs of frames to fit on, and the most held-out pairs to score on."""
    seed: int = 0
    """Decides the pairs and the random encoder."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """By default CUDA where there is one."""


def main(argv: list[str]) -> None:
    """Score a frozen encoder, beside a random one, at telling the action between two frames."""
    config = parse("probe", ProbeConfig, argv)
    require_at_least(config, pairs=16, seed=0)
    if config.pairs > MOST_PAIRS:
        raise OvrlError(f"pairs is {config.pairs}; give {MOST_PAIRS} at most.")
    source = config.encoder or str(stage_input("pretrain", None, config.preset, flag="ENCODER"))
    data = stage_input("collect", config.data, config.preset, flag="DATA")

    import torch

    from ovrl.models.backbones import build_backbone
    from ovrl.models.encoder import Encoder, load_encoder
    from ovrl.shards.index import open_dataset
    from ovrl.training.devices import choose_device

    from .probe import FEW, balanced_mean, draw_pairs, probe

    device, dataset = choose_device(config.device), open_dataset(data)
    train = draw_pairs(dataset.train, config.pairs, config.seed, str(data))
    test = draw_pairs(dataset.held_out, config.pairs, config.seed, str(data / "held-out"))
    trained = load_encoder(source, config.image_size)
    print(f"{source} on {data}: {len(train.seconds):,} pairs to fit, {len(test.seconds):,} held out", flush=True)

    torch.manual_seed(config.seed)
    untrained = Encoder(build_backbone(trained.backbone.spec), trained.description).eval()
    ours_2N, random_2N = (probe(encoder.to(device), train, test) for encoder in (trained, untrained))
    print(f"Accuracy, averaged over the actions; chance is {1 / len(test.actions_N.unique()):.0%}.")
    print(f"{'fitted on':18}{f'{FEW} of each':>17}{'all pairs':>17}")
    for name, outcomes_2N in {
        "random encoder": random_2N,
        "this encoder": ours_2N,
        "gain": ours_2N - random_2N,
    }.items():
        scores = [balanced_mean(outcomes_N, test.actions_N) for outcomes_N in outcomes_2N]
        print(f"{name:18}" + "".join(f"{mean:8.1%} +- {margin:5.1%}" for mean, margin in scores))
