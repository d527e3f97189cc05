"""Plain output: JSON lines on standard output, and warnings beside it."""

import json
import sys
from collections.abc import Iterable

import msgspec

from appliance.results.wording import printable


def print_json(value: object) -> None:
    """One line, at once. In ASCII, so that no locale and no control character can spoil it."""
    print(json.dumps(msgspec.to_builtins(value)), flush=True)


def warn(warnings: Iterable[str]) -> None:
    start, end = ("\x1b[1;33m", "\x1b[0m") if sys.stderr.isatty() else ("", "")
    for warning in warnings:
        print(f"{start}WARNING: {printable(warning)}{end}", file=sys.stderr)
