"""One scene's facts, floor maps and sample views.

Shapes: N views, H x W pixels.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ovrl.errors import OvrlError
from ovrl.pictures import contact_sheet, save_picture
from ovrl.render.scene import load_scene
from ovrl.scenes.datasets import SceneFile
from ovrl.scenes.mesh import Up
from ovrl.scenes.semantics import has_semantics, read_instances
from ovrl.sim.backend import Backend, Body, Camera, Frames, Pathfinder
from ovrl.sim.topdown import TopDownMap, floor_heights, nearest_floor

CAMERA = Camera(width=256, height=192, hfov=90.0)
COLUMNS = 6
MAP_PIXELS = 640
MARKER_COLOUR = "#d9480f"
FARTHEST_SHADE_METRES = 10.0


def portray(scene: SceneFile, backend: Backend, body: Body, up: Up | None, count: int, seed: int, out: Path) -> None:
    loaded = load_scene(scene.path, up)
    width, height, depth = np.ptp(loaded.bounds, axis=0)
    print(f"{scene.name}: {scene.path} ({' '.join(filter(None, (scene.dataset, scene.split)))})")
    print(f"  mesh       {len(loaded.triangles):,} triangles; {loaded.nbytes / 1e6:,.1f} MB with its textures")
    print(f"  size       {width:.1f} x {depth:.1f} m, {height:.1f} m high; {loaded.up.upper()} is up in the file")
    semantic = has_semantics(scene.path)
    if semantic:
        instances = read_instances(scene.path).values()
        print(f"  semantics  {len(instances):,} instances of {len({each.category for each in instances})} categories")
    views_path, floors_path = out / f"{scene.name}-views.jpg", out / f"{scene.name}-floors.png"

    try:
        pathfinder = backend.pathfinder(scene.path, body)
    except OvrlError as error:
        # Seeing the mesh is the quickest way to learn why nothing can walk in it.
        eyes_N3, yaws_N, pitches_N = _orbit(loaded.bounds, count)
        frames = backend.render([scene.path] * count, eyes_N3, yaws_N, pitches_N, CAMERA, depth=True)
        save_picture(views_path, _views_sheet(frames))
        raise OvrlError(f"{error} Views from outside are in {views_path}.") from error

    rng = np.random.default_rng(seed)
    feet_N3, share = connected_points(pathfinder, count, rng)
    yaws_N = rng.uniform(-np.pi, np.pi, count)
    eyes_N3 = feet_N3 + np.array([0, body.eye_height, 0])
    frames = backend.render([scene.path] * count, eyes_N3, yaws_N, None, CAMERA, depth=True, semantic=semantic)
    heights = floor_heights(pathfinder)
    save_picture(floors_path, _floors_sheet(pathfinder, heights, feet_N3, yaws_N))
    save_picture(views_path, _views_sheet(frames))
    levels = ", ".join(f"{height + 0:.1f}" for height in heights)
    print(f"  navigable  {pathfinder.area:.1f} m2, about {share:.0%} of it in one piece; floors at {levels} m")
    print(f"  holes      {empty_share(frames):.0%} of the views' pixels show no surface")
    print(f"  floors     {floors_path}\n  views      {views_path}")


def connected_points(pathfinder: Pathfinder, count: int, rng: np.random.Generator) -> tuple[NDArray[np.float32], float]:
    """Points on the largest island, which leaves out roofs and table tops, and that island's share of the area."""
    points = pathfinder.random_points(max(100, 2 * count), rng)
    reach = [np.isfinite(pathfinder.distance(np.broadcast_to(point, points.shape), points)) for point in points[:8]]
    largest = max(reach, key=np.count_nonzero)
    return np.resize(points[largest], (count, 3)), float(largest.mean())


def empty_share(frames: Frames) -> float:
    assert frames.depth is not None
    return float((frames.depth == 0).float().mean())


def _orbit(bounds_23: NDArray[np.float32], count: int) -> tuple[NDArray[np.float64], ...]:
    """Eyes, yaws and pitches that look down at the box's centre from all sides."""
    yaws_N, tilt = np.arange(count) * 2 * np.pi / count, 0.4
    away_N3 = np.stack([np.sin(yaws_N) * np.cos(tilt), np.full(count, np.sin(tilt)), np.cos(yaws_N) * np.cos(tilt)], 1)
    return bounds_23.mean(0) + 0.8 * np.linalg.norm(np.ptp(bounds_23, axis=0)) * away_N3, yaws_N, np.full(count, -tilt)


def _floors_sheet(
    pathfinder: Pathfinder, heights: list[float], feet_N3: NDArray[np.float32], yaws_N: NDArray[np.float64]
) -> Image.Image:
    maps = [TopDownMap(pathfinder, height, MAP_PIXELS) for height in heights]
    for number, (feet, yaw) in enumerate(zip(feet_N3, yaws_N, strict=True), start=1):
        floor = nearest_floor(maps, float(feet[1]))
        ahead = feet - np.array([np.sin(yaw), 0, np.cos(yaw)]) * 24 / floor.pixels_per_metre
        floor.draw_path([feet, ahead], MARKER_COLOUR, width=3)
        floor.draw_points(feet, MARKER_COLOUR, radius=9)
        ImageDraw.Draw(floor.image).text(floor.pixels(feet)[0], str(number), fill="white", anchor="mm")
    captions = [f"floor at {height + 0:.1f} m" for height in heights]
    return contact_sheet([floor.image for floor in maps], columns=2, captions=captions)


def _views_sheet(frames: Frames) -> Image.Image:
    """Each view above its depth (near is bright) and, if there are any, its instances."""
    assert frames.depth is not None
    depth_NHW = frames.depth.cpu().numpy()
    shades_NHW = np.where(depth_NHW > 0, 255 - 215 * np.sqrt((depth_NHW / FARTHEST_SHADE_METRES).clip(0, 1)), 0)
    layers = {"": frames.rgb.cpu().numpy(), " depth": np.repeat(shades_NHW.astype(np.uint8)[..., None], 3, axis=-1)}
    if frames.semantic is not None:
        ids_NHW = frames.semantic.cpu().numpy()
        layers[" instances"] = (ids_NHW[..., None].astype(np.int64) * [97, 151, 59] % 256).astype(np.uint8)
    count = len(depth_NHW)
    columns = min(COLUMNS, count)
    cells = [
        (layer[view], f"{view + 1}{name}") if view < count else (np.full_like(layer[0], 255), "")
        for first in range(0, count, columns)
        for name, layer in layers.items()
        for view in range(first, first + columns)
    ]
    return contact_sheet([picture for picture, _ in cells], columns, [caption for _, caption in cells])
