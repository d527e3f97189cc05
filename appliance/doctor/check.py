"""One line of the doctor's report."""

import msgspec


class Check(msgspec.Struct, frozen=True):
    name: str
    passed: bool
    detail: str
