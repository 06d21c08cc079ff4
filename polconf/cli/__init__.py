"""The `polconf` command. Each module of `commands` adds its own to the app."""

import gc
import os
import signal
import sys
from typing import NoReturn

_DIE_WITH_PARENT = 1
OVER_THE_CAP = "There is not enough memory under this process's cap. Raise it."


def main() -> NoReturn:
    # There is nothing to clean up yet, and Ctrl-C inside an import would show a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if is_memory_capped():
        _run_watched()
    _run()


def is_memory_capped() -> bool:
    if sys.platform != "linux":
        return False
    import resource

    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return any(cap != resource.RLIM_INFINITY for cap in caps)


def _run_watched() -> NoReturn:
    """Native code that is refused memory aborts, or exits with the 1 of a failed gate."""
    import mmap

    ended = mmap.mmap(-1, 1)
    if not (child := os.fork()):
        try:
            import ctypes

            ctypes.CDLL(None).prctl(_DIE_WITH_PARENT, signal.SIGKILL)
            _run()
        except SystemExit:
            ended[0] = True
            raise
        except BaseException:
            os._exit(2)
    stops = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    received = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        os.kill(child, number)

    for stop in (stop for stop in stops if signal.getsignal(stop) != signal.SIG_IGN):
        signal.signal(stop, pass_on)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if received:
        sys.exit(130)
    if ended[0] and status >= 0 and status != 130:
        sys.exit(status)
    print(f"polconf: {OVER_THE_CAP}", file=sys.stderr)
    sys.exit(2)


def _run() -> NoReturn:
    # Imports make many objects and no garbage.
    gc.disable()
    from polconf.cli.running import run_process

    gc.freeze()
    gc.enable()
    run_process()
