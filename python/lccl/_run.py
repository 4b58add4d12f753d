"""The script lccl-run. It becomes its command, so signals and the exit status are the command's."""

import os
import signal
import sys
from importlib.util import find_spec

from lccl._jax import LIBRARY

USAGE = """usage: lccl-run COMMAND [ARGUMENT...]

Runs COMMAND so that the CPU collectives of JAX and PyTorch are LCCL's instead of Gloo's, in it and
in the processes that it starts. Put it after a launcher that reaches other hosts."""


def _library_path() -> str:
    """It is beside the extension, which in an editable install is not beside this file."""
    extension = find_spec("lccl._native")
    assert extension and extension.origin
    return os.path.join(os.path.dirname(os.path.abspath(extension.origin)), LIBRARY)


def main() -> int:
    command = sys.argv[1:]
    if command[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    if command[:1] == ["--"]:
        del command[0]
    if not command or not command[0] or command[0].startswith("-"):
        print(f"lccl-run: give a command; there are no flags\n{USAGE}", file=sys.stderr)
        return 2

    os.environ.update(LCCL_REPLACE_GLOO="1", MPITRAMPOLINE_LIB=_library_path())
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores them, and exec would keep that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"lccl-run: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126  # as a shell does
