"""What the sections of the config have in common."""

from typing import Annotated

import msgspec

Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
#: Up to 16 characters of ASCII, with no backslash and no space at either end.
AeTitle = Annotated[str, msgspec.Meta(max_length=16, pattern=r"^[!-\[\]-~]([ -\[\]-~]{0,14}[!-\[\]-~])?\Z")]
OUR_AE_TITLE = "CLOTWATCH"


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A misspelt key is an error."""
