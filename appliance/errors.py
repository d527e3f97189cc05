"""Faults that a user can mend. Each message says what is wrong and what to do, and names no patient."""


class ClotwatchError(Exception):
    """Base of every error that the appliance raises on purpose."""


class InputError(ClotwatchError):
    """A path, option or setting cannot be used."""


class SettingError(InputError):
    """The config is wrong, so that starting again cannot help until someone has changed it."""


class NotCandidateError(ClotwatchError):
    """The series is no CT pulmonary angiogram; its verdict is `skipped`."""

    def __init__(self, message: str, *, shows_chest: bool = False) -> None:
        super().__init__(message)
        #: Whether it may have been made from a CT of the chest, which then must not pass in silence.
        self.shows_chest = shows_chest


class UnreadableSeriesError(ClotwatchError):
    """The series may be an angiogram but yields no volume; its verdict is `not_assessable`."""
