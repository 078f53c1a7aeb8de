"""An ImageNav agent in a robot's loop. `SimulatedRobot` marks the two calls to replace with your own drivers.

Usage: python examples/robot_loop.py POLICY SCENE
"""

import sys

import numpy as np

import ovrl
from ovrl.sim.backend import Action
from ovrl.sim.motion import move


class SimulatedRobot:
    def __init__(self, scene_path, body):
        self.scene, self.body = ovrl.load_scene(scene_path), body
        self.floor = ovrl.NavMesh.bake(self.scene, body.height, body.radius)
        self.position, self.yaw = self.floor.random_points(1, np.random.default_rng(0)), [0.0]

    def photograph(self):
        """uint8 RGB [height, width, 3], of any size."""
        eye = self.position + np.array([0, self.body.eye_height, 0])
        return ovrl.render(self.scene, eye, self.yaw, width=256, height=256).rgb[0].numpy()

    def perform(self, action):
        """Forward is 0.25 m and a turn is 30 degrees."""
        self.position, self.yaw, _, _ = move(self.floor, self.position, self.yaw, [0.0], [action], self.body.sliding)


agent = ovrl.load_agent(sys.argv[1])
robot = SimulatedRobot(sys.argv[2], agent.spec.rules.body)

goal = robot.photograph()
for action in [Action.MOVE_FORWARD] * 8 + [Action.TURN_LEFT] * 3:  # carry it away from the goal
    robot.perform(action)

agent.reset(goal)
steps = 0
while steps < 200 and (action := agent.act(robot.photograph())) != Action.STOP:
    robot.perform(action)
    steps += 1
print(f"ended after {steps} steps")
