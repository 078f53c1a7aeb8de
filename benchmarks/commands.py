"""Every subcommand from launch to exit, on a small input and a large one. Models are the demo preset's."""

import shlex
import sys
import tempfile
from importlib.metadata import entry_points
from pathlib import Path

from inputs import HOUSES, episodes_command, houses_command, scan, workspace
from measure import COST_HEADINGS, ovrl, run


def cases(folder: Path) -> list[tuple[str, list[str]]]:
    """In order, since each stage reads those before it. Outputs are relative to the working folder."""
    places = {
        "few": folder / "houses-2",
        "many": folder / f"houses-{HOUSES}",
        "episodes": folder / f"episodes-{HOUSES}",
        "small": scan(folder, "small"),
        "million": scan(folder, "million"),
    }
    finetune = "finetune --preset demo --encoder mae-long --episodes {episodes}"
    lines = {
        "64 frames of 128 px, no Ray": "collect --scenes {few} --frames 64 --size 128 --workers 0 --out few",
        "4,096 such, from every house": "collect --scenes {many} --frames 4096 --size 128 --out many",
        "512 px, a million triangles": "collect --scenes {million} --up z --frames 128 --workers 0 --out million",
        "2 steps of MAE": "pretrain --preset demo --data few --steps 2 --out mae-short",
        "30 steps of MAE": "pretrain --preset demo --data many --steps 30 --out mae-long",
        "16 pairs": "probe --encoder mae-long --data many --pairs 16",
        "400 pairs": "probe --encoder mae-long --data many --pairs 400",
        "ImageNav, 512 steps": finetune + " --task imagenav --steps 512 --out imagenav",
        "ObjectNav, 4,096 steps": finetune + " --task objectnav --steps 4096 --out objectnav",
        "2 episodes, no video": "evaluate --run objectnav --limit 2 --videos 0 --out scores-2",
        "16 episodes, a video": "evaluate --run objectnav --limit 16 --videos 1 --out scores-16",
        "1 run": "report scores-2",
        "2 runs": "report scores-2 scores-16",
        "the listing": "study",
        "a small scene": "inspect {small} --up z",
        "a million triangles": "inspect {million} --up z",
        "4,096 frames": "inspect many",
        "the machine": "doctor",
        "and every house": "doctor --scenes {many}",
    }
    makers = [
        (f"{count} + 2 houses", command(folder, count))
        for command in (houses_command, episodes_command)
        for count in (2, HOUSES)
    ]
    return makers + [(label, [word.format(**places) for word in shlex.split(line)]) for label, line in lines.items()]


def main() -> None:
    with workspace() as folder, tempfile.TemporaryDirectory() as out:
        run([sys.executable, Path(__file__).with_name("every_kernel.py")])  # so that no command pays for compiling
        table = cases(folder)
        print(f"{'':42}{COST_HEADINGS}")
        for label, words in table:
            print(f"{words[0]:10}{label:32}{ovrl(*words, cwd=out)}")
    if left_out := {entry.name for entry in entry_points(group="ovrl.commands")} - {words[0] for _, words in table}:
        print(f"not timed: {', '.join(sorted(left_out))}")


if __name__ == "__main__":
    main()
