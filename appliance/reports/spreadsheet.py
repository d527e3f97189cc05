"""Tables as CSV that a spreadsheet opens without running any of it."""

import csv
import re
from collections.abc import Iterable, Sequence
from io import StringIO

from appliance.reports.wording import printable

#: Where a formula could start. A spreadsheet that splits at semicolons starts a cell after each.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """In UTF-8, with the byte order mark that Excel needs to read it as such."""
    text = StringIO()
    csv.writer(text).writerows([header, *(map(_cell, row) for row in rows)])
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return _FORMULA.sub(r"\1'", printable(value)) if isinstance(value, str) else value
