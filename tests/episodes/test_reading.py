import copy
import gzip
import json
import math
import pickle
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ovrl import OvrlError, load_episodes
from ovrl.tasks import episode_files, episodes
from ovrl.tasks.episode_records import goal_heading

SEEDED = settings(max_examples=100, derandomize=True, deadline=None, database=None)
CATEGORIES = {"chair": 0, "bed": 1, "sofa": 5}
SCENE = "hm3d/train/00001-abc/abc.basis.glb"


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps(content).encode()))
    return path


def point(number=0, scene="A", difficulty="easy", **changes):
    return {
        "episode_id": number,
        "scene_id": f"data/scene_datasets/gibson/{scene}.glb",
        "start_position": [1, 0.5, -2.25],
        "start_rotation": [0, -math.sqrt(0.5), 0, -math.sqrt(0.5)],
        "info": {"geodesic_distance": 2.5, "difficulty": difficulty},
        "goals": [{"position": [3, 0.5, 4], "radius": None}],
    } | changes


def goal(*xs, category="chair"):
    views = [{"agent_state": {"position": [x, 0, 0], "rotation": [0, 0, 0, 1]}, "iou": 1} for x in xs]
    return {"position": [9, 9, 9], "object_category": category, "view_points": views}


def seeking(category="chair", **changes):
    return point("7", scene_id=SCENE, goals=[], info={}, object_category=category) | changes


def objectnav(*records):
    goals = {"abc.basis.glb_chair": [goal(1, 2), goal(3)], "abc.basis.glb_bed": [goal()]}
    return {"goals_by_category": goals, "episodes": list(records), "category_to_task_category_id": CATEGORIES}


def replay(*actions):
    return [
        {"action": action, "agent_state": None if action == "STOP" else {"position": [step, 0, 0]}}
        for step, action in enumerate(actions)
    ]


def test_a_pointnav_episode_is_read_in_full(tmp_path):
    loaded = load_episodes(save(tmp_path / "a.json.gz", {"episodes": [point(399)]}), scenes=tmp_path / "scenes")
    (episode,) = loaded
    assert (episode.id, episode.scene_id, episode.difficulty) == (399, "gibson/A.glb", "easy")
    assert (episode.start_position.tolist(), episode.goals.tolist()) == ([1, 0.5, -2.25], [[3, 0.5, 4]])
    assert episode.start_yaw == pytest.approx(math.pi / 2)
    assert (episode.geodesic_distance, episode.category, episode.actions) == (2.5, None, None)
    assert loaded.scene_path(episode.scene_id) == tmp_path / "scenes/gibson/A.glb"
    assert load_episodes(loaded.path).scene_path(episode.scene_id) == Path("data/scene_datasets/gibson/A.glb")
    assert pickle.loads(pickle.dumps(loaded)).digest == loaded.digest


def test_goal_headings_are_habitats_for_integers_and_stable_for_strings():
    headings = [goal_heading(each) for each in (0, 1, 2, 399, "399")]
    assert headings == pytest.approx([3.448296944, 2.620226533, 2.739436763, 2.356559356, 2.356559356], abs=1e-9)
    assert goal_heading("kitchen-1") == pytest.approx(4.4821758)


def test_published_episodes(shared):
    denmark = load_episodes(shared / "samples/episodes/imagenav/val")
    assert denmark.counts == {"gibson/Denmark.glb": 300}
    assert [each.goal_yaw for each in denmark][:2] == pytest.approx([3.448296944, 2.620226533])
    assert len(load_episodes(shared / "samples/van-gogh-room/pointnav-test.json.gz")) == 150


@pytest.mark.parametrize(
    ("split", "extra", "kept"),
    [("val", None, 2), ("val_all", None, 2), ("val", True, 4), ("train", None, 4), ("train", False, 2)],
)
def test_extra_episodes_stay_out_of_validation_and_are_counted(tmp_path, split, extra, kept):
    for scene in ("A", "Valdez"):
        save(tmp_path / split / f"{scene}.json.gz", [point(0, scene), point(1, scene, "extra")])
    loaded = load_episodes(tmp_path / split, extra=extra)
    assert len(loaded) == len(list(loaded)) == kept
    assert loaded.dropped == ({} if kept == 4 else {"extra difficulty": 2})
    assert len(load_episodes(tmp_path / split / "Valdez.json.gz", extra=extra)) == kept // 2


def test_a_split_is_its_index_and_its_content_however_it_is_named(tmp_path):
    index = save(tmp_path / "renamed/train.json.gz", {"episodes": [point(5, "B")]})
    save(tmp_path / "renamed/content/A.json.gz", {"episodes": [point(0), point(1, "B"), point(2, "C")]})
    (tmp_path / "renamed/content/._A.json.gz").write_bytes(b"\0\5\x16\7")
    (tmp_path / "renamed/content/A.json").write_text(json.dumps([point(0)]))
    for path in (index, index.parent):
        loaded = load_episodes(path)
        assert loaded.counts == {"gibson/A.glb": 1, "gibson/B.glb": 2, "gibson/C.glb": 1}
        assert [each.id for each in loaded.in_scene("gibson/B.glb")] == [5, 1]
    assert len(load_episodes(tmp_path / "renamed/content/A.json.gz")) == 3


def test_the_index_may_say_where_the_content_is(tmp_path):
    save(tmp_path / "train.json.gz", {"episodes": [], "content_scenes_path": "{data_path}/parts/{scene}.json.gz"})
    save(tmp_path / "parts/A.json.gz", [point()])
    assert len(load_episodes(tmp_path / "train.json.gz")) == 1


def test_objectnav_episodes_share_their_view_points(tmp_path):
    loaded = load_episodes(save(tmp_path / "a.json.gz", objectnav(seeking(), seeking("bed"), seeking())))
    first, second = loaded
    assert first.goals[:, 0].tolist() == [1, 2, 3] and first.goals is second.goals
    assert (first.id, second.id, first.category, loaded.categories) == ("0", "2", "chair", CATEGORIES)
    assert loaded.dropped == {"no view points": 1}


def test_objectnav_goals_may_be_inline(tmp_path):
    record = point(scene_id="mp3d/x/x.glb", goals=[goal(4, category="bed"), goal(5, category="bed")])
    (episode,) = load_episodes(
        save(tmp_path / "a.json.gz", {"episodes": [record], "category_to_task_category_id": CATEGORIES})
    )
    assert (episode.category, episode.goals[:, 0].tolist()) == ("bed", [4, 5])


def test_gibson_demonstrations_are_redirected(tmp_path):
    document = objectnav(seeking("couch", scene_id="gibson/A.glb", scene_dataset="gibson"))
    loaded = load_episodes(save(tmp_path / "a.json.gz", document | {"goals_by_category": {"A.glb_couch": [goal(1)]}}))
    assert [each.category for each in loaded] == ["sofa"]
    assert loaded.scene_path("gibson/A.glb") == Path("data/scene_datasets/gibson_semantic/A.glb")


@pytest.mark.parametrize("ending", [["STOP"], [], ["STOP", "TURN_LEFT", "STOP"]])
def test_a_demonstration_loses_its_placeholder_and_ends_in_one_stop(tmp_path, ending):
    record = seeking(episode_id="A1:3", reference_replay=replay("STOP", "MOVE_FORWARD", "LOOK_DOWN", *ending))
    (episode,) = load_episodes(save(tmp_path / "a.json.gz", objectnav(record)))
    assert (episode.id, episode.actions.tolist(), episode.actions.dtype) == ("A1:3", [1, 5, 0], np.uint8)
    assert episode.recorded_positions[:, 0].tolist() == [1, 2, 2]


def test_dropped_demonstrations_are_counted_and_faulty_ones_named(tmp_path, caplog):
    turns = [{"action": "TURN_LEFT", "agent_state": None}] * 500
    records = [
        seeking(reference_replay=turns),
        seeking(reference_replay=[*turns, {"action": "STOP"}]),
        seeking(episode_id="odd", reference_replay=replay("STOP", "TURN_LEFT", "JUMP", "STOP")),
    ]
    save(tmp_path / "train/train.json.gz", objectnav())
    file = save(tmp_path / "train/content/abc.json.gz", objectnav(*records))
    for _ in ("parsed", "from the cache"):
        caplog.clear()
        loaded = load_episodes(tmp_path / "train")
        assert (len(loaded), loaded.dropped) == (1, {"over 500 steps": 1, "unknown action": 1})
        assert loaded.faults == [f"{file}: episode 'odd' (record 2) is left out: unknown action 'JUMP' at step 2"]
        assert caplog.messages == loaded.faults
    (kept,) = loaded
    assert len(kept.actions) == 500 and kept.recorded_positions is None


def test_scene_ids_parse_nothing_and_a_scene_parses_only_its_file(tmp_path):
    save(tmp_path / "train/train.json.gz", {"episodes": []})
    save(tmp_path / "train/content/A.json.gz", [point()])
    save(tmp_path / "train/content/B.json.gz", [point(scene="B", start_position="flawed")])
    loaded = load_episodes(tmp_path / "train")
    assert loaded.scene_ids == ["gibson/A.glb", "gibson/B.glb"]
    assert len(loaded.in_scene("gibson/A.glb")) == 1
    with pytest.raises(OvrlError, match=r"B\.json\.gz: episode 0 .*start_position"):
        loaded.in_scene("gibson/B.glb")


def test_memory_does_not_grow_with_the_number_of_scenes(tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "RESIDENT_EPISODES", 300)
    monkeypatch.setattr(episode_files, "BLOCK_BYTES", 1 << 12)
    peaks = []
    for count in (3, 15):
        for scene in range(count):
            save(tmp_path / f"{count}/{scene}.json.gz", [point(number, scene) for number in range(200)])
        tracemalloc.start()
        assert sum(1 for _ in load_episodes(tmp_path / str(count))) == 200 * count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["A.json", "A.json.gz"])
def test_files_saved_another_way_give_the_same_episodes(tmp_path, encoding, name):
    records = [point(scene="Café"), point(1, "Café", info={"geodesic_distance": math.inf})]
    text = json.dumps(records, indent=2, sort_keys=True, ensure_ascii=False).replace("\n", "\r\n").replace("/", "\\/")
    (tmp_path / name).write_bytes(text.replace("-2.25", "-225e-2").encode(encoding))
    loaded, original = load_episodes(tmp_path / name), load_episodes(save(tmp_path / "b/A.json.gz", records))
    assert (loaded.scene_ids, loaded.digest) == (["gibson/Café.glb"], original.digest)
    assert [each.geodesic_distance for each in loaded] == [2.5, None]


@pytest.mark.parametrize(
    "change", [{"episode_id": 1}, {"start_position": [1, 0.5, -2.251]}, {"start_rotation": [0, 0, 0, 1]}]
)
def test_the_digest_follows_the_episodes(tmp_path, change):
    path = tmp_path / "A.json.gz"
    assert load_episodes(save(path, [point()])).digest != load_episodes(save(path, [point(**change)])).digest


WHOLE = gzip.compress(json.dumps([point(number) for number in range(20)]).encode())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (WHOLE[:-20], "truncated"),
        (WHOLE[:-8] + bytes(8), "damaged"),
        (gzip.decompress(WHOLE)[:-20], "not valid JSON"),
        (b"", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (pickle.dumps([point()]), "not UTF-8"),
        (b'{"name": "a config"}', "no list of `episodes`"),
        (b'{"episodes": [{"goal_image_id": 0}]}', "Instance ImageNav"),
        (b'{"episodes": []}', "holds no episodes"),
        (b'{"episodes": [], "ovrl": {"version": 2}}', "format version 2"),
        (gzip.compress(b" " * (3 << 20)), "over 1 MiB"),
        (b" " * (3 << 20), "over 1 MiB"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(episode_files, "MAX_TEXT_BYTES", 1 << 20)
    (tmp_path / "bad.json.gz").write_bytes(data)
    with pytest.raises(OvrlError, match=rf"bad\.json\.gz.*{cause}"):
        len(load_episodes(tmp_path / "bad.json.gz"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"start_position": [1, 2]}, "start_position"),
        ({"start_position": [1, math.nan, 2]}, "start_position"),
        ({"start_rotation": [0.7, 0, 0.7, 0]}, r"\[x, y, z, w\]"),
        ({"start_rotation": [0, 0, 0, 0]}, "start_rotation"),
        ({"scene_id": None}, "no `scene_id`"),
        ({"object_category": "sofa"}, "goals_by_category lacks 'abc.basis.glb_sofa'"),
        ({"object_category": "lamp", "goals": [goal(1)]}, "not in category_to_task_category_id"),
        ({"object_category": None}, "neither"),
    ],
)
def test_a_bad_episode_is_named_with_the_cause(tmp_path, change, cause):
    with pytest.raises(OvrlError, match=rf"a\.json\.gz: episode 'bad' \(record 1\) .*{cause}"):
        load_episodes(save(tmp_path / "a.json.gz", objectnav(seeking(), seeking(episode_id="bad", **change))))


def test_a_bad_folder_is_named_with_the_cause(tmp_path):
    with pytest.raises(OvrlError, match="holds no episode files"):
        load_episodes(tmp_path)
    with pytest.raises(OvrlError, match="does not exist"):
        load_episodes(tmp_path / "train")
    save(tmp_path / "train/content/abc.json.gz", objectnav(seeking()))
    with pytest.raises(OvrlError, match=r"no train\.json\.gz"):
        load_episodes(tmp_path / "train")
    save(tmp_path / "train/train.json.gz", {"episodes": [], "category_to_task_category_id": {"chair": 3}})
    with pytest.raises(OvrlError, match=r"give one split: .*train"):
        load_episodes(tmp_path)
    with pytest.raises(OvrlError, match="numbers its categories unlike"):
        len(load_episodes(tmp_path / "train"))


@SEEDED
@given(st.floats(-math.pi, math.pi), st.sampled_from([1, -1, 0.5]), st.text(min_size=1), st.integers() | st.text())
def test_any_heading_name_and_id_survive(yaw, scale, name, identity):
    rotation = [0, scale * math.sin(yaw / 2), 0, scale * math.cos(yaw / 2)]
    with tempfile.TemporaryDirectory() as folder:
        (episode,) = load_episodes(save(Path(folder, "a.json.gz"), [point(identity, name, start_rotation=rotation)]))
    assert abs(math.remainder(episode.start_yaw - yaw, math.tau)) < 1e-9
    assert (episode.id, episode.scene_id) == (identity, "gibson/" + name.replace("\\", "/") + ".glb")
    assert 0 <= episode.goal_yaw < math.tau


def places_in(value, trail=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else []
    return [place for key, child in children for place in [(*trail, key), *places_in(child, (*trail, key))]]


DOCUMENT = objectnav(seeking(reference_replay=replay("STOP", "TURN_LEFT", "STOP")), point()) | {
    "ovrl": {"version": 1, "scenes": ["."], "up": "y"},
    "content_scenes_path": "{data_path}/content/{scene}.json.gz",
}
ODD_VALUES = [None, True, -1, 10**400, math.nan, "", "x\0", [], [[]], [None] * 3, {}, {"position": 1}]


@pytest.mark.parametrize("value", ODD_VALUES, ids=lambda value: ascii(value)[:12])
def test_any_spoilt_field_is_refused_in_a_line_or_every_episode_is_accounted_for(value, tmp_path):
    for place in places_in(DOCUMENT):
        holder = document = copy.deepcopy(DOCUMENT)
        for key in place[:-1]:
            holder = holder[key]
        holder[place[-1]] = value
        try:
            loaded = load_episodes(save(tmp_path / "a.json.gz", document))
            assert len(list(loaded)) + sum(loaded.dropped.values()) == len(document["episodes"])
            assert all(np.isfinite(each.goals).all() and np.isfinite(each.start_position).all() for each in loaded)
        except OvrlError as error:
            assert "a.json.gz" in str(error) and "\n" not in str(error)


@SEEDED
@given(st.integers(0, len(WHOLE) - 1), st.integers(0, 255), st.booleans())
def test_any_damaged_archive_is_refused_or_unchanged(position, byte, cut):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.json.gz").write_bytes(
            WHOLE[:position] + (b"" if cut else bytes([byte]) + WHOLE[position + 1 :])
        )
        try:
            assert [each.id for each in load_episodes(Path(folder, "a.json.gz"))] == list(range(20))
        except OvrlError as error:
            assert "a.json.gz" in str(error)
