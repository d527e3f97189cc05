"""Label files as hospitals save them."""

from pathlib import PurePath

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.errors import InputError
from appliance.reports.spreadsheet import as_csv
from export.validation.inventory import ExportedStudy
from export.validation.labels import read_labels
from export.validation.pairing import pair_labels


def study(accession, folder, uid="", readable=True):
    place = PurePath("export", folder)
    return ExportedStudy(uid, accession, place, {place, *place.parents[:-1]}, readable)


STUDIES = [study("00123", "Müller/CT", "1.2.40.1"), study("Ab-7", "b.zip", "1.2.40.2"), study("900", "c")]
EXPECTED = {"00123": True, "Ab-7": False, "900": False}


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "labels.csv"

    def pair(text, studies=STUDIES, encoding="utf-8", **columns):
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        pairing = pair_labels(read_labels(path, **columns), studies)
        return {study.accession: label for study, label in pairing.labels.items()}, pairing.problems

    return pair


@settings(max_examples=200)
@given(
    separator=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(
        [[], [["Étude, qualité 2024"]], [["PE audit", "", ""], ["", "", ""], ["By", "Dr X"]]]
    ),
    header=st.sampled_from(
        [["Accession No.", "PE", "mL"], ["ACC", "label", ""], ["Número", "Résultat", "mL"]]
    ),
    answers=st.sampled_from([("yes", "no"), ("1", "0"), ("TRUE", "False"), ("Ja", "NEIN"), (" Sí", "não ")]),
    first=st.sampled_from(["00123", "123", "'00123", "1.2.40.1"]),
)
def test_however_it_was_saved(paired, separator, newline, encoding, title, header, answers, first):
    yes, no = answers
    rows = [*title, header, [first, yes, '"3,5"'], [], ["aB-7", no, ""], ["", "", ""], ["900", no, ""]]
    assert paired(newline.join(map(separator.join, rows)), encoding=encoding) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("123,1\nab-7,0\n900,0", "ascii"),
        ("sep=;\nOrdner;Kontrast;Lungenembolie\nMüller;ja;ja\nb;ja;nein\nexport\\c\\;nein;nein", "cp1252"),
        ("No,Folder,Positive\n1,Müller/CT,Y\n2,B.ZIP,N\n3,c,N", "utf-8"),
        ("Номер исследования;Заключение врача\n123;да\nAb-7;нет\n900;нет", "cp1251"),
        ("検査番号,肺塞栓\n123,あり\nAb-7,なし\n900,なし", "cp932"),
        ("exame;TEP\n123;Sim\nAb-7;Não\n900;Não", "cp1252"),
        ("PatientID,StudyInstanceUID,Accession,PE\n900,1.2.40.1,,1\n123,1.2.40.2,Ab-7,0\n5,,900,0", "ascii"),
    ],
)
def test_other_layouts_and_languages(paired, text, encoding):
    assert paired(text, encoding=encoding) == (EXPECTED, [])


def test_a_workbook_with_numbers_a_title_and_other_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported by", "the PACS"])
    for name, rows in {"March": [[123, True], ["Ab-7", 0], [55, "no"]], "April": [[900.0, "No"]]}.items():
        sheet = book.create_sheet(name)
        for row in [["CTPA audit"], [], ["Accession", "Embolism"], *rows]:
            sheet.append([None, *row])
    book.save(tmp_path / "labels.XLSX")
    pairing = pair_labels(read_labels(tmp_path / "labels.XLSX"), STUDIES)
    assert {study.accession: label for study, label in pairing.labels.items()} == EXPECTED
    assert pairing.problems == ["Row 6 of March (55) matches no study."]


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ("123,,maybe", "Row 3 (123) says `maybe`, which is neither yes nor no."),
        ("123,,", "Row 3 (123) has no label."),
        (",,yes", "Row 3 names no study."),
        ("123,1.2.40.2,yes", "Row 3 (123, 1.2.40.2) names different studies in different columns."),
        ("123,,yes\n,1.2.40.1,no", "is labelled both yes and no (row 3, row 4)."),
        ("1.23457E+15,,yes", "has lost digits in Excel"),
        ("", "Study 00123 in export/Müller/CT has no label."),
    ],
)
def test_what_does_not_fit_is_named_and_left_out(paired, rows, problem):
    labels, problems = paired(f"accession,study uid,pe\n900,,no\n{rows}")
    assert labels == {"900": False}
    assert any(problem in sentence for sentence in problems)


def test_lost_zeros_never_put_a_label_on_the_wrong_study(paired):
    twins = [study("0123", "a"), study("123", "b")]
    labels, (problem,) = paired("accession,pe\n123,yes", twins)
    assert not labels
    assert "fits 2 studies" in problem
    assert paired("accession,pe\n123,yes\n0123,no", twins) == ({"0123": False, "123": True}, [])


def test_a_folder_of_two_studies_is_ambiguous_but_a_stray_file_is_no_study(paired):
    studies = [
        study("1A", "x/1"),
        study("2A", "x/2"),
        study("3A", "y"),
        study("", "y/notes.bin", readable=False),
    ]
    labels, (problem,) = paired("folder,pe\nx,yes\ny,no", studies)
    assert (labels, "(x) fits 2 studies" in problem) == ({"3A": False}, True)


def test_a_doubtful_column_must_be_named(paired):
    two_answers = "accession,reader one,reader two\n123,1,0\nAb-7,0,0\n900,0,1"
    with pytest.raises(InputError, match=r"`reader one`, `reader two`; name .* --label-column"):
        paired(two_answers)
    assert (
        paired(two_answers, label_column="Reader One")
        == paired(two_answers, label_column="b")
        == (EXPECTED, [])
    )
    two_names = "first,second,pe\n123,900,yes\nAb-7,123,no\n900,Ab-7,no"
    with pytest.raises(InputError, match="--id-column"):
        paired(two_names)
    assert paired(two_names, id_column="first") == (EXPECTED, [])


@pytest.mark.parametrize("content", [b"", b"accession\n123\n", b"a,b\nc,d\n", bytes(range(256))])
def test_a_file_without_labels_is_refused(paired, content):
    with pytest.raises(InputError, match=r"no labels|neither text"):
        paired(content)


def test_text_that_looks_like_a_formula_is_written_as_text_and_read_back(paired):
    written = as_csv(["accession", "embolus", "note"], [["=1+1", True, "a;@SUM(1)\n"], ["-7", False, -7]])
    assert written.decode("utf-8-sig").splitlines()[1:] == ["'=1+1,yes,a;'@SUM(1)\\n", "'-7,no,-7"]
    assert paired(written, [study("=1+1", "a"), study("-7", "b")]) == ({"=1+1": True, "-7": False}, [])
