"""`results.json` and `episodes.jsonl`, and their summary on the terminal."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ovrl.errors import OvrlError
from ovrl.files import check_version, read_json, write_bytes, write_json

from .scores import MEASURES, describe

RESULTS_FILE, ROWS_FILE, REPORT_FILE = "results.json", "episodes.jsonl", "report.html"
PICTURE_FILE = "predictions.jpg"
RESULTS_FORMAT = 1
PRINTED = ("success", "spl", "soft_spl", "distance_to_goal")
PRINTED_FOR_OBJECTS = ("success", "spl", "distance_to_success", "believed_success")


def write_results(folder: Path, results: dict[str, Any], rows: Sequence[dict[str, Any]] = ()) -> None:
    if rows:
        write_bytes(folder / ROWS_FILE, "".join(json.dumps(row) + "\n" for row in rows).encode())
    write_json(folder / RESULTS_FILE, {"version": RESULTS_FORMAT, **results})


def read_results(folder: Path) -> dict[str, Any]:
    if not (folder / RESULTS_FILE).is_file():
        raise OvrlError(f"{folder} has no {RESULTS_FILE}; give the output of `make evaluate` (`ovrl evaluate`).")
    results = read_json(folder / RESULTS_FILE)
    check_version(folder / RESULTS_FILE, results.get("version"), RESULTS_FORMAT)
    return results


def caveats(results: dict[str, Any]) -> list[str]:
    """What a reader must know before comparing these scores with others."""
    notes = []
    for who in ("policy", "encoder", "detector"):
        if seen := results.get(f"seen_by_{who}"):
            notes.append(f"Not held out: the {who} was trained in {len(seen)} of these scenes, such as {seen[0]}.")
    if results["task"] == "detection":
        return notes + ["These are not the paper's scenes or recipe."] * (results["preset"] != "paper")
    if results.get("labels") == "simulator":
        notes.append("The agent was given the simulator's labels, so this is an upper bound on its recognition.")
    if results.get("random_directions"):
        notes.append("The agent explored in random directions, not those of its policy.")
    if results["generated_episodes"]:
        notes.append("These are generated episodes, not the paper's benchmark.")
    if results["episodes"] < results["episodes_in_split"]:
        notes.append(
            f"Only {results['episodes']:,} of the split's {results['episodes_in_split']:,} episodes were scored."
        )
    notes += [f"Left out: {count:,} episodes ({reason})." for reason, count in results["left_out"].items()]
    if results["chosen_on_this_split"]:
        notes.append("The checkpoint was chosen by its scores in these scenes, which flatters them.")
    if results["reward_hacking"]:
        notes.append(
            f"In {results['reward_hacking']:,} episodes the agent loops in and out of the goal radius: reward hacking."
        )
    return notes


def print_results(folder: Path, results: dict[str, Any]) -> None:
    simulator = f"{results['simulator']['name']} simulator, sliding {'on' if results['sliding'] else 'off'}"
    print(f"\n{results['task']}: {results['episodes']:,} episodes, {simulator}; 95% intervals in brackets")
    printed = PRINTED_FOR_OBJECTS if "distance_to_success" in results else PRINTED
    print(f"{'':8}" + "".join(f"{MEASURES[name]:>22}" for name in printed))
    for agent, summary in {results["agent"]: results, **results["baselines"]}.items():
        print(f"{agent:8}" + "".join(f"{describe(summary, name):>22}" for name in printed))
    print(*caveats(results), f"results: {folder / RESULTS_FILE}", f"report: {folder / REPORT_FILE}", sep="\n")
    if results["videos"]:
        print(f"episode video: {folder / results['videos'][0]['file']}")
