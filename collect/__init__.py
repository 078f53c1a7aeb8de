"""Scenes to shards; generated houses, episodes and demonstrations."""
