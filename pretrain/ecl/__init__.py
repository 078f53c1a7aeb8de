"""Embodied contrastive learning: pretraining while exploring."""
