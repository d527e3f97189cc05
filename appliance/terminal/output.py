"""Plain output: JSON lines on standard output, and warnings beside it."""

import json
import sys
from collections.abc import Iterable

import msgspec

from appliance.reports.wording import printable


def print_json(value: object) -> None:
    print_json_lines([value])


def print_json_lines(values: Iterable[object]) -> None:
    """In ASCII, so that no locale and no control character can spoil them."""
    sys.stdout.writelines(json.dumps(msgspec.to_builtins(value)) + "\n" for value in values)
    sys.stdout.flush()


def warn(warnings: Iterable[str]) -> None:
    start, end = ("\x1b[1;33m", "\x1b[0m") if sys.stderr.isatty() else ("", "")
    for warning in warnings:
        print(f"{start}WARNING: {printable(warning)}{end}", file=sys.stderr)
