"""Detour files, baking, paths and steps."""
