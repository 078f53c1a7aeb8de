"""Baking, queries and the oracle on one core, beside habitat-sim where it imports. All times are CPU times."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import numpy as np
from measure import Job, warm
from scan_house import write_scan_house

from ovrl.navmesh.mesh import NavMesh
from ovrl.scenes.reading import read_mesh
from ovrl.sim.backend import OBJECTNAV_BODY as BODY
from ovrl.sim.backend import STEP_METRES, TURN_DEGREES, Action
from ovrl.sim.motion import move
from ovrl.sim.oracle import plan
from ovrl_collect.houses.writing import write_house

VIEW_POINTS, BATCH, GOAL_RADIUS = 1000, 1000, 0.25


def seconds(job: Job) -> float:
    return warm(job).cpu_seconds


class Ours:
    def __init__(self, scene: Path) -> None:
        self.bake = partial(NavMesh.bake, read_mesh(scene, "z", textures=False), BODY.height, BODY.radius)
        self.navmesh = self.bake()
        self.distance = self.navmesh.distance

    def forward(self, position: np.ndarray) -> Job:
        return partial(move, self.navmesh, position, 0.0, 0.0, int(Action.MOVE_FORWARD), True)

    def nearest_of(self, goals: np.ndarray) -> Callable[[np.ndarray], object]:
        return self.navmesh.goal_set(goals).distance

    def follow(self, start: np.ndarray, goal: np.ndarray) -> int:
        return len(plan(self.navmesh, self.navmesh.goal_set(goal), start, 0, radius=GOAL_RADIUS, sliding=True).actions)


class Habitat:
    def __init__(self, scene: Path) -> None:
        os.environ.update(MAGNUM_LOG="quiet", HABITAT_SIM_LOG="quiet")
        import habitat_sim

        self.sim = habitat_sim
        backend, settings = habitat_sim.SimulatorConfiguration(), habitat_sim.NavMeshSettings()
        backend.scene_id, backend.create_renderer, backend.load_semantic_mesh = str(scene), False, False
        settings.agent_height, settings.agent_radius = BODY.height, BODY.radius
        amounts = {"move_forward": STEP_METRES, "turn_left": TURN_DEGREES, "turn_right": TURN_DEGREES}
        actions = {
            name: habitat_sim.ActionSpec(name, habitat_sim.ActuationSpec(size)) for name, size in amounts.items()
        }
        body = habitat_sim.AgentConfiguration(sensor_specifications=[], action_space=actions)
        self.world = habitat_sim.Simulator(habitat_sim.Configuration(backend, [body]))
        self.bake = partial(self.world.recompute_navmesh, self.world.pathfinder, settings)
        self.bake()
        self.agent = self.world.get_agent(0)

    def forward(self, position: np.ndarray) -> Job:
        self.agent.set_state(self.sim.AgentState(position))
        return partial(self.agent.act, "move_forward")

    def distance(self, starts: np.ndarray, goals: np.ndarray) -> None:
        path = self.sim.ShortestPath()
        for path.requested_start, path.requested_end in zip(np.atleast_2d(starts), np.atleast_2d(goals), strict=True):
            self.world.pathfinder.find_path(path)

    def nearest_of(self, goals: np.ndarray) -> Callable[[np.ndarray], object]:
        path = self.sim.MultiGoalShortestPath()  # kept between steps, as habitat-lab keeps it
        path.requested_ends = goals

        def distance(start: np.ndarray) -> None:
            path.requested_start = start
            self.world.pathfinder.find_path(path)

        return distance

    def follow(self, start: np.ndarray, goal: np.ndarray) -> int:
        self.agent.set_state(self.sim.AgentState(start))
        return len(self.world.make_greedy_follower(0, GOAL_RADIUS).find_path(goal))


def query_times(simulator: Ours | Habitat, navmesh: NavMesh) -> dict[str, float]:
    rng = np.random.default_rng(0)
    points = navmesh.random_points(4 * BATCH, rng)
    starts, goals = points[np.isfinite(navmesh.distance(points[0], points))][: 2 * BATCH].reshape(2, -1, 3)
    view_points = navmesh.snap(
        goals[rng.integers(4, size=VIEW_POINTS)] + rng.uniform(-1, 1, (VIEW_POINTS, 3)) * (1, 0, 1)
    )
    goal_set, nearest = navmesh.goal_set(view_points), simulator.nearest_of(view_points)
    furthest = starts[goal_set.distance(starts).argmax()]
    walk = plan(navmesh, goal_set, furthest, 0, radius=0.1, sliding=False).positions
    there_and_back, pairs = cycle([*walk, *walk[::-1]]), cycle(zip(starts, goals, strict=True))

    def follow() -> int:
        return sum(map(simulator.follow, starts[:20], goals[:20]))

    return {
        "one agent's step": seconds(simulator.forward(starts[0])),
        "one distance": seconds(lambda: simulator.distance(*next(pairs))),
        f"a distance, in batches of {BATCH:,}": seconds(partial(simulator.distance, starts, goals)) / len(starts),
        f"nearest of {VIEW_POINTS:,} view points": seconds(lambda: nearest(next(there_and_back))),
        "a step of the oracle": seconds(follow) / follow(),
    }


def main() -> None:
    kinds = [Ours, Habitat] if find_spec("habitat_sim") else [Ours]
    print(f"{'Microseconds':42}{'ovrl':>12}{'habitat-sim':>14}")

    def report(label: str, *times: float) -> None:
        cells = [f"{1e6 * spent:,.1f}" for spent in times] + ["-"]
        print(f"{label:42}{cells[0]:>12}{cells[1]:>14}", flush=True)

    with tempfile.TemporaryDirectory() as temporary:
        scan, house = Path(temporary) / "scan.glb", write_house(Path(temporary) / "house", 0)
        write_scan_house(scan, side=64)
        for label, scene in (("a generated house", house), ("the benchmark scene", scan)):
            simulators = [kind(scene) for kind in kinds]
            report(f"bake {label}", *(seconds(simulator.bake) for simulator in simulators))
        navmesh = simulators[0].navmesh
        navmesh.save(scan.with_suffix(".navmesh"))
        report("load its navmesh", seconds(partial(NavMesh.load, scan.with_suffix(".navmesh"))))
        view_points = navmesh.random_points(VIEW_POINTS, np.random.default_rng(0))
        report(f"prepare {VIEW_POINTS:,} view points", seconds(partial(navmesh.goal_set, view_points)))
        report("a path to each of them, for one start", seconds(partial(navmesh.distance, view_points[0], view_points)))
        columns = [query_times(simulator, navmesh) for simulator in simulators]
        for label in columns[0]:
            report(label, *(column[label] for column in columns))


if __name__ == "__main__":
    main()
