"""The `ovrl` command. Subcommands come from entry points, so that the library imports no stage."""

import signal
import sys
from contextlib import suppress
from importlib.metadata import entry_points, version
from typing import NoReturn

from ovrl.errors import OvrlError, causes
from ovrl.faults import explaining
from ovrl.files import discard
from ovrl.signals import Terminated, stopping_like_ctrl_c


def main(argv: list[str] | None = None) -> None:
    name, *options = (sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        with stopping_like_ctrl_c(), explaining():
            try:
                _run(name, options)
            finally:
                sys.stdout.flush()  # here, where a closed pipe or a full disk can still be explained
    except BaseException as error:
        # Libraries turn an interruption into errors of their own: Lightning into an exit, an import into ImportError.
        stops = [each for each in causes(error) if isinstance(each, KeyboardInterrupt)]
        if stops and isinstance(stops[-1], Terminated):
            _fail("stopped; run the same command to resume.", Terminated.STATUS)
        if stops:
            _fail("interrupted; run the same command to resume.", 128 + signal.SIGINT)
        if isinstance(error, OvrlError):
            _fail(str(error))
        if isinstance(error, BrokenPipeError):
            _fail("the output was closed before the end; to resume, leave out `| head`.", 128 + signal.SIGPIPE)
        raise


def _run(name: str, options: list[str]) -> None:
    commands = {entry.name: entry for entry in entry_points(group="ovrl.commands")}
    if name in ("-h", "--help"):
        print("usage: ovrl COMMAND [options]    (ovrl COMMAND --help lists them)\n")
        for command, entry in commands.items():
            print(f"  {command:10}{entry.load().__doc__.splitlines()[0]}")
    elif name == "--version":
        print(version("ovrl"))
    elif name in commands:
        commands[name].load()(options)
    else:
        raise OvrlError(f"there is no command {name!r}; choose from {', '.join(commands)}.")


def _fail(message: str, status: int = 1) -> NoReturn:
    with suppress(OSError):
        print("ovrl:", " ".join(message.splitlines()), file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            discard(stream)
    sys.exit(status)
