"""Reads a CSV file or a workbook as rows of text."""

import csv
from collections import Counter
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import chardet
from python_calamine import CalamineError, CalamineWorkbook

from appliance.errors import InputError

MAX_BYTES = 32 << 20
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
#: Excel's own. A comma comes last, since it is also a decimal mark.
_SEPARATORS = "\t;|,"
#: Those that Excel saves text in.
_CODE_PAGES = (932, 949, *range(1250, 1259))
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "gb18030", "big5hkscs", *(f"cp{page}" for page in _CODE_PAGES))


@dataclass(frozen=True)
class Sheet:
    #: It is empty if the file has only one.
    name: str
    #: The rows that are not empty, by the number that Excel shows. All have the same length.
    rows: dict[int, list[str]]


def read_sheets(path: Path) -> list[Sheet]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB; keep only the labels in it")
        tables = _read_workbook(path) if path.suffix.lower() in _WORKBOOKS else {"": _read_csv(path)}
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror or error}); check --labels") from error
    except (CalamineError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({error}); save it again as xlsx or CSV") from error
    sheets = {name: rows for name, table in tables.items() if (rows := _filled_rows(table))}
    return [Sheet(name if len(sheets) > 1 else "", rows) for name, rows in sheets.items()]


def _read_workbook(path: Path) -> dict[str, list[list[str]]]:
    with CalamineWorkbook.from_path(path) as workbook:
        sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names)
        return {
            sheet.name: [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
            for sheet in sheets
        }


def _as_text(cell: object) -> str:
    """A workbook keeps every number as a float."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _read_csv(path: Path) -> list[list[str]]:
    data = path.read_bytes()
    encoding = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is neither text nor named as a workbook; save it as xlsx or CSV UTF-8")
    text = data.decode(encoding, "replace")
    tables = (list(csv.reader(StringIO(text, newline=""), delimiter=mark)) for mark in _SEPARATORS)
    return max(tables, key=_rows_of_one_width)


def _rows_of_one_width(table: list[list[str]]) -> int:
    """The right separator splits the most rows alike. `csv.Sniffer` is misled by a title."""
    return max(Counter(len(row) for row in table if len(row) > 1).values(), default=0)


def _filled_rows(table: list[list[str]]) -> dict[int, list[str]]:
    """A leading apostrophe is how a spreadsheet marks a cell as text."""
    width = max(map(len, table), default=0)
    return {
        number: [cell.strip().removeprefix("'") for cell in row] + [""] * (width - len(row))
        for number, row in enumerate(table, 1)
        if any(map(str.strip, row))
    }
