"""Shards to an encoder."""
