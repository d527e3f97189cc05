"""Gives each study its label. A row counts only if it can mean one study and no other."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from appliance.errors import InputError
from export.validation.inventory import ExportedStudy
from export.validation.labels import Column, IdKind, LabelTable, read_answer

_ARCHIVE_SUFFIX = re.compile(r"(\.(zip|tar|tgz|gz|bz2|xz|7z|rar))+$")
#: How Excel saves a long number to CSV.
_ROUNDED = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE)
#: Of the studies that an ambiguous row may mean, this many are named.
_NAMED = 3

Studies = set[ExportedStudy]


@dataclass
class Pairing:
    #: Whether each study has an embolus.
    labels: dict[ExportedStudy, bool] = field(default_factory=dict)
    #: How the label file was read.
    readings: list[str] = field(default_factory=list)
    #: One sentence for each row and each study that is left out.
    problems: list[str] = field(default_factory=list)

    def describe(self) -> list[str]:
        counts = (
            f"Studies with a label: {len(self.labels)}, of which {sum(self.labels.values())} with an embolus."
        )
        return [*self.readings, counts]


def pair_labels(tables: Sequence[LabelTable], studies: Sequence[ExportedStudy]) -> Pairing:
    index, pairing = _Index(studies), Pairing()
    claims: dict[ExportedStudy, list[tuple[str, bool]]] = defaultdict(list)
    mentioned: Studies = set()
    for table in tables:
        if not (columns := _choose_columns(table, index)):
            pairing.problems.append(f"The table from {table.places[0]} on names none of the studies.")
            continue
        names = " and ".join(f"`{column.header}`" for column in columns)
        pairing.readings.append(f"Studies are named by {names}, and labelled by `{table.answers.header}`.")
        for row, place in enumerate(table.places):
            named = {column.cells[row]: found[row] for column, found in columns.items() if column.cells[row]}
            mentioned.update(*named.values())
            if problem := _problem(named, table.answers.cells[row]):
                pairing.problems.append(f"{place[0].upper()}{place[1:]} {problem}.")
            else:
                claims[_meant(named.values()).pop()].append(
                    (place, bool(read_answer(table.answers.cells[row])))
                )
    for study in studies:
        answers = {answer for _, answer in claims[study]}
        if len(answers) == 1:
            pairing.labels[study] = answers.pop()
        elif answers:
            places = ", ".join(place for place, _ in claims[study])
            pairing.problems.append(f"Study {study.name} is labelled both yes and no ({places}).")
        elif study.readable and study not in mentioned:
            pairing.problems.append(f"Study {study.name} has no label.")
    return pairing


def _meant(by_cell: Iterable[Studies]) -> Studies:
    """The studies that fit every cell of a row that fits any."""
    fitting = [studies for studies in by_cell if studies]
    return set.intersection(*fitting) if fitting else set()


def _problem(named: dict[str, Studies], answer: str) -> str | None:
    meant, cells = _meant(named.values()), ", ".join(named)
    if not named:
        return "names no study"
    if not any(named.values()):
        if any(map(_ROUNDED.fullmatch, named)):
            return f"({cells}) has lost digits in Excel; format the column as text, and enter it again"
        return f"({cells}) matches no study"
    if not meant:
        return f"({cells}) names different studies in different columns"
    if len(meant) > 1:
        examples = "; ".join(sorted(study.name for study in meant)[:_NAMED])
        return f"({cells}) fits {len(meant)} studies ({examples}); add a column of study UIDs"
    if read_answer(answer) is None:
        return (
            f"({cells}) says `{answer}`, which is neither yes nor no" if answer else f"({cells}) has no label"
        )
    return None


class _Index:
    """The studies by each of their names, with and without leading zeros."""

    def __init__(self, studies: Sequence[ExportedStudy]) -> None:
        self._names: dict[tuple[IdKind, str], dict[str, Studies]] = defaultdict(lambda: defaultdict(set))
        for study in studies:
            for kind, name in _names(study):
                if name:
                    self._names[kind, _without_zeros(name)][name].add(study)

    def look_up(self, column: Column) -> list[Studies]:
        """The studies that each cell may mean. What the header says that the cells are is tried first."""
        names = list(map(_normal, column.cells))
        written, found = set(names), []
        for name in names:
            studies = self._find(column.kind, name, written) if column.kind else set()
            studies = studies or {study for kind in IdKind for study in self._find(kind, name, written)}
            # A stray file that cannot be read does not make its folder two studies.
            found.append({study for study in studies if study.readable} or studies)
        return found

    def _find(self, kind: IdKind, name: str, written: set[str]) -> Studies:
        """`123` may have been `0123` before Excel saw it, unless another row still says `0123`."""
        spellings = self._names.get((kind, _without_zeros(name)), {})
        if name in spellings and name != _without_zeros(name):
            return spellings[name]
        fitting = (studies for other, studies in spellings.items() if other == name or other not in written)
        return {study for studies in fitting for study in studies}


def _names(study: ExportedStudy) -> Iterator[tuple[IdKind, str]]:
    yield IdKind.ACCESSION, _normal(study.accession)
    yield IdKind.STUDY_UID, _normal(study.study_uid)
    for folder in study.folders:
        for name in (folder.name, str(folder), "/".join(folder.parts[1:])):
            yield IdKind.FOLDER, _ARCHIVE_SUFFIX.sub("", _normal(name))
            yield IdKind.FOLDER, _normal(name)


def _normal(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("\\", "/").strip().rstrip("/")


def _without_zeros(name: str) -> str:
    return name.lstrip("0") or "0" if name.isdecimal() else name


def _choose_columns(table: LabelTable, index: _Index) -> dict[Column, list[Studies]]:
    """The columns that name the studies, each with the studies that its cells may mean."""
    found = {column: index.look_up(column) for column in table.identifiers}
    found = {column: studies for column, studies in found.items() if any(studies)}
    if len(found) < 2 or all(column.kind for column in found):
        return found
    # No header says which they are. Running numbers may fit folders' names by chance, so all must agree.
    counts = {column: sum(len(studies) == 1 for studies in rows) for column, rows in found.items()}
    likely = {column: rows for column, rows in found.items() if 2 * counts[column] >= max(counts.values())}
    if any(any(row) and not _meant(row) for row in zip(*likely.values(), strict=True)):
        headers = " and ".join(f"`{column.header}`" for column in likely)
        raise InputError(f"{headers} name different studies; say which is meant with --id-column")
    return likely
