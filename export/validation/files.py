"""Writes a validation as a page for a committee, as JSON, and as a table of its studies."""

from base64 import b64encode
from pathlib import Path

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from appliance.reports.spreadsheet import as_csv
from appliance.reports.wording import local_time, printable
from appliance.storage import write_atomically
from export.evaluation.tables import describe_interval, describe_share
from export.validation import wording
from export.validation.outcomes import DISAGREEMENTS
from export.validation.run import Validation

PAGE_NAME = "report.html"
_COLUMNS = (
    *("accession", "study_uid", "folder", "has_embolus", "verdict", "agreement", "score", "summary"),
    *("scanner", "slice_mm", "artery_hu", "series_uid"),
)
_TEMPLATES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters |= {
    "share": describe_share,
    "interval": describe_interval,
    "printable": printable,
    "local_time": local_time,
    "base64": lambda image: b64encode(image).decode(),
}


def write_files(validation: Validation, out: Path) -> None:
    """They name studies by accession number, so they are closed to other users."""
    report = validation.report
    write_atomically(out / "evaluation.json", msgspec.json.format(msgspec.json.encode(report)) + b"\n")
    rows = ([getattr(study, column) for column in _COLUMNS] for study in report.results)
    write_atomically(out / "studies.csv", as_csv(_COLUMNS, rows))
    disagreements = [
        (study, validation.key_image(index))
        for kind in DISAGREEMENTS
        for index, study in enumerate(report.results)
        if study.agreement == kind
    ]
    page = _TEMPLATES.get_template("report.html.jinja")
    write_atomically(
        out / PAGE_NAME, page.render(report=report, disagreements=disagreements, wording=wording).encode()
    )
