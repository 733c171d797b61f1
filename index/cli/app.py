"""The entry point: running a command, and turning the way it ends into an exit code.

This module imports nothing slow, so that Ctrl-C is handled from the first moments.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from index.cli.signals import SIGNALLED, handling

_FAILED, _MISUSED = 1, 2
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `bitstrata` with these arguments, by default the process's, and return the exit code."""
    signals: list[int] = []

    def unwind(number: int) -> NoReturn:
        signals.append(number)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(SIGNALLED + number)

    try:
        run = _prepare_process() if arguments is None else _prepare(list(arguments))
        from index.cli.output.notes import showing_notes

        # SIGTERM unwinds a command as Ctrl-C does, so that files and workers are cleared away.
        with handling([signal.SIGINT, signal.SIGTERM], unwind), showing_notes():
            run()
    except KeyboardInterrupt:
        return SIGNALLED + signal.SIGINT
    except BrokenPipeError:
        pass  # The reader has all that it wants.
    except Exception as error:
        if signals:  # A library that is interrupted as it loads raises an error of its own.
            return SIGNALLED + signals[0]
        if getattr(error, "exit_code", None) == _MISUSED:  # One of Click's.
            return _complain(_MISUSED, *_usage(error))
        if (lines := _failure(error)) is None:
            raise
        return _complain(_FAILED, *lines)
    finally:
        _drop_unwritten()
    return 0


def _prepare(arguments: list[str]) -> Callable[[], None]:
    from index.cli.parser import prepare

    return prepare(arguments)


def _prepare_process() -> Callable[[], None]:
    # Parsed JSON is many small objects with no cycles, so frequent garbage collection is waste.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # NumPy would start a thread on every core for linear algebra, which no command uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # An extension module that is interrupted while it loads prints a traceback of its own. There is
    # nothing to clear away yet, so the process just ends.
    with handling([signal.SIGINT], lambda number: os._exit(SIGNALLED + number)):
        run = _prepare(sys.argv[1:])
    gc.freeze()  # The modules last as long as the process, so no collection need visit them.
    return run


def _failure(error: Exception) -> list[str] | None:
    """Return the lines that tell the user of an error, or None if the error is a bug."""
    from concurrent.futures import BrokenExecutor

    from pyarrow import ArrowException

    from index import BitmapScanError, InputError, QueryError
    from index.cli.errors import CommandError
    from index.errors import FailedFilesError
    from index.render.sinks import OutputError
    from persist import PersistError

    if isinstance(error, MemoryError):
        return [str(error) if "memory" in str(error) else f"out of memory: {error}".strip(": ")]
    if isinstance(error, FailedFilesError):
        return list(error.args)
    if isinstance(error, QueryError):
        # The further lines point at the place in the filter, and correct it.
        return [*str(error).split("\n"), *getattr(error, "__notes__", ())]
    ours = CommandError | OutputError | InputError | PersistError | BitmapScanError
    others = BrokenExecutor | ArrowException | UnicodeError | OSError
    return [str(error)] if isinstance(error, ours | others) else None


def _usage(error: Any) -> list[str]:
    command = error.ctx.command_path if error.ctx else "bitstrata"
    return [error.format_message(), f"Usage and examples: {command} --help"]


def _complain(code: int, first: str, *rest: str) -> int:
    from index.cli.output.streams import note

    with suppress(OSError):
        note(f"error: {first}", *rest)
    return code


def _drop_unwritten() -> None:
    """Keep Python from trying again at exit what a closed pipe or a full disk has refused."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())
