"""A fault of the appliance: anything that stops a scan getting in or an alert getting out."""

import msgspec


class Fault(msgspec.Struct, frozen=True):
    """It names no patient."""

    #: The part that is unwell, such as `disk` or `destination:pager`. It lasts as long as the fault.
    key: str
    #: Whole sentences: what is wrong, and what to do.
    problem: str
    remedy: str

    @property
    def kind(self) -> str:
        return self.key.partition(":")[0]

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}"
