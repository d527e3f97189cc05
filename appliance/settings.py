"""What the sections of the config have in common. A type's description completes "The setting must be"."""

from typing import Annotated

from msgspec import Meta, Struct

Port = Annotated[int, Meta(ge=1, le=65535)]
Host = Annotated[str, Meta(pattern=r"^[\w.:%-]+\Z", description="a host's name or its IP address, in quotes")]
AeTitle = Annotated[
    str,
    Meta(
        pattern=r"^[!-\[\]-~]([ -\[\]-~]{0,14}[!-\[\]-~])?\Z",
        description="an AE title: 1 to 16 ASCII characters, with no backslash and no space at either end",
    ),
]
OUR_AE_TITLE = "CLOTWATCH"


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of the config. A misspelt key is an error."""
