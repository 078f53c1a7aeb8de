"""A user's `--config FILE`, read as the flags that it stands for."""

from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from ovrl.errors import OvrlError

MAX_CONFIG_BYTES = 1 << 20


def read_flags(file: str, is_group: Callable[[str], bool]) -> dict[str, str]:
    """Each setting's dotted name and its text. `is_group` tells the names that hold further settings."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise OvrlError(f"--config {file} is not a file; give the path of a YAML file.")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise OvrlError(f"--config {file} is over 1 MiB; give a YAML file of settings.")
    try:
        with path.open("rb") as stream:  # as bytes, so that a byte-order mark decides the encoding
            roots = [root for root in yaml.compose_all(stream, yaml.SafeLoader) if not _is_null(root)]
    except (yaml.YAMLError, RecursionError) as error:
        raise OvrlError(f"{file} is not valid YAML ({' '.join(str(error).split())}); repair it.") from error
    flags: dict[str, str] = {}
    for root in roots:
        for name, node in _settings(file, root, "", is_group):
            if name in flags:
                raise OvrlError(f"{file}, line {node.start_mark.line + 1}: {name} is set twice; keep one.")
            flags[name] = _text(node)
    return flags


def _settings(
    file: str, group: yaml.Node, prefix: str, is_group: Callable[[str], bool]
) -> Iterator[tuple[str, yaml.Node]]:
    if not isinstance(group, yaml.MappingNode):
        raise OvrlError(f"{file}, line {group.start_mark.line + 1}: expected settings; write them as `name: value`.")
    for key, node in group.value:
        name = prefix + _text(key)
        if not is_group(name):
            yield name, node
        elif not _is_null(node):
            yield from _settings(file, node, f"{name}.", is_group)


def _text(node: yaml.Node) -> str:
    if _is_null(node):
        return "null"
    return node.value if isinstance(node, yaml.ScalarNode) else yaml.serialize(node).strip()


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"
