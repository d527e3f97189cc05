"""What a destination has taken of one result, so that a retry sends only the rest."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum, auto

import msgspec

#: A refusal that gives no clear cause is taken to last once it has come this often.
LASTING_REFUSALS = 5


class Answer(Enum):
    """What became of one object in one attempt."""

    #: It went out, and may or may not have been stored.
    NONE = auto()
    STORED = auto()
    #: The destination could not take it now. It is tried for ever.
    BUSY = auto()
    REFUSED = auto()
    #: The destination does not take objects of its class.
    UNSUPPORTED = auto()

    @classmethod
    def from_status(cls, status: int) -> Answer:
        """Reads a status of C-STORE (DICOM PS3.4 B.2.3, PS3.7 C), which STOW-RS uses too."""
        if status in (0x0000, 0x0001, 0x0107, 0x0111, 0x0116) or status >> 12 == 0xB:
            return cls.STORED  # Success, a warning, or a duplicate of what it holds.
        if status >> 8 == 0xA7 or status == 0x0213:
            return cls.BUSY
        if status >> 8 == 0xA9 or status == 0x0122:
            return cls.UNSUPPORTED
        return cls.REFUSED


class Receipt(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The sum of all attempts so far. Objects go by names such as "key image 1" and "SR"."""

    stored: frozenset[str] = frozenset()
    unanswered: frozenset[str] = frozenset()
    #: How often each was refused while others were taken.
    refusals: dict[str, int] = {}
    #: Why the latest attempt left something to send. None once the result is delivered.
    error: str | None = None

    @property
    def may_have_arrived(self) -> bool:
        return bool(self.stored or self.unanswered)

    @property
    def left_out(self) -> list[str]:
        """The objects that were refused for good."""
        return [name for name, count in self.refusals.items() if count >= LASTING_REFUSALS]

    @property
    def note(self) -> str | None:
        return f"without the {' and '.join(self.left_out)}, which it does not take" if self.left_out else None

    def missing(self, names: Sequence[str]) -> list[str]:
        """What is still to send. An object that broke a connection goes last, to hold up no other."""
        wanted = [name for name in names if name not in self.stored and name not in self.left_out]
        return sorted(wanted, key=lambda name: name in self.unanswered)

    def after(self, names: Sequence[str], answers: Mapping[str, Answer], error: str | None) -> Receipt:
        """Adds one attempt. The first of `names` carries the verdict.

        Nothing is given up until that one has gone in: a destination that refuses it is sick or set up
        wrongly, and must show as failing.
        """
        stored = self.stored | {name for name, answer in answers.items() if answer is Answer.STORED}
        unanswered = self.unanswered | {name for name, answer in answers.items() if answer is Answer.NONE}
        refusals = Counter(self.refusals)
        if stored and names[0] in stored | unanswered:
            weights = {Answer.REFUSED: 1, Answer.UNSUPPORTED: LASTING_REFUSALS}
            refusals += Counter({name: weights.get(answer, 0) for name, answer in answers.items()})
        receipt = Receipt(stored=stored, unanswered=unanswered - stored, refusals=dict(refusals))
        if receipt.missing(names):
            return msgspec.structs.replace(receipt, error=error or "it was not sent")
        return receipt
