"""Turns the dashboard's reviews into labels."""

from collections.abc import Iterable

from appliance.ledger.database import Connection
from appliance.ledger.reviews import Judgement, Review, read_reviews
from appliance.reports.spreadsheet import as_csv

#: The review that settles a study, and whether it says that there is an embolus.
Label = tuple[Review, bool]


def reviewed_studies(db: Connection) -> dict[str, Label]:
    """By study key. A review of the whole study counts first, and else a finding that was confirmed."""
    of_findings, of_studies = {}, {}
    for review in read_reviews(db):
        if review.finding_id is None and review.has_embolus is not None:
            of_studies[review.study] = review, review.has_embolus
        elif review.finding_id and review.judgement is Judgement.RIGHT:
            of_findings[review.study] = review, True
    return of_findings | of_studies


def as_label_file(labels: Iterable[Label]) -> bytes:
    rows = (
        (
            review.accession,
            review.study_uid,
            has_embolus,
            review.reviewed_by,
            f"{review.reviewed_at:%Y-%m-%d}",
        )
        for review, has_embolus in labels
    )
    return as_csv(("accession", "study_uid", "embolus", "reviewed_by", "reviewed_on"), rows)
