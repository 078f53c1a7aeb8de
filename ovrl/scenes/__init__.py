"""Reading meshes, textures and semantics; finding datasets."""
