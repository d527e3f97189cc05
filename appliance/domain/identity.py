"""Whose images these are."""

import re

import msgspec

#: Digits other than zero. A generated UID has twenty or more; a count up to `1.2.3.4.5.6.7.8.9` has fewer.
_LEAST_DIGITS = 10


class Patient(msgspec.Struct, frozen=True, kw_only=True):
    """A patient as the scan states them. Any field may be empty."""

    #: As DICOM writes it: Family^Given^Middle^Prefix^Suffix, with `=` before the name in another script.
    name: str = ""
    id: str = ""
    issuer: str = ""
    #: YYYYMMDD.
    birth_date: str = ""
    sex: str = ""

    @property
    def display_name(self) -> str:
        return " ".join(filter(None, re.split("[ ^]", self.name.rstrip("^= "))))

    def is_same(self, other: Patient) -> bool:
        """Whether the name, ID and birth date agree. Senders differ on whether they state the rest."""
        return all(getattr(self, f) == getattr(other, f) for f in ("display_name", "id", "birth_date"))


def is_unique(uid: str) -> bool:
    """Whether a UID can name one thing, unlike the `0` or `1.2.3` that anonymisers leave."""
    return len(re.findall(r"[1-9a-fA-F]", uid)) >= _LEAST_DIGITS
