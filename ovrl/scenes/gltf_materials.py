"""glTF materials as Habitat shades scans: one colour times one texture."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.scenes.gltf_file import GltfFile, Json
from ovrl.scenes.mesh import Material, Wrap
from ovrl.scenes.surfaces import Contents, EncodedImage

IMAGE_EXTENSIONS = ("GOOGLE_texture_basis", "KHR_texture_basisu", "EXT_texture_webp")
WRAPS = {10497: Wrap.REPEAT, 33071: Wrap.CLAMP, 33648: Wrap.MIRROR}
NEAREST, LINEAR = 9728, 9729


@dataclass(frozen=True)
class Binding:
    """How a primitive uses a material."""

    material: int = 0
    """Index into `Contents.materials`."""
    uv_attribute: str | None = None
    uv_transform_23: NDArray[np.float32] | None = None


@dataclass
class MaterialTable:
    """Adds to `contents` only the materials and images that some primitive uses."""

    file: GltfFile
    contents: Contents
    _bindings: dict[int, Binding] = field(default_factory=dict)
    _images: dict[int, int] = field(default_factory=dict)

    def bind(self, index: int | None) -> Binding:
        if index is None:
            return Binding()
        if index not in self._bindings:
            self._bindings[index] = self._add_material(self.file.item("materials", index))
        return self._bindings[index]

    def _add_material(self, description: Json) -> Binding:
        factor, reference = _visible_layer(description)
        red, green, blue = (float(channel) for channel in factor[:3])
        if not math.isfinite(red + green + blue):
            raise ValueError(f"a material has the colour {factor}")
        colour = (red, green, blue)
        materials = self.contents.materials
        if reference is None:
            materials.append(Material(colour=colour))
            return Binding(len(materials) - 1)
        texture = self.file.item("textures", reference["index"])
        sampler = self.file.item("samplers", texture["sampler"]) if "sampler" in texture else {}
        materials.append(
            Material(
                texture=self._add_image(texture),
                colour=colour,
                wrap=(WRAPS[sampler.get("wrapS", 10497)], WRAPS[sampler.get("wrapT", 10497)]),
                nearest=sampler.get("magFilter") == NEAREST,
                mipmaps=sampler.get("minFilter") not in (NEAREST, LINEAR),
            )
        )
        transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
        uv_set = transform.get("texCoord", reference.get("texCoord", 0))
        return Binding(len(materials) - 1, f"TEXCOORD_{uv_set}", _uv_matrix(transform) if transform else None)

    def _add_image(self, texture: Json) -> int:
        extensions = texture.get("extensions", {})
        index = next((extensions[name] for name in IMAGE_EXTENSIONS if name in extensions), texture).get("source")
        if index is None:
            held = f" only by {sorted(extensions)}" if extensions else " by nothing"
            raise OvrlError(f"{self.file.path} has a texture whose image is given{held}; export it as JPEG or PNG.")
        if index not in self._images:
            image = self.file.item("images", index)
            uri = image.get("uri") or "data:"
            data = self.file.view(image["bufferView"]) if "bufferView" in image else self.file.read_uri(uri, "texture")
            name = index if uri.startswith("data:") else repr(uri)
            self._images[index] = len(self.contents.images)
            self.contents.images.append(EncodedImage(f"Image {name} of {self.file.path}", data))
        return self._images[index]


def _visible_layer(material: Json) -> tuple[list[float], Json | None]:
    """The colour factor and texture reference that hold the picture."""
    base = material.get("pbrMetallicRoughness", {})
    factor, reference = base.get("baseColorFactor", [1, 1, 1]), base.get("baseColorTexture")
    glossy = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness")
    if glossy and reference is None and ("diffuseTexture" in glossy or not base):
        factor, reference = glossy.get("diffuseFactor", [1, 1, 1]), glossy.get("diffuseTexture")
    # Exporters without KHR_materials_unlit make a scan unlit by emitting its picture from a black surface.
    glow = material.get("emissiveFactor", [0, 0, 0])
    if any(glow) and (not any(factor[:3]) or (reference is None and "emissiveTexture" in material)):
        return glow, material.get("emissiveTexture")
    return factor, reference


def _uv_matrix(transform: Json) -> NDArray[np.float32]:
    (offset_u, offset_v), (scale_u, scale_v) = transform.get("offset", (0, 0)), transform.get("scale", (1, 1))
    cos, sin = math.cos(transform.get("rotation", 0)), math.sin(transform.get("rotation", 0))
    return np.array([[cos * scale_u, sin * scale_v, offset_u], [-sin * scale_u, cos * scale_v, offset_v]], np.float32)
