"""The `ovrl` command. Subcommands come from entry points, so that the library imports no stage."""

import errno
import sys
from importlib.metadata import entry_points, version
from typing import NoReturn

from ovrl.errors import OvrlError

INTERRUPTED = 130


def main(argv: list[str] | None = None) -> None:
    name, *options = (sys.argv[1:] if argv is None else argv) or ["--help"]
    commands = {entry.name: entry for entry in entry_points(group="ovrl.commands")}
    try:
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
    except OvrlError as error:
        _fail(str(error))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _fail(f"{error}; free some space and run the same command to resume.")
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOENT, errno.ENOTDIR, errno.EISDIR):
            _fail(f"{error}; check the path and its permissions.")
        raise
    except KeyboardInterrupt:
        _fail("interrupted; run the same command to resume.", INTERRUPTED)


def _fail(message: str, status: int = 1) -> NoReturn:
    print("ovrl:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(status)
