"""The `polconf` command. Each module of `commands` adds its own to the app."""

import gc
import signal
from typing import NoReturn


def main() -> NoReturn:
    # There is nothing to clean up yet, and Ctrl-C inside an import would show a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Imports make many objects and no garbage.
    gc.disable()
    from polconf.cli.running import run_process

    gc.freeze()
    gc.enable()
    run_process()
