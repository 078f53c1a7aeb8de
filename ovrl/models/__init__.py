"""Backbones, policies, augmentation and weight files."""
