import openpyxl
import pytest

from burnfed.shared.data.folder import read_dataset
from burnfed.shared.errors import InputError
from tests.shared.data.drawing import make_folder


def test_cells_read_as_the_spreadsheet_shows_them(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes for the ward"])
    sheet = book.create_sheet("Photos")
    for row in (["Burns 2024"], [], ["File", "Patient", "TBSA", "Degree"], [7, 12.0, 0.055, "II"], [], [8]):
        sheet.append(row)
    sheet["A4"].number_format = sheet["A6"].number_format = "000"
    sheet["C4"].number_format = "0.0%"
    sheet["A5"] = "c"
    sheet.merge_cells("B4:B5")
    book.save(make_folder(tmp_path, ["007", "008", "c"]) / "Labels.xlsx")
    assert [(s.patient, s.tbsa, s.depth) for s in read_dataset(tmp_path)] == [
        ("12", 5.5, "second"),
        (None, None, None),
        ("12", None, None),
    ]


def test_a_formula_with_no_result_a_damaged_workbook_and_two_tables_are_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["image", "patient"])
    book.active.append(["a", "=1+1"])
    book.save(make_folder(tmp_path) / "labels.xlsx")
    with pytest.raises(InputError, match="cell B2: a formula has no saved result"):
        read_dataset(tmp_path)
    (tmp_path / "labels.xlsx").write_text("image\na")
    with pytest.raises(InputError, match="cannot be opened as a workbook"):
        read_dataset(tmp_path)
    (tmp_path / "labels.csv").write_text("image\na")
    with pytest.raises(InputError, match="describe the same folder"):
        read_dataset(tmp_path)
