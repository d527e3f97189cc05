"""Finds the header and the answers in a hospital's label file, in whatever language it is written."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile
from pathlib import Path

from appliance.errors import InputError
from export.validation.sheets import Sheet, read_sheets


class IdKind(StrEnum):
    """What names a study."""

    ACCESSION = "accession number"
    STUDY_UID = "study UID"
    FOLDER = "folder name"


def _plain(text: str) -> str:
    """In lower case, without accents, and with single spaces between its words."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(letters.casefold().replace("_", " ").split())


def _words(listed: str) -> set[str]:
    return set(map(_plain, listed.split(",")))


#: Excel writes TRUE and FALSE in the user's language.
_YES = _words(
    "1,1.0,+,y,yes,true,pos,positive,present,pe,ja,j,wahr,waar,sant,sand,sann,positiv,positief,oui,vrai,"
    "positif,sí,sim,verdadero,verdadeiro,vero,positivo,kyllä,tosi,tak,prawda,ano,pravda,igen,igaz,evet,"
    "doğru,da,да,истина,ναι,はい,あり,有,是,예"  # noqa: RUF001
)
_NO = _words(
    "0,0.0,n,no,false,neg,negative,absent,no pe,nein,nee,nej,nei,falsch,onwaar,falskt,falsk,usann,negativ,"
    "negatief,non,faux,négatif,não,falso,negativo,ei,epätosi,nie,fałsz,ne,nepravda,nem,hamis,hayır,"  # noqa: RUF001
    "yanlış,nu,нет,ложь,όχι,いいえ,なし,無,无,否,아니오"  # noqa: RUF001
)
_ID_HEADERS = {
    IdKind.ACCESSION: re.compile(r"acces|acesso|akzession|zugangs|auftrags|\bacc\b"),
    IdKind.STUDY_UID: re.compile(r"^(?!.*(series|sop|patient)).*uid\b"),
    IdKind.FOLDER: re.compile(r"folder|director|ordner|verzeichnis|carpeta|cartella|\bpath\b"),
}
#: The first of these that fits a column of yes and no decides.
_ANSWER_HEADERS = (
    re.compile(r"(has )?(pe|pte|lae|le|ep|tep|label|truth|(pulmonary |lungen)?embol\w*)\??$"),
    re.compile(r".*(\b(pe|pte|lae|ep|tep)\b|embol|label|truth|reference)"),
)


@dataclass(frozen=True)
class Column:
    header: str
    #: What its header says that it holds, if it says.
    kind: IdKind | None
    cells: tuple[str, ...]


@dataclass(frozen=True)
class LabelTable:
    #: Where each row is, such as "row 7".
    places: tuple[str, ...]
    answers: Column
    #: The columns that may name the studies.
    identifiers: tuple[Column, ...]


def read_answer(cell: str) -> bool | None:
    """Whether the cell says that there is an embolus. None if it says neither yes nor no."""
    word = _plain(cell)
    return True if word in _YES else False if word in _NO else None


def read_labels(
    path: Path, id_column: str | None = None, label_column: str | None = None
) -> list[LabelTable]:
    """One table for each sheet that holds labels. A column is named by its header or by its letter."""
    tables = [table for sheet in read_sheets(path) if (table := _table(sheet, id_column, label_column))]
    if not tables:
        asked = " and ".join(f"`{name}`" for name in (id_column, label_column) if name)
        raise InputError(
            f"{path} has no sheet with labels in {asked}; check the column's header or letter"
            if asked
            else f"{path} holds no labels; it needs a column that names each study, and one of yes/no or 1/0"
        )
    return tables


def _table(sheet: Sheet, id_column: str | None, label_column: str | None) -> LabelTable | None:
    header_at = _find_header(sheet)
    body = {number: row for number, row in sheet.rows.items() if number > header_at}
    columns = {}
    for index, cells in enumerate(zip(*body.values(), strict=True)):
        header = sheet.rows[header_at][index] if header_at else ""
        columns[_letter(index)] = Column(header or f"column {_letter(index)}", _kind(header), cells)
    chosen_ids = _named(columns, id_column) if id_column else None
    free = [column for column in columns.values() if column is not chosen_ids and not column.kind]
    answers = _named(columns, label_column) if label_column else _find_answers(free)
    others = [column for column in columns.values() if column is not answers and any(column.cells)]
    if answers is None or not others or (id_column and not chosen_ids):
        return None
    identifiers = [chosen_ids] if chosen_ids else [column for column in others if column.kind] or others
    of_sheet = f" of {sheet.name}" if sheet.name else ""
    return LabelTable(tuple(f"row {number}{of_sheet}" for number in body), answers, tuple(identifiers))


def _find_header(sheet: Sheet) -> int:
    """The number of the header's row, or 0. It lies below any title, and above the first label."""
    wide = ((number, row) for number, row in sheet.rows.items() if sum(map(bool, row)) > 1)
    above = dict(takewhile(lambda numbered: not _is_label(numbered[1]), wide))

    def likeness(number: int) -> tuple[bool, bool, int]:
        return any(map(_kind, above[number])), not re.search(r"\d", "".join(above[number])), number

    return max(above, key=likeness, default=0)


def _is_label(row: list[str]) -> bool:
    """A header may itself read as an answer, such as "PE" or "No"."""
    answers = {_plain(cell) for cell in row if read_answer(cell) is not None}
    if any(map(_kind, row)):
        return False
    return bool(answers if re.search(r"\d", "".join(row)) else answers - {"pe", "positive"})


def _kind(header: str) -> IdKind | None:
    if re.search(r"\d", header):
        return None
    return next((kind for kind, pattern in _ID_HEADERS.items() if pattern.search(_plain(header))), None)


def _letter(index: int) -> str:
    return (_letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _named(columns: dict[str, Column], name: str) -> Column | None:
    by_header = (column for column in columns.values() if _plain(column.header) == _plain(name))
    return next(by_header, columns.get(name.upper()))


def _find_answers(columns: Sequence[Column]) -> Column | None:
    """The one column of yes and no. Of several, only a header can tell which is about emboli."""
    shares = {column: _answered_share(column) for column in columns}
    fitting = [column for column in columns if shares[column] > 0.5]
    for pattern in _ANSWER_HEADERS:
        if named := [column for column in columns if shares[column] and pattern.match(_plain(column.header))]:
            fitting = named
            break
    if len(fitting) > 1:
        headers = ", ".join(f"`{column.header}`" for column in fitting)
        raise InputError(f"the labels could be in any of {headers}; name the column with --label-column")
    return fitting[0] if fitting else None


def _answered_share(column: Column) -> float:
    filled = list(filter(None, column.cells))
    return sum(read_answer(cell) is not None for cell in filled) / max(len(filled), 1)
