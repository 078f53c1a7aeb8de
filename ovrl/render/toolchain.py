"""What Triton and torch.compile need at run time, checked before they fail with a compiler's traceback."""

import os
import shutil
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ovrl.errors import OvrlError


@cache
def check_triton() -> None:
    """Raise unless Triton is installed and can build its launcher, which is a C extension."""
    if find_spec("triton") is None:
        raise OvrlError("the GPU needs Triton, which is not installed; install torch's CUDA build, or use the CPU.")
    check_compiler("Triton", "CC", ["gcc", "clang"])


def check_compiler(user: str, variable: str, usual: list[str]) -> None:
    """Raise unless there is Python.h, and the compiler that `variable` names or one of the `usual` ones."""
    compilers = os.environ.get(variable, "").split()[:1] or usual
    if not any(map(shutil.which, compilers)):
        raise OvrlError(
            f"{user} needs a C compiler, but {' or '.join(compilers)} was not found; "
            f"run `apt install build-essential` (Fedora: `dnf install gcc-c++`), or set {variable}."
        )
    if not (header := Path(sysconfig.get_path("include", "posix_prefix")) / "Python.h").is_file():
        version = sysconfig.get_python_version()
        raise OvrlError(
            f"{user} needs {header}, which is missing; "
            f"run `apt install python{version}-dev` (Fedora: `dnf install python{version}-devel`)."
        )
