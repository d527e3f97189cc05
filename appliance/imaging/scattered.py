"""Joins the files of one scan to each of which an anonymiser gave UIDs of its own.

Taken at their word, they would be hundreds of series of one slice each.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

from appliance.domain.identity import is_unique
from appliance.imaging.header import Header
from appliance.imaging.identity import digest

_REMEDY = "export it again, or have the anonymiser treat all files of a series alike"


@dataclass(frozen=True)
class Joined:
    headers: list[Header]
    #: Why the files cannot be trusted to be one scan, if they cannot.
    doubt: str | None = None


@dataclass(frozen=True)
class _Rule:
    #: What the files must have in common; None for a file that the rule does not apply to.
    shared: Callable[[Header], Hashable]
    #: Fewer positions than this may truly be so many series.
    least_positions: int
    doubt: str | None


def _patient(header: Header) -> tuple[str, str, str]:
    patient = header.study.patient
    return patient.display_name, patient.id, patient.birth_date


_RULES = (
    _Rule(lambda h: (h.series_uid, _patient(h), h.likeness) if is_unique(h.series_uid) else None, 2, None),
    _Rule(
        lambda h: (_patient(h), h.likeness),
        3,
        f"each file bears UIDs of its own, so nothing says that they are one series; {_REMEDY}",
    ),
    _Rule(
        lambda h: h.likeness,
        10,
        f"each file bears UIDs or a patient of its own, so they may not be one scan; {_REMEDY}",
    ),
)


def join_scattered(stacks: Mapping[str, list[Header]]) -> dict[str, Joined]:
    """The stacks by their keys, with those of one slice each joined where they make a stack together."""
    lone = {key: stack for key, stack in stacks.items() if all(header.likeness for header in stack)}
    lone = {key: stack for key, stack in lone.items() if len(_positions(stack)) == 1}
    joined = {key: Joined(stack) for key, stack in stacks.items()}
    for number, rule in enumerate(_RULES):
        alike = defaultdict(list)
        for key, stack in lone.items():
            alike[rule.shared(stack[0])].append(key)
        for shared, keys in alike.items():
            headers = [header for key in keys for header in stacks[key]]
            if shared is not None and len(_positions(headers)) >= rule.least_positions:
                for key in keys:
                    del joined[key], lone[key]
                joined[digest(number, shared)] = Joined(headers, rule.doubt)
    return joined


def _positions(headers: list[Header]) -> set[tuple[float, ...]]:
    return {image.position_lps for header in headers for image in header.slices}
