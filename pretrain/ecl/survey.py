"""The trained explorer beside a random walk, from the same starts in held-out scenes: coverage, and both losses' skill.

Shapes: T steps, E episodes, K points of a floor.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.colors import to_hex
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import KDTree

from ovrl.files import write_json
from ovrl.mapping.labels import Labeller
from ovrl.pictures import contact_sheet, save_picture
from ovrl.runs.intervals import interval
from ovrl.runs.metrics import PhaseTimer
from ovrl.runs.progress import Progress
from ovrl.sim.backend import Backend
from ovrl.sim.topdown import SURFACE, TopDownMap
from ovrl.training.processes import World

from .config import EclConfig
from .explorer import Explorer, Roamer
from .representation import Representation, Windows, judge
from .walkers import MOVES, Walkers

SURVEY_FILE, MAPS_FILE = "survey.json", "coverage.png"
SURVEY_FORMAT = 1
FLOOR_POINTS = 2048
MAPS = 5
UNSEEN = (128, 131, 136)
PATH_SHADES = 16
SKILLS = ("action_accuracy", "retrieval", "retrieval_by_chance")


def survey(
    folder: Path,
    policy: Explorer | None,
    representation: Representation,
    scenes: Sequence[Path],
    is_held_out: bool,
    backend: Backend,
    labeller: Labeller,
    config: EclConfig,
) -> dict[str, Any]:
    policies = {config.explorer: policy, "random": None}
    placed = [scenes[index % len(scenes)] for index in range(config.survey_episodes)]
    groups = np.array_split(np.arange(len(placed)), -(-len(placed) // max(config.batch.environments, MAPS)))
    figures: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in policies}
    pictures = []
    with Progress("survey", len(placed) * len(policies), "episodes") as progress:
        for name, each in policies.items():
            for number, group in enumerate(groups):
                rng, device = np.random.default_rng([config.seed, number]), representation.encoder.mean.device
                here = [placed[index] for index in group]
                walkers = Walkers(backend, len(here), config.episode_steps, here.__getitem__, rng, device, FLOOR_POINTS)
                roamer = Roamer(each, walkers, labeller, config, rng, PhaseTimer())
                paths_TE3 = _walk(roamer, representation, config, figures[name])
                if number == 0:
                    pictures += [
                        (name, _draw(walkers, slot, paths_TE3[:, slot])) for slot in range(min(MAPS, len(here)))
                    ]
                progress.advance(len(here))

    own, random = figures[config.explorer], figures["random"]
    gains = {name: np.subtract(own[name], random[name]).tolist() for name in ("seen", "visited")}
    results = {
        "version": SURVEY_FORMAT,
        "scenes": len(set(placed)),
        "held_out": is_held_out,
        "episodes": len(placed),
        "labels": config.labels,
        "walkers": {name: _summary(each) for name, each in figures.items()},
        "gain_over_random": _summary(gains),
    }
    captions, maps = zip(*pictures, strict=True)
    save_picture(folder / MAPS_FILE, contact_sheet(maps, len(maps) // len(policies), captions))
    write_json(folder / SURVEY_FILE, results)
    return results


def describe(results: dict[str, Any]) -> str:
    where = "held-out" if results["held_out"] else "training"
    lines = [f"{results['episodes']} episodes in {results['scenes']} {where} scenes; class scores: {results['labels']}"]
    for name, means in results["walkers"].items():
        lines.append(
            f"{name:7}sees {means['seen']:.1f} m², visits {means['visited']:.1f} m²; "
            f"actions predicted {means['action_accuracy']:.1%} (commonest {means['commonest_action']:.1%}); "
            f"windows matched to clouds {means['retrieval']:.1%} (chance {means['retrieval_by_chance']:.1%})"
        )
    return "\n".join(lines)


@torch.no_grad()
def _walk(
    roamer: Roamer, representation: Representation, config: EclConfig, figures: dict[str, list[float]]
) -> NDArray[np.float32]:
    """Play whole rollouts for the length of an episode, add to `figures`, and return the paths."""
    walkers, paths, world = roamer.walkers, [], World(representation.encoder.mean.device)
    counts_A = np.zeros(len(MOVES))
    for _ in range(config.episode_steps // config.batch.rollout):
        walk = roamer.collect(config.batch.rollout, renew=False)
        judged = judge(Windows.of(walk, walkers.slots, representation.length), 1, world, representation)
        for name in SKILLS:
            figures[name].append(judged[name].item())
        figures["collisions"].append(float(walk.collided_TE.mean()))
        counts_A += np.bincount(walk.actions_TE.flatten().cpu(), minlength=len(MOVES))
        paths.append(walk.positions_TE3)
    figures["commonest_action"].append(float(counts_A.max() / counts_A.sum()))
    for name, areas_E in walkers.coverage(walkers.slots).items():
        figures[name] += areas_E.tolist()
    return np.concatenate(paths)


def _summary(figures: dict[str, list[float]]) -> dict[str, Any]:
    means = {name: float(np.mean(values)) for name, values in figures.items()}
    return means | {"intervals": {name: interval(figures[name]) for name in ("seen", "visited")}}


def _draw(walkers: Walkers, slot: int, path_T3: NDArray[np.float32]) -> Image.Image:
    """Seen floor is light and unseen floor grey. The path fades from dark blue to light."""
    trial = walkers.navigation.trials[slot]
    plan, points_K3 = TopDownMap(trial.pathfinder, float(path_T3[0, 1])), walkers.floors[trial.scene].points_K3
    is_level_K = np.abs(points_K3[:, 1] - plan.height) < 1
    pixels_HWC = np.array(plan.image)
    rows, columns = np.nonzero((pixels_HWC == SURFACE).all(2))
    nearest = KDTree(plan.pixels(points_K3[is_level_K])).query(np.column_stack([columns, rows]) + 0.5)[1]
    is_unseen = ~walkers.seen_EK[slot].cpu().numpy()[is_level_K][nearest]
    pixels_HWC[rows[is_unseen], columns[is_unseen]] = UNSEEN
    picture, bounds = Image.fromarray(pixels_HWC), np.linspace(0, len(path_T3) - 1, PATH_SHADES + 1).astype(int)
    for shade in range(PATH_SHADES):
        colour = to_hex(colormaps["Blues"](1 - 0.55 * shade / PATH_SHADES))
        plan.draw_path(path_T3[bounds[shade] : bounds[shade + 1] + 1], colour, on=picture)
    return picture
