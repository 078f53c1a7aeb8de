"""Settings as typed data. Later wins: the dataclass's defaults, the preset, `--config FILE`, flags.

A command parses twice, because its preset can depend on its input:

    given = parse("pretrain", PretrainConfig, argv)
    data = stage_input("collect", given.data, given.preset, flag="DATA")
    preset = choose_preset(given.preset, *inherited_preset(data))
    config = parse("pretrain", PretrainConfig, argv, preset, variants=[given.method])
"""

import dataclasses
import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml

from ovrl.errors import OvrlError
from ovrl.sim.backend import SimName

Preset = Literal["demo", "small", "custom", "paper"]
Value = TypeVar("Value")

MAX_CONFIG_BYTES = 1 << 20


def operational(default: Value) -> Value:
    """Mark a field that does not change the result, so that it may differ when a run is resumed."""
    return field(default=default, metadata={"operational": True})


@dataclass(kw_only=True)
class StageConfig:
    preset: Preset | None = None
    """Sizes and schedules. By default the input's preset."""
    sim: SimName = "embedded"
    """The simulator: the embedded one, or habitat-sim."""
    out: Path | None = field(default=None, metadata={"operational": True})
    """The output folder. By default runs/PRESET/STAGE/NAME."""
    seed: int = 0
    """Decides every random choice."""


Config = TypeVar("Config")


def parse(
    command: str,
    config_type: type[Config],
    argv: Sequence[str],
    preset: Preset | None = None,
    variants: Sequence[str] = (),
) -> Config:
    """Read `argv` over `NAME.yaml` and each `NAME.VARIANT.yaml`: first the papers' recipes, then the preset's.

    NAME is the command's last word: `ecl` for "pretrain --method ecl".
    """
    import jsonargparse

    jsonargparse.set_parsing_settings(docstring_parse_attribute_docstrings=True)
    parser = jsonargparse.ArgumentParser(prog=f"ovrl {command}", exit_on_error=False, allow_abbrev=False)
    parser.add_argument("--config", action="config", help="A YAML file of settings.")
    parser.add_class_arguments(config_type, as_group=False)

    layers = []
    if preset is not None:
        stem = command.split()[-1]
        names = [f"{stem}.yaml", *(f"{stem}.{variant}.yaml" for variant in variants)]
        paths = [files("ovrl_configs") / folder / name for folder in ("recipes", f"presets/{preset}") for name in names]
        layers = [f"--config={path}" for path in paths if path.is_file()]
    options = [name for name, _, _ in _fields(config_type)]
    _refuse_bad_flags(command, argv, options)
    try:
        values = parser.instantiate(parser.parse_args([*layers, *argv])).as_dict()
    except jsonargparse.ArgumentError as error:
        cause = re.sub(r"\s+", " ", str(error)).rstrip(". ")
        raise OvrlError(f"{cause}; see `ovrl {command} --help`.") from error
    values = {name: value.expanduser() if isinstance(value, Path) else value for name, value in values.items()}
    values.pop("config", None)
    if preset is not None:
        values["preset"] = preset
    return config_type(**values)


def peek(argv: Sequence[str], option: str) -> Any:
    """The value given for an option that decides which settings a command has. `parse` reports any fault."""
    value = None
    for word, following in _with_following(argv):
        if word == f"--{option}":
            value = following
        elif word == "--config":
            with suppress(OSError, yaml.YAMLError, KeyError, TypeError), Path(following).open("rb") as file:
                value = yaml.safe_load(file.read(MAX_CONFIG_BYTES))[option]
    return value


def _with_following(argv: Sequence[str]) -> Iterator[tuple[str, str]]:
    pairs = (word.split("=", 1) if word.startswith("--") else [word] for word in argv)
    words = [word for pair in pairs for word in pair]
    return zip(words, [*words[1:], ""], strict=False)


def _refuse_bad_flags(command: str, argv: Sequence[str], options: list[str]) -> None:
    for word, following in _with_following(argv):
        name = word.removeprefix("--")
        if name == word or name in (*options, "help", "print_config"):
            continue
        if name != "config":
            near = difflib.get_close_matches(name, options, n=1)
            fix = f"did you mean --{near[0]}?" if near else f"see `ovrl {command} --help`."
            raise OvrlError(f"`ovrl {command}` has no option {word}; {fix}")
        if not Path(following).is_file():
            raise OvrlError(f"--config {following} is not a file; give the path of a YAML file.")
        if Path(following).stat().st_size > MAX_CONFIG_BYTES:
            raise OvrlError(f"--config {following} is over 1 MiB; give a YAML file of settings.")


def _fields(config: Any, prefix: str = "") -> Iterator[tuple[str, Any, bool]]:
    """Dotted name, value and whether it is operational, for each leaf of a dataclass or of its type."""
    for item in dataclasses.fields(config):
        value = getattr(config, item.name, None)
        nested = value if dataclasses.is_dataclass(value) else item.type
        if dataclasses.is_dataclass(nested):
            yield from _fields(nested, f"{prefix}{item.name}.")
        else:
            yield prefix + item.name, value, item.metadata.get("operational", False)


def plain(value: Any) -> Any:
    """A config as YAML and JSON can hold it, with absolute paths."""
    if dataclasses.is_dataclass(value):
        return {item.name: plain(getattr(value, item.name)) for item in dataclasses.fields(value)}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value.resolve()) if isinstance(value, Path) else value


def differences(stored: dict[str, Any], config: Any) -> list[str]:
    """How `config` departs from the stored one, in the fields that decide the result."""
    changes = []
    for name, value, is_operational in _fields(config):
        before: Any = stored
        for part in name.split("."):
            before = (before or {}).get(part)
        if not is_operational and before != plain(value):
            changes.append(f"{name}: {before} -> {plain(value)}")
    return changes


def choose_preset(given: Preset | None, default: Preset, reason: str) -> Preset:
    """Settle the preset and say why, so that a demo is never taken for the paper's run."""
    preset = given or default
    caveat = "; toy size, not the paper's data or recipe" if preset == "demo" else ""
    print(f"preset {preset}: {'as asked' if given else reason}{caveat}", flush=True)
    return preset


def require_at_least(config: Any, **minimums: float) -> None:
    """Refuse a number below its minimum. A field that is None is left to its default rule."""
    for name, minimum in minimums.items():
        value = getattr(config, name)
        if value is not None and not value >= minimum:
            raise OvrlError(f"{name} is {value}, but must be at least {minimum}; raise it.")
