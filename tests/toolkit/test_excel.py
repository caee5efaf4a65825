"""Excel workbooks as tables."""

import zipfile
from datetime import date, time, timedelta

import openpyxl
import pytest

from harness.errors import InputError
from tests.support.tables import CSV, good, make_folder, placeless, read, read_file

HEADER = ["video", "question", "A", "B", "answer", "end"]
ROW = ["a.mp4", "How many?", "one", "two", "B", 12.5]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_folder(tmp_path_factory)


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def load(folder, book, edit=None):
    """`edit` changes the first sheet's XML."""
    book.save(path := folder / "q.xlsx")
    if edit:
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in parts.items():
                archive.writestr(name, edit(content) if name.endswith("sheet1.xml") else content)
    return read_file(path, folder)


def test_a_workbook_with_a_title_and_other_sheets_is_as_the_csv(folder):
    book = workbook(["Our questions"], [], [None, *HEADER], [], [None, *ROW, None, "a note"])
    book.create_sheet("Notes", 0).append(["Labelled in May"])
    book.copy_worksheet(book["Sheet"]).sheet_state = "hidden"
    assert placeless(load(folder, book)) == placeless(read(folder, CSV))
    assert good(load(folder, book))[0].place == "q.xlsx, row 5"
    book.copy_worksheet(book["Sheet"]).title = "Test"
    with pytest.raises(InputError, match="'Sheet' and 'Test' each hold questions"):
        load(folder, book)


@pytest.mark.parametrize(
    ("value", "pattern", "seconds"),
    [
        (time(1, 30), "h:mm", 90),  # what typing 1:30 gives
        (time(1, 30), "h:mm:ss", 5400),
        (time(0, 1, 30), "h:mm", 90),
        (time(0, 1, 30, 500_000), "mm:ss.0", 90.5),
        (timedelta(minutes=90), "[mm]:ss", 5400),
        (1300.25, "#,##0.00", 1300.25),
    ],
)
def test_times(folder, value, pattern, seconds):
    book = workbook(HEADER, [*ROW[:-1], value])
    book.active["F2"].number_format = pattern
    assert good(load(folder, book))[0].end_s == seconds


@pytest.mark.parametrize(
    ("value", "pattern", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (0.07, "0%", "7%"),
        (7, "000", "007"),
        (time(15, 5), "h:mm AM/PM", "3:05 PM"),
    ],
)
def test_an_answer_is_what_the_sheet_shows(folder, value, pattern, shown):
    book = workbook(["video", "question", "answer"], ["a.mp4", "What?", value])
    book.active["C2"].number_format = pattern
    assert good(load(folder, book))[0].accepted == (shown,)


def test_booleans_and_whole_numbers_stored_as_floats(folder):
    book = workbook(HEADER, ["a.mp4", "Open?", "No", "Yes", True], ["a.mp4", "How many?", 2, 1, 2])
    first, second = good(load(folder, book, lambda xml: xml.replace(b"<v>2</v>", b"<v>2.0</v>")))
    assert (first.answer, second.options, second.answer) == ("B", ("2", "1"), "A")


def test_a_number_among_numeric_options_is_ambiguous(folder):
    assert "data.answer_numbers" in load(folder, workbook(HEADER, ["a.mp4", "How many?", 1, 0, 1]))[1][0]


def test_a_merged_cell_holds_for_each_of_its_rows(folder):
    book = workbook(HEADER, ROW, ROW, ROW[:-1])
    book.active.merge_cells("F2:F3")
    assert [one.end_s for one in good(load(folder, book))] == [12.5, 12.5, None]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (date(2026, 3, 4), "is a date"),
        ("#N/A", "spreadsheet error #N/A"),
        ("=2*3", "formula without a result"),
    ],
)
def test_a_cell_that_has_lost_its_value_is_reported(folder, value, cause):
    (question,), (problem,) = load(folder, workbook([*HEADER, "note"], [*ROW[:-1], value], [*ROW, value]))
    assert question.end_s == 12.5 and problem.startswith("q.xlsx, row 2: end ") and cause in problem


def test_a_formula_gives_its_saved_result(folder):
    book = workbook(HEADER, [*ROW[:-1], "=2*3"])
    assert good(load(folder, book, lambda xml: xml.replace(b"</f>", b"</f><v>6</v>")))[0].end_s == 6


def test_wrong_dimensions_cut_off_no_row(folder):
    assert (
        len(good(load(folder, workbook(HEADER, ROW, ROW), lambda xml: xml.replace(b"A1:F3", b"A1:A1")))) == 2
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda xml: xml + b" " * 2**25, "unpacks to 32 MB"),
        (lambda xml: xml[:-100], "not readable as an Excel workbook"),
        (lambda xml: xml.replace(b'<row r="2"', b'<row r="99999999999"'), "has over 1,000 rows"),
    ],
)
def test_damaged_and_inflated_workbooks_are_refused(folder, monkeypatch, edit, cause):
    monkeypatch.setattr("toolkit.data.excel.MAX_ROWS", 1000)
    with pytest.raises(InputError, match=cause):
        load(folder, workbook(HEADER, ROW), edit)
