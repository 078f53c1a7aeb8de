"""The one error that users are meant to read."""


class OvrlError(Exception):
    """Bad input or a missing prerequisite. The message is one line: the cause, then the fix."""
