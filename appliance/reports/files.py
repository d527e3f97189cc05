"""A result on disk, in its series' folder."""

from pathlib import Path

import msgspec

from appliance.domain.result import Result
from appliance.storage import make_private_folder, write_atomically


def save_result(result: Result, folder: Path) -> Result:
    """Write the result into its series' folder, in place of any earlier one; return it with `files` set."""
    path = folder.absolute() / "result.json"
    saved = msgspec.structs.replace(result, files={**result.files, "json": str(path)})
    make_private_folder(folder)
    write_atomically(path, msgspec.json.format(msgspec.json.encode(saved)) + b"\n")
    return saved
