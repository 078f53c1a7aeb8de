"""Wavefront OBJ scans. trimesh parses the geometry; materials are read here, as it drops missing ones silently."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ovrl.errors import OvrlError
from ovrl.scenes.mesh import Material, Wrap
from ovrl.scenes.sources import check_triangle_count, read_side_file, read_source, side_file
from ovrl.scenes.surfaces import Contents, EncodedImage, Surface, at_corners, from_bottom_left

_LIBRARY = re.compile(rb"mtllib[ \t]+([^\r\n]*[^\s])")
_OPTION = re.compile(r"-(\w+)((?:\s+(?:on|off|[-+]?[\d.]+(?:e[-+]?\d+)?)(?=\s))+)\s+")


@dataclass
class _Definition:
    """One `newmtl` block."""

    library: Path
    colour: tuple[float, float, float] = (1.0, 1.0, 1.0)
    image: str | None = None
    wrap: Wrap = Wrap.REPEAT
    scale: tuple[float, ...] = (1.0, 1.0)
    offset: tuple[float, ...] = (0.0, 0.0)


def obj_side_files(path: Path) -> list[Path]:
    libraries = [side_file(path, name) for name in _library_names(path, read_source(path))]
    definitions = [each for file in libraries if file.is_file() for each in _parse(file, read_source(file)).values()]
    return libraries + [side_file(each.library, each.image) for each in definitions if each.image]


def read_obj(path: Path, appearance: bool) -> Contents:
    data = read_source(path)
    check_triangle_count(path, data.count(b"\nf"))
    definitions: dict[str, _Definition] = {}
    if appearance:
        for name in _library_names(path, data):
            definitions |= _parse(side_file(path, name), read_side_file(path, name, "material file"))
    contents = Contents()
    images: dict[Path, int] = {}
    for name, group in _read_groups(path, data):
        faces_T3 = group["faces"]
        corners_T33 = at_corners(path, group["vertices"][:, :3], faces_T3).astype(np.float32)
        if not appearance:
            contents.surfaces.append(Surface(corners_T33))
            continue
        # An export with one material often leaves out `usemtl`.
        definition = next(iter(definitions.values())) if not name and len(definitions) == 1 else definitions.get(name)
        if definition is None:
            if name and definitions:
                contents.warnings.append(f"{path} uses the material {name!r}, which no .mtl defines, so it is white.")
            definition = _Definition(path)
        texture = uvs_T32 = colours_T33 = None
        if definition.image:
            file = side_file(definition.library, definition.image)
            if file not in images:
                images[file] = len(contents.images)
                image = read_side_file(definition.library, definition.image, "texture")
                contents.images.append(EncodedImage(str(file), image))
            texture = images[file]
            if (uvs_V2 := group["visual"].uv) is not None:
                uvs_V2 = uvs_V2[:, :2] * definition.scale + definition.offset
                uvs_T32 = from_bottom_left(at_corners(path, uvs_V2, faces_T3))
        elif "vertex_colors" in group:
            colours_V3 = group["vertex_colors"][:, :3]
            colours_T33 = at_corners(path, colours_V3 / (255 if colours_V3.max() > 1.5 else 1), faces_T3)
            colours_T33 = colours_T33.astype(np.float32)
        # Scanners write any Kd, black too, beside the picture that they mean to be shown.
        colour = definition.colour if texture is None and colours_T33 is None else (1.0, 1.0, 1.0)
        contents.materials.append(Material(texture, colour, (definition.wrap, definition.wrap)))
        contents.surfaces.append(Surface(corners_T33, len(contents.materials) - 1, uvs_T32, colours_T33))
    return contents


def _text(data: bytes) -> str:
    """Decoded as file names are, so that names in any encoding find their files."""
    return data.decode("utf-8-sig", "surrogateescape")


def _library_names(path: Path, data: bytes) -> list[str]:
    names: list[str] = []
    for match in _LIBRARY.finditer(data):
        if b"#" not in data[data.rfind(b"\n", 0, match.start()) + 1 : match.start()]:
            line = _text(match[1]).strip('"')
            # One name with spaces in it, or several names.
            names += [line] if side_file(path, line).is_file() else re.split(r"(?<=\.mtl)\s+", line)
    return list(dict.fromkeys(names))


def _parse(library: Path, data: bytes) -> dict[str, _Definition]:
    definitions = {}
    current = _Definition(library)
    for line in _text(data).splitlines():
        keyword, rest = [*line.strip().split(None, 1), "", ""][:2]
        try:
            if keyword == "newmtl":
                current = definitions[" ".join(rest.split())] = _Definition(library)
            elif keyword.lower() == "kd":
                red, green, blue = (float(part) for part in (rest.partition("#")[0].split() * 3)[:3])
                current.colour = (red, green, blue)
            elif keyword.lower() == "map_kd":
                while option := _OPTION.match(rest):
                    rest, values = rest[option.end() :], option[2].split()
                    if option[1] == "clamp" and values == ["on"]:
                        current.wrap = Wrap.CLAMP
                    elif option[1] == "s":
                        current.scale = (*map(float, values), 1.0)[:2]
                    elif option[1] == "o":
                        current.offset = (*map(float, values), 0.0)[:2]
                current.image = rest.strip('"')
        except ValueError as error:
            raise OvrlError(f"{library} has the line {line.strip()[:80]!r}; write its numbers as in 0.5.") from error
    return definitions


def _read_groups(path: Path, data: bytes) -> list[tuple[str, dict[str, Any]]]:
    """Each material's name ("" for none) and trimesh's arrays for its faces."""
    from trimesh.exchange.obj import load_obj

    names = {"": 0}

    def numbered(match: re.Match[str]) -> str:
        return f"\nusemtl m{names.setdefault(' '.join(match[1].split()), len(names))}"

    try:
        # trimesh is shown numbered materials without images, so that it tells which one each group has.
        text = re.sub(r"\nusemtl\b(.*)", numbered, _tidy(_text(data)))
        library: Any = {"materials": "".join(f"newmtl m{number}\n" for number in names.values())}
        source = io.BytesIO(f"mtllib materials\nusemtl m0{text}".encode(errors="replace"))
        groups = list(load_obj(source, resolver=library).get("geometry", {}).values())
        for group in groups:
            if np.shape(group["faces"])[1] > 3:
                polygons = group["faces"]
                fans = [polygons[:, [0, corner, corner + 1]] for corner in range(1, polygons.shape[1] - 1)]
                group["faces"] = np.concatenate(fans)
            if group["faces"].shape[1] != 3 or group["vertices"].shape[1] < 3:
                raise ValueError("a face or a vertex is incomplete")
        return [(list(names)[int(group["visual"].material.name[1:])], group) for group in reversed(groups)]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = " ".join(str(error).split())
        raise OvrlError(f"{path} is truncated or is not valid OBJ ({cause}); download or export it again.") from error


def _tidy(text: str) -> str:
    """Rewrite what trimesh would misread: tabs, indents, comments, and indices that count backwards."""
    text = "\n" + text.replace("\r\n", "\n").replace("\r", "\n").replace("\t", " ").replace("\\\n", " ")
    text = re.sub(r"\n +", "\n", text)
    text = re.sub(r" #.*|\n#.*|\nmtllib.*", "", text)
    last_face = text[text.rfind("\nf ") :].split("\n")[1].split()[1:] if "\nf " in text else ["1"] * 3
    if len(last_face) < 3 or len({corner.rstrip("/").count("/") for corner in last_face}) > 1:
        raise ValueError("its last face is cut short")
    if not re.search(r"\nf [^\n-]*-", text):
        return text
    counts = {"v": 0, "vt": 0, "vn": 0}
    lines = text.split("\n")
    for number, line in enumerate(lines):
        keyword, _, rest = line.partition(" ")
        if keyword in counts:
            counts[keyword] += 1
        elif keyword == "f":
            lines[number] = " ".join(["f", *(_absolute(corner, counts) for corner in rest.split())])
    return "\n".join(lines)


def _absolute(corner: str, counts: dict[str, int]) -> str:
    parts = corner.split("/")
    for place, count in zip(range(len(parts)), counts.values(), strict=False):
        if parts[place].startswith("-"):
            if count + int(parts[place]) < 0:
                raise ValueError(f"the corner {corner} counts back past the first vertex")
            parts[place] = str(count + 1 + int(parts[place]))
    return "/".join(parts)
