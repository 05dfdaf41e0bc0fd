import dataclasses
import re

import numpy as np
import pytest

from DoseReadyLib.errors import InputError
from Testing.Inputs.texts import TEXTS


def rows_of(change):
    """Of every line but the comments. `change` is given its cells, and whether they are the first."""

    def changed(text):
        lines = text.splitlines()
        first = next(line for line in lines if not line.startswith("#"))
        return "\n".join(line if line.startswith("#") else change(line.split(","), line == first) for line in lines)

    return changed


def decimal_commas(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text)


def second_last(new):
    return lambda text: "\n".join([*(lines := text.splitlines())[:-1], new(lines), lines[-1]])


FOR_ANY = {
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "empty lines": lambda text: "\n" + text.replace("\n", " \n\n"),
}
FOR_TYPED = {"title": lambda text: "Measured in May, room 2\n\n" + text, "decimal commas": decimal_commas}
FOR_TABLES = {
    "title": FOR_TYPED["title"],
    "comments": lambda text: "# Exported: 2026-05-03\n#####\n" + second_last(lambda _: "#checked")(text),
    "a row commented out": second_last(lambda lines: "# " + re.sub(r"\d", "7", lines[-1])),
    "semicolons": lambda text: "sep=;\n" + decimal_commas(text.replace(",", ";")).replace("\n", ";;\n;;;\n"),
    "tabs": lambda text: decimal_commas(text.replace(",", "\t")),
    "quotes": rows_of(lambda cells, _: ",".join(f'"{decimal_commas(cell)}"' for cell in cells)),
    "blanks after commas": lambda text: text.replace(",", ", "),
    "typographic minus": lambda text: re.sub(r"-(?=\d)", "−", text),
}
FOR_HEADED = {
    "columns reversed": rows_of(lambda cells, _: ",".join(cells[::-1])),
    "headings in capitals": rows_of(lambda cells, top: ",".join(cells).upper() if top else ",".join(cells)),
    "remarks of two lines": rows_of(lambda cells, top: ",".join([*cells, "Remarks" if top else '"seen,\ntwice"'])),
    "headings of two lines": rows_of(
        lambda cells, top: ",".join('"' + cell.replace(" ", "\n", 1) + '"' if top else cell for cell in cells)
    ),
    "headings repeated": second_last(lambda lines: next(line for line in lines if not line.startswith("#"))),
}


def ways_to_save(name):
    if TEXTS[name].is_table:
        return FOR_ANY | FOR_TABLES | ({} if name.startswith("bare") else FOR_HEADED)
    return FOR_ANY | ({} if name.endswith("machine") else FOR_TYPED)


def plain(result):
    if dataclasses.is_dataclass(result):
        return plain(list(vars(result).values()))
    return [plain(part) for part in result] if isinstance(result, list | tuple) else np.asarray(result).tolist()


def read(name, tmp_path, text=None):
    return TEXTS[name].read(TEXTS[name].write(tmp_path, text))


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_gives_the_same_result_however_it_was_saved(tmp_path, name):
    expected = plain(read(name, tmp_path))
    for way, saved in ways_to_save(name).items():
        assert plain(read(name, tmp_path, saved(TEXTS[name].text))) == expected, way


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("calibration", "Lung 500", "Plug #3"),
        ("calibration", "3.15\n", "3.15\nMean,1450,1.56,1.25\n"),
        ("depth dose", "Depth (mm),Dose", "# Depth,Dose\nmm,%"),
        ("depth dose", ",", " "),
        ("proton depth dose", "Energy (MeV),Depth (mm),Dose", "Energy,Depth,Dose\nMeV,mm,%"),
        ("markers", "measured_z\n", "measured_z\n" + "(mm)," * 6 + "\n"),
        ("signal in ms", ",", " "),
        ("mcc", "E+00\n", "E+000\n"),
    ],
)
def test_so_does_one_in_its_authors_own_layout(tmp_path, name, old, new):
    assert plain(read(name, tmp_path, TEXTS[name].text.replace(old, new))) == plain(read(name, tmp_path))


def test_two_headed_columns_of_whole_numbers_are_not_one_with_decimal_commas(tmp_path):
    percent = np.arange(12) * 25 % 100
    phases, are_phases = read(
        "signal", tmp_path, "frame,phase\n" + "".join(f"{n},{p}\n" for n, p in enumerate(percent))
    )
    assert are_phases and phases == pytest.approx(percent / 100)


def test_an_empty_structure_in_a_table_of_goals_is_the_one_above(tmp_path):
    goals = read("table of goals", tmp_path, "ROI;Goal\nRectum;V50Gy < 30%\n;Dmax < 65 Gy\n")
    assert [(goal.structure, goal.limit) for goal in goals] == [("Rectum", 30), ("Rectum", 65)]


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("proton depth dose", ",1050", ',"1,050"', "1,050 in line 4, which could be thousands"),
        ("signal in ms", "\n1000,", '\n"1,000",', "could be thousands"),
        ("bare calibration", "-500,", "#REF!,", "line 2"),
        ("bare calibration", "-1000,0.001", "-1000,#N/A", "line 1"),
        ("depth dose", "\n10,", "\n#VALUE!,", "line 3"),
        ("depth dose", "\n200,", "\nField 12x12\nDepth (mm),Dose\n200,", "set-up in line 22"),
        ("output factors", "\n20,", "\n# 10 MV\n20,", "set-up in line 4"),
        ("bare calibration", "3.15\n", "3.15\nAt 80 kV\n-998,0.001\n2,1\n1600,1.625\n", "several curves"),
        ("markers", "-50.125\n", "-50,125\n", "line 2"),
        ("bare signal", "1\n", "1" * 20_000 + "\n", "line of over"),
        ("goals", "PTV: D95% >= 57.5 Gy", "Bladder\nV50Gy < 30%", "Line 1"),
        ("goals", "PTV:", "Cord 45 Gy\nPTV:", "Line 1"),
        ("goals", "ü", "\ufffd", "not UTF-8"),
        ("table of goals", "Unit", "Tolerance", "column that is not known"),
        ("description", "format", "predicts stopping-power\nformat", "line 1"),
    ],
    ids=range(15),
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(tmp_path, name, old, new, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(name, tmp_path, TEXTS[name].text.replace(old, new, 1))
    assert TEXTS[name].file_name in str(refusal.value)
