"""Settings, run folders, progress and metrics."""
