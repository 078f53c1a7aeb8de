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
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from ovrl.errors import OvrlError
from ovrl.runs.config_files import read_flags
from ovrl.sim.backend import SimName

Preset = Literal["demo", "small", "custom", "paper"]
Value = TypeVar("Value")

WHOLE_NUMBER = re.compile(r"\d[\d_]{0,19}(\.\d*)?([eE]\+?\d{1,2})?")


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
    flags = _flags(command, argv, {leaf.name: leaf.type for leaf in leaves(config_type)})
    try:
        values = parser.instantiate(parser.parse_args([*layers, *flags])).as_dict()
    except jsonargparse.ArgumentError as error:
        cause = " ".join(str(error).partition("Source: command line")[0].split()).removeprefix("Parser key ")
        raise OvrlError(f"{cause.rstrip('. '):.500}; see `ovrl {command} --help`.") from error
    values = {name: value.expanduser() if isinstance(value, Path) else value for name, value in values.items()}
    values.pop("config", None)
    if preset is not None:
        values["preset"] = preset
    return config_type(**values)


def peek(argv: Sequence[str], option: str) -> str | None:
    """The text given for an option that decides which settings a command has."""
    given = [value for name, value, _ in _given(argv, lambda _: False) if name == option]
    return None if not given or given[-1] == "null" else given[-1]


def _given(argv: Sequence[str], is_group: Callable[[str], bool]) -> Iterator[tuple[str | None, str | None, str]]:
    """Each option's name, its text, and the file that gave it, if any. Files come first, so that flags win."""
    typed: list[tuple[str | None, str | None]] = []
    for word in argv:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            typed.append((name, value if equals else None))
        elif typed and typed[-1][1] is None and word != "-h":
            typed[-1] = typed[-1][0], word
        else:
            typed.append((None, word))
    for file in (text or "" for name, text in typed if name == "config"):
        yield from ((name, text, file) for name, text in read_flags(file, is_group).items())
    yield from ((name, text, "") for name, text in typed if name != "config")


def _flags(command: str, argv: Sequence[str], types: dict[str, Any]) -> list[str]:
    """The command line with its config files spelt out, and every name checked."""
    flags = []
    for name, text, file in _given(argv, lambda name: any(option.startswith(f"{name}.") for option in types)):
        if name is None:
            flags.append(str(text))
            continue
        if name not in (*types, "help", "print_config"):
            near = difflib.get_close_matches(name, types, n=1)
            fix = f"did you mean {'' if file else '--'}{near[0]}?" if near else f"see `ovrl {command} --help`."
            raise OvrlError(f"`ovrl {command}` has no option {f'{name} (in {file})' if file else f'--{name}'}; {fix}")
        if text and types.get(name) in (int, int | None) and WHOLE_NUMBER.fullmatch(text):
            number = Decimal(text)  # `steps: 5e8`
            text = str(int(number)) if number == int(number) else text
        flags.append(f"--{name}" if text is None else f"--{name}={text}")
    return flags


class Leaf(NamedTuple):
    name: str
    """Dotted, as in its flag."""
    type: Any
    value: Any
    is_operational: bool


def leaves(config: Any, prefix: str = "") -> Iterator[Leaf]:
    """Each setting of a dataclass, or of its type."""
    for item in dataclasses.fields(config):
        value = getattr(config, item.name, None)
        nested = value if dataclasses.is_dataclass(value) else item.type
        if dataclasses.is_dataclass(nested):
            yield from leaves(nested, f"{prefix}{item.name}.")
        else:
            yield Leaf(prefix + item.name, item.type, value, item.metadata.get("operational", False))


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
    for name, _, value, is_operational in leaves(config):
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


def require_at_most(config: Any, **maximums: float) -> None:
    for name, maximum in maximums.items():
        value = getattr(config, name)
        if value is not None and not value <= maximum:
            raise OvrlError(f"{name} is {value}, but must be at most {maximum:,}; lower it.")
