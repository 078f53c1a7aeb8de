"""Writing and reading datasets of frames."""
