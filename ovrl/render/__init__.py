"""Flat-shaded RGB, depth and instance ids for batches of cameras, on CPU or CUDA."""
