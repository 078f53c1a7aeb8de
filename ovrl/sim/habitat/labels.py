"""The annotations that habitat-sim can draw: HM3D-Semantics, Gibson's from 3D Scene Graph, and MP3D's."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.scenes.semantics import has_semantics, read_instances, semantic_paths
from ovrl.scenes.sources import check_source, read_source

MP3D_SUFFIX, GIBSON_SUFFIX = ".house", ".scn"
MP3D_HEADER = "ASCII 1.1"
MP3D_UNKNOWN = ("", "void", "unlabeled")
MAX_ID = 65_535  # habitat-sim keeps ids in 16 bits


class Annotations(NamedTuple):
    mesh: Path
    descriptor: Path

    @property
    def counts_from_zero(self) -> bool:
        """MP3D's first object is 0, which frames keep for "unknown". Its ids are given out one higher."""
        return self.descriptor.suffix == MP3D_SUFFIX


def find_annotations(scene: Path) -> Annotations | None:
    if has_semantics(scene):
        return Annotations(*semantic_paths(scene))
    mesh = scene.with_name(f"{scene.stem}_semantic.ply")
    for descriptor in map(scene.with_suffix, (MP3D_SUFFIX, GIBSON_SUFFIX)):
        if mesh.is_file() and descriptor.is_file():
            return Annotations(mesh, descriptor)
    return None


def read_labels(scene: Path) -> dict[int, str]:
    check_source(scene)
    annotations = find_annotations(scene)
    if annotations is None:
        files = f"{semantic_paths(scene)[0].name} with its .txt, or {scene.stem}_semantic.ply with a .scn or .house"
        raise OvrlError(f"{scene} has no semantic labels beside it; download {files}, or use annotated scenes.")
    check_source(annotations.mesh)
    path = annotations.descriptor
    parse = {MP3D_SUFFIX: _mp3d_labels, GIBSON_SUFFIX: _gibson_labels}.get(path.suffix)
    try:
        if parse:
            labels = parse(read_source(path).decode("utf-8-sig"))
        else:
            labels = {key: instance.category for key, instance in read_instances(scene).items()}
    except (LookupError, TypeError, ValueError) as error:
        raise OvrlError(f"{path} is not a valid {path.suffix} file ({error!r:.80}); download it again.") from error
    if max(labels, default=0) > MAX_ID:
        raise OvrlError(f"{path} has the id {max(labels):,}, over habitat-sim's limit of {MAX_ID:,}; renumber it.")
    return labels


def id_table(named_ids: Iterable[int]) -> NDArray[np.int32]:
    """Indexed by a drawn id, it keeps the named ones and gives 0 for the rest.

    habitat-sim invents ids for colours that HM3D does not list, and draws MP3D's unlabelled faces as 65,535.
    """
    table, ids = np.zeros(MAX_ID + 2, np.int32), list(named_ids)
    table[ids] = ids
    return table


def _gibson_labels(text: str) -> dict[int, str]:
    return {int(item["id"]): str(item["class_"]) for item in json.loads(text)["objects"] if item["id"] > 0}


def _mp3d_labels(text: str) -> dict[int, str]:
    """A `C` line ends a category with its mpcat40 name; an `O` line gives an object's index, region and category."""
    header, *lines = text.splitlines()
    if MP3D_HEADER not in header:
        raise ValueError(f"the first line is not {MP3D_HEADER}")
    rows = [line.split() for line in lines if line.startswith(("C ", "O "))]
    names = {-1: ""} | {int(row[1]): row[5] for row in rows if row[0] == "C"}
    labels = {int(row[1]) + 1: names[int(row[3])] for row in rows if row[0] == "O"}
    return {key: name for key, name in labels.items() if key > 0 and name not in MP3D_UNKNOWN}
