"""The one habitat-sim simulator of a worker process. Only workers import this module.

Shapes: S sensors, N frames of the whole batch, H x W pixels.
"""

from typing import Any

import habitat_sim
import magnum
import numpy as np
from numpy.typing import NDArray

from ovrl.sim.backend import Camera
from ovrl.sim.habitat.requests import Bake, Sensor, Stage, Views

EMPTY_STAGE = "NONE"
SENSOR_TYPES = {
    "rgb": habitat_sim.SensorType.COLOR,
    "depth": habitat_sim.SensorType.DEPTH,
    "semantic": habitat_sim.SensorType.SEMANTIC,
}
READERS = {
    "rgb": ("read_frame_rgba", magnum.PixelFormat.RGBA8_UNORM),
    "depth": ("read_frame_depth", magnum.PixelFormat.R32F),
    "semantic": ("read_frame_object_id", magnum.PixelFormat.R32UI),
}


class Renderer:
    """Draws any scene that it has loaded.

    Reconfiguring a simulator leaves the earlier scene graphs alive until it is closed, so switching scenes is free,
    and scenes can only be unloaded all at once.
    """

    def __init__(self, gpu: int) -> None:
        self._gpu = gpu
        self._start()

    def _start(self) -> None:
        self._simulator = habitat_sim.Simulator(self._configuration(EMPTY_STAGE, semantic=False))
        self._home = self._simulator.get_active_scene_graph().get_root_node()
        self._graphs: dict[tuple[Stage, Sensor], Any] = {}
        self._sensors: dict[tuple[Camera, Sensor], Any] = {}

    def unload(self) -> None:
        self._graphs.clear()
        self._sensors.clear()
        self._simulator.close()
        self._start()

    def draw(self, views: Views, camera: Camera, kinds: tuple[Sensor, ...], pixels_SNHW4: NDArray[np.uint8]) -> None:
        if any((views.stage, kind) not in self._graphs for kind in kinds):
            self._load(views.stage, semantic="semantic" in kinds)
        for kind, pixels_NHW4 in zip(kinds, pixels_SNHW4, strict=True):
            graph = self._graphs[views.stage, kind]
            for slot, pose in zip(views.slots, views.poses, strict=True):
                self._draw(graph, camera, kind, pose, pixels_NHW4[slot])
                if kind == "semantic" and views.stage.counts_from_zero:
                    # The background is drawn as 0 too, and only depth tells the two apart.
                    self._draw(graph, camera, "depth", pose, depth_HW4 := np.empty_like(pixels_NHW4[slot]))
                    ids_HW1 = pixels_NHW4[slot].view(np.uint32)
                    ids_HW1 += depth_HW4.view(np.float32) > 0

    def _draw(self, graph: Any, camera: Camera, kind: Sensor, pose: list[float], pixels_HW4: NDArray[np.uint8]) -> None:
        x, y, z, yaw, pitch = pose
        sensor = self._sensor(camera, kind)
        node, target = sensor.node, sensor.render_target
        node.parent = graph.get_root_node()
        node.translation = magnum.Vector3(x, y, z)
        node.rotation = _turn(yaw, magnum.Vector3.y_axis()) * _turn(pitch, magnum.Vector3.x_axis())
        with target:
            self._simulator.renderer.draw(sensor.render_camera, graph)
        method, pixel_format = READERS[kind]
        size = magnum.Vector2i(camera.width, camera.height)
        getattr(target, method)(magnum.MutableImageView2D(pixel_format, size, pixels_HW4.reshape(-1)))

    def _load(self, stage: Stage, semantic: bool) -> None:
        self._simulator.reconfigure(self._configuration(stage.config, semantic))
        self._graphs[stage, "rgb"] = self._graphs[stage, "depth"] = self._simulator.get_active_scene_graph()
        if semantic:
            self._graphs[stage, "semantic"] = self._simulator.get_active_semantic_scene_graph()

    def _sensor(self, camera: Camera, kind: Sensor) -> Any:
        if (camera, kind) not in self._sensors:
            spec = _sensor_spec(f"{kind}-{len(self._sensors)}", camera, kind)
            sensor = habitat_sim.SensorFactory.create_sensors(self._home.create_child(), [spec])[spec.uuid]
            self._simulator.renderer.bind_render_target(sensor)
            self._sensors[camera, kind] = sensor
        return self._sensors[camera, kind]

    def _configuration(self, stage: str, semantic: bool) -> Any:
        # Textures are loaded only for an agent with a colour sensor.
        configuration = _configuration(stage, [_sensor_spec("textures", Camera(1, 1, 90.0), "rgb")])
        configuration.sim_cfg.gpu_device_id = self._gpu
        configuration.sim_cfg.load_semantic_mesh = semantic
        return configuration


def bake(request: Bake) -> None:
    """Rebuild a navmesh as habitat-lab does for this body. With no sensor, no OpenGL is needed."""
    settings = habitat_sim.NavMeshSettings()
    settings.set_defaults()
    settings.agent_height, settings.agent_radius = request.body.height, request.body.radius
    with habitat_sim.Simulator(_configuration(request.stage.config, [])) as simulator:
        if not simulator.recompute_navmesh(simulator.pathfinder, settings):
            raise RuntimeError("no navmesh could be built; check the scene's up axis, and that it is in metres")
        simulator.pathfinder.save_nav_mesh(request.out)


def _configuration(stage: str, sensor_specs: list[Any]) -> Any:
    settings = habitat_sim.SimulatorConfiguration()
    settings.scene_id, settings.enable_physics, settings.load_semantic_mesh = stage, False, False
    return habitat_sim.Configuration(settings, [habitat_sim.AgentConfiguration(sensor_specifications=sensor_specs)])


def _sensor_spec(name: str, camera: Camera, kind: Sensor) -> Any:
    spec = habitat_sim.CameraSensorSpec()
    spec.uuid, spec.sensor_type = name, SENSOR_TYPES[kind]
    spec.resolution, spec.hfov = [camera.height, camera.width], camera.hfov
    return spec


def _turn(radians: float, axis: Any) -> Any:
    return magnum.Quaternion.rotation(magnum.Rad(radians), axis)
