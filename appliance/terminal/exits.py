"""How a command ends: a documented code and, for a fault, one sentence in place of a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum

import typer

from appliance.errors import ClotwatchError
from appliance.reports.wording import printable
from engines.errors import EngineError


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    NO_ENGINE = 3
    TRY_AGAIN = 75
    INTERRUPTED = 130
    CLOSED_PIPE = 141


def complain(sentence: str) -> None:
    with suppress(OSError):
        print(f"clotwatch: {printable(sentence)}", file=sys.stderr)


def explain(error: BaseException) -> ExitCode:
    """Say why the command could not go on, and return its exit code."""
    match error:
        case KeyboardInterrupt():
            complain("Interrupted.")
            return ExitCode.INTERRUPTED
        case BrokenPipeError():
            _discard_output()
            return ExitCode.CLOSED_PIPE
        case ClotwatchError():
            complain(str(error))
            return ExitCode.BAD_INPUT
        case EngineError():
            complain(str(error))
            return ExitCode.NO_ENGINE
        case ModuleNotFoundError(name=str(package)):
            complain(
                f"This command needs {package}; `pip install '.[train]'`, or '.[evaluate]' only to score."
            )
            return ExitCode.FAILED
        case OSError(strerror=str(cause)):
            _discard_output()
            complain(f"The system refused a read or a write ({cause}); check the disk and permissions.")
            return ExitCode.FAILED
        case _:
            from appliance.service.logs import locate

            complain(f"Internal error ({locate(error)}); please report it.")
            return ExitCode.FAILED


@contextmanager
def explained() -> Iterator[None]:
    """Around a command: any fault ends it with one sentence and its code."""
    try:
        yield
    except typer.Exit:
        raise
    except (Exception, KeyboardInterrupt) as error:
        raise typer.Exit(explain(error)) from error


def _discard_output() -> None:
    """Python flushes standard output at exit, which would fail in the same way."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
