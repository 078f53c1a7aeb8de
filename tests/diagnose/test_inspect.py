import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ovrl.cli import main
from ovrl.diagnose.portrait import CAMERA, MAP_PIXELS
from ovrl.pictures import GAP
from ovrl.shards.manifest import Manifest
from ovrl.shards.writer import Sample, write_shard


def test_a_scene_gives_both_floors_and_lit_views(copy_house, capsys):
    copy_house(Path("my flat.glb"))
    main(["inspect", "--views", "7", "my flat.glb"])

    printed = capsys.readouterr().out
    assert "10,352 triangles" in printed and "14.0 x 10.0 m, 5.6 m high; Z is up" in printed
    assert "0% of the views' pixels" in printed
    assert Image.open("runs/inspect/my flat/my flat-floors.png").width == 2 * MAP_PIXELS + GAP
    views = np.asarray(Image.open("runs/inspect/my flat/my flat-views.jpg"))
    assert len(views) == 4 * CAMERA.height + 3 * GAP
    colour, depth = views[: CAMERA.height].astype(int), views[CAMERA.height + 20 : 2 * CAMERA.height].astype(int)
    assert np.ptp(colour, axis=2).mean() > 10 > np.ptp(depth, axis=2).mean()


def test_a_folder_shows_scenes_spread_over_it(copy_house, capsys):
    for name in "abcd":
        copy_house(Path("scans", f"{name}.glb"))
    main(["inspect", "scans", "--limit=2", "--views=1", "--out", "look"])
    assert sorted(path.name for path in Path("look").glob("*.jpg")) == ["a-views.jpg", "c-views.jpg"]
    assert "holds 4 scenes" in capsys.readouterr().out


def test_a_scene_that_cannot_be_walked_is_shown_from_outside(copy_house, capsys):
    copy_house(Path("flat.glb"))
    Path("flat.navmesh").write_bytes(b"TESM")
    with pytest.raises(SystemExit):
        main(["inspect", "flat.glb", "--views", "2"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "flat.navmesh is truncated" in line and "flat-views.jpg" in line
    assert np.asarray(Image.open("runs/inspect/flat/flat-views.jpg"))[: CAMERA.height].mean() > 10


def test_a_dataset_gives_a_report():
    Image.effect_noise((16, 16), 50).convert("RGB").save(jpeg := io.BytesIO(), "JPEG")
    place = {"scene": "attic", "trajectory": 0, "position": (0, 0, 0), "yaw": 0, "action": 1}
    samples = [Sample(step=step, jpeg=jpeg.getvalue(), **place) for step in range(3)]
    Manifest(shards=[write_shard(Path("frames"), "0.tar", samples)]).save(Path("frames"))
    main(["inspect", "frames"])
    assert "attic" in Path("runs/inspect/frames/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "nothing to inspect"),
        (["lost.glb"], "does not exist"),
        (["."], "no scene files"),
        (["my", "flat.glb"], "one path"),
        (["flat.glb", "--veiws", "3"], "--views"),
        (["flat.glb", "--views", "0"], "at least 1"),
        (["flat.glb", "--views", "1000000"], "at most"),
        (["flat.glb", "--up", "x"], "up"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(capsys, options, cause):
    with pytest.raises(SystemExit):
        main(["inspect", *options])
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not any(Path().iterdir())
