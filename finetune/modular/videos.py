"""Films of the modular agent: its labelled view, its growing map with the chosen direction, and its 3D semantic map.

Shapes: H x W pixels or cells, V voxels, C classes.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ovrl.mapping.grid import CELL_METRES, EXPLORED, MARGIN_CELLS, OBSTACLE, SIDE, WALKED, cells_of
from ovrl.mapping.planner import STEPS_D2
from ovrl.pictures import class_colour
from ovrl.sim.topdown import BACKGROUND, SURFACE
from ovrl.tasks.navigation import Navigation

from ..evaluation.playing import Row
from ..evaluation.trajectories import Trajectory
from ..evaluation.videos import AGENT, GOAL, HEIGHT, SHORTEST, captioned, filmed_steps
from .agent import ModularAgent

UNKNOWN, WALL, FLOOR_IN_3D = (128, 131, 136), (20, 22, 26), (88, 93, 102)
ARROW_PIXELS = 36
TURN, TILT = math.radians(30), math.radians(40)


def film(new_agent: Callable[[int], ModularAgent], walk: Trajectory, row: Row) -> Iterator[Image.Image]:
    """The episode is played again from its seed, so that the maps are those that the agent had."""
    agent, navigation, shown = new_agent(1), Navigation(walk.task, walk.backend, 1), set(filmed_steps(walk))
    slots, colours_C3 = navigation.slots, np.array([BACKGROUND, *map(class_colour, agent.policy.spec.categories)])
    navigation.begin(0, walk.trial)
    agent.begin(navigation, slots, [row["seed"]])
    for step, action in enumerate(walk.actions):
        rgb_1HWC, labels = agent.observe(navigation, slots)
        if step % agent.policy.spec.agent.decision_steps == 0:
            agent.decide(navigation, slots)
        agent.move(slots)
        is_last, mind = step == len(walk.actions) - 1, agent.minds[0]
        if step in shown or is_last:
            rgb_HWC, classes_HW = rgb_1HWC[0].cpu().numpy(), labels.classes_NHW[0].cpu().numpy()
            tinted_HWC = np.where(classes_HW[..., None] > 0, (rgb_HWC + colours_C3[classes_HW]) // 2, rgb_HWC)
            view = Image.fromarray(tinted_HWC.astype(np.uint8)).resize((HEIGHT * 4 // 3, HEIGHT))
            note = f"{mind.pursuit}, threshold {mind.threshold:.2f}"
            yield from captioned(
                [view, _plan(agent, colours_C3), _solid(agent, colours_C3)], walk, row, step + is_last, note
            )
        navigation.step(slots, action[None])


def _plan(agent: ModularAgent, colours_C3: NDArray) -> Image.Image:
    mapper, mind = agent.mapper, agent.minds[0]
    [(corner_2, known_LHW)] = mapper.grid.known(mapper.on_device(np.zeros(1, np.intp)))
    (top, left), (height, width) = corner_2, known_LHW.shape[1:]
    layers_LHW = mapper.grid.layers[0, :, top : top + height, left : left + width].cpu().numpy()
    pixels_HWC = np.full((height, width, 3), UNKNOWN, np.uint8)
    pixels_HWC[layers_LHW[EXPLORED] > 0], pixels_HWC[layers_LHW[OBSTACLE] > 0] = SURFACE, WALL
    has_object_HW = layers_LHW[EXPLORED + 1 :].any(0)
    pixels_HWC[has_object_HW] = colours_C3[1 + layers_LHW[EXPLORED + 1 :].argmax(0)][has_object_HW]
    scale = HEIGHT / max(height, width, 10 * MARGIN_CELLS)
    picture = Image.fromarray(pixels_HWC).resize(
        (round(width * scale), round(height * scale)), Image.Resampling.NEAREST
    )
    draw = ImageDraw.Draw(picture)

    def pixels(cells_K2: NDArray) -> list[float]:
        return ((np.reshape(cells_K2, (-1, 2)) - corner_2)[:, ::-1] * scale).ravel().tolist()

    here_2 = cells_of(mapper.eyes_E3[0])
    draw.point(pixels(np.argwhere(layers_LHW[WALKED]) + corner_2 + 0.5), AGENT)
    if mind.planner.route_K2 is not None:
        draw.line(pixels(mind.planner.route_K2), SHORTEST, 2)
    towards_2 = (mind.far_goal_2 - here_2) / max(math.dist(mind.far_goal_2, here_2), 1) * ARROW_PIXELS / scale
    draw.line(pixels(np.array([here_2, here_2 + towards_2])), GOAL, 2)
    draw.circle(pixels(here_2 + towards_2), 3, GOAL)
    facing_2 = STEPS_D2[round(mapper.yaws_E[0] / math.tau * len(STEPS_D2)) % len(STEPS_D2)] * 2 / scale
    draw.line(pixels(np.array([here_2, here_2 + facing_2])), AGENT, 3)
    draw.circle(pixels(here_2), 4, AGENT)
    return picture


def _solid(agent: ModularAgent, colours_C3: NDArray) -> Image.Image:
    """The objects' voxels, lighter with height, seen from above at a slant over the mapped floor."""
    centres_V3, scores_VC = (each.cpu().numpy() for each in agent.mapper.voxels.everything(0))
    floor_F2 = (agent.mapper.grid.layers[0, EXPLORED].nonzero().cpu().numpy() - SIDE // 2) * CELL_METRES
    floor_F3 = np.vstack([np.insert(floor_F2[:, ::-1], 1, 0, axis=1), agent.mapper.eyes_E3[:1] * (1, 0, 1)])
    shades_V3 = colours_C3[1 + scores_VC[:, 1:].argmax(1)] * (0.55 + 0.45 * centres_V3[:, 1:2].clip(0, 1))
    x, y, z = np.vstack([floor_F3, centres_V3]).T
    across, towards = x * math.cos(TURN) - z * math.sin(TURN), x * math.sin(TURN) + z * math.cos(TURN)
    flat_N2 = np.column_stack([towards * math.sin(TILT) - y * math.cos(TILT), across])
    flat_N2 -= flat_N2.min(0)
    size_2 = np.array([HEIGHT, HEIGHT * 4 // 3])
    flat_N2 *= ((size_2 - 8) / flat_N2.max(0).clip(4)).min()
    far_first = (towards * math.cos(TILT) + y * math.sin(TILT)).argsort()
    rows, columns = (flat_N2 + (size_2 - flat_N2.max(0)) / 2).astype(int)[far_first].T
    shades_N3 = np.vstack([np.tile(FLOOR_IN_3D, (len(floor_F3), 1)), shades_V3])[far_first]
    pixels_HWC = np.full((*size_2, 3), BACKGROUND, np.uint8)
    pixels_HWC[rows[:, None] + (0, 0, 1, 1), columns[:, None] + (0, 1, 0, 1)] = shades_N3[:, None]
    return Image.fromarray(pixels_HWC)
