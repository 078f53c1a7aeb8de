"""Presets, as YAML."""
