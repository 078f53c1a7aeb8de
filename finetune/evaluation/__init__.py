"""Scoring agents on episodes."""
