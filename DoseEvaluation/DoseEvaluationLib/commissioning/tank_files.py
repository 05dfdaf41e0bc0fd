"""Water tanks' own text files: PTW's .mcc, IBA's RFA300 ASCII and Varian's w2CAD."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from DoseEvaluationLib.commissioning.conditions import Conditions, conditions_in
from DoseEvaluationLib.commissioning.scans import Measurements, Scan, ScanError, scan_through
from DoseEvaluationLib.engines.photon.water import SOURCE_MM
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.text_tables import number_in

Header = dict[str, str]
Parser = Callable[[list[str], Conditions], Scan | str]
"""From a scan's lines to the scan, or to what it is if the fit has no use for it."""


def is_tank_file(lines: list[str]) -> bool:
    return _format(lines) is not None


def read_tank_file(lines: list[str], known: Conditions) -> Measurements:
    start, end, parse = _format(lines) or _FORMATS[0]
    found = [parse(block, known) for block in _blocks(lines, start, end)]
    passed_over = Counter(one for one in found if isinstance(one, str))
    return Measurements(
        tuple(one for one in found if isinstance(one, Scan)),
        notes=tuple(f"Scans {what} were passed over ({count})." for what, count in passed_over.items()),
    )


def _format(lines: list[str]) -> tuple[str, str, Parser] | None:
    return next((entry for entry in _FORMATS if any(re.match(entry[0], line.strip()) for line in lines[:200])), None)


def _blocks(lines: list[str], start: str, end: str) -> Iterator[list[str]]:
    block: list[str] | None = None
    for line in map(str.strip, lines):
        if block is None and re.match(start, line):
            block = [line]
        elif block is not None and re.match(end, line):
            yield block
            block = None
        elif block is not None and line:
            block.append(line)
    if block is not None:
        raise ScanError("ends in the middle of a scan. Copy or export it again")


def _numbers(text: str, count: int) -> list[float]:
    values = [number_in(word) for word in text.split()[:count]]
    if len(values) < count or None in values:
        raise ScanError(f'has "{text[:40]}" where numbers belong. Export it again')
    return [value for value in values if value is not None]


def _stated(header: Header, key: str) -> float | None:
    return _numbers(header[key], 1)[0] if header.get(key) else None


def _table(rows: list[str], columns: int) -> FloatArray:
    return np.array([_numbers(row, columns) for row in rows]).reshape(-1, columns)


def _mcc_scan(lines: list[str], known: Conditions) -> Scan | str:
    header = {key: value for key, sign, value in (line.partition("=") for line in lines) if sign}

    def number(key: str) -> float:
        return _stated(header, key) or 0.0

    curve = header.get("SCAN_CURVETYPE")
    unused = {
        "of electrons or other particles": header.get("MODALITY", "X") != "X",
        "of wedged fields": number("WEDGE_ANGLE"),
        "that are neither depth doses nor profiles": curve not in ("PDD", "CROSSPLANE_PROFILE", "INPLANE_PROFILE"),
        "that are not in water": header.get("MEAS_MEDIUM", "WATER") != "WATER",
        "of fields that are not centred rectangles": header.get("FIELD_TYPE", "RECTANGULAR") != "RECTANGULAR"
        or number("COLL_OFFSET_INPLANE")
        or number("COLL_OFFSET_CROSSPLANE"),
        "at oblique angles": number("COLL_ANGLE") % 90 or number("INCLINATION_ANGLE"),
        "of a machine with another source distance": number("ISOCENTER") not in (0, SOURCE_MM),
    }
    if what := next((what for what, applies in unused.items() if applies), None):
        return what
    if "BEGIN_DATA" not in lines or "END_DATA" not in lines:
        raise ScanError("has a scan without data. Export it again")
    positions_mm, values = _table(lines[lines.index("BEGIN_DATA") + 1 : lines.index("END_DATA")], 2).T
    field_mm = (number("FIELD_CROSSPLANE"), number("FIELD_INPLANE"))
    origin_mm = np.array([number("SCAN_OFFAXIS_CROSSPLANE"), number("SCAN_OFFAXIS_INPLANE"), number("SCAN_DEPTH")])
    turn = np.radians(number("SCAN_ANGLE") + (90 if curve == "INPLANE_PROFILE" else 0))
    if header.get("SCAN_DIAGONAL", "NOT_DIAGONAL") != "NOT_DIAGONAL":
        turn = np.arctan2(field_mm[1], field_mm[0])
    direction = np.array([0, 0, 1.0] if curve == "PDD" else [np.cos(turn), np.sin(turn), 0]).round(9)
    points_mm = origin_mm - (origin_mm @ direction) * direction + np.outer(positions_mm, direction)
    if number("COLL_ANGLE") % 180:
        points_mm, field_mm = points_mm[:, [1, 0, 2]], (field_mm[1], field_mm[0])
    stated = Conditions(
        _stated(header, "ENERGY"),
        {"FFF": True, "FF": False}.get(header.get("FILTER", "")),
        field_mm,
        _stated(header, "SSD"),
        detector_radius_mm=_stated(header, "DETECTOR_RADIUS"),
    )
    return scan_through(points_mm, values, stated.over(known))


def _percent_header(lines: list[str]) -> Header:
    entries = (line.partition("#")[0].split(None, 1) for line in lines if line.startswith("%"))
    return {entry[0][1:]: entry[1].strip() for entry in entries if len(entry) == 2}


def _listed_scan(table: FloatArray, count: float | None, is_diagonal: bool, conditions: Conditions) -> Scan:
    """From rows of x, y, depth and dose. Some programs give a diagonal's distances in the column of x or y."""
    if count is not None and count != len(table):
        raise ScanError(f"has a scan with {len(table)} of its {count:g} points. Export it again")
    if is_diagonal and len(table) and np.ptp(table[:, :2], axis=0).min() < 1:
        table[:, :2] = table[:, :2].sum(axis=1, keepdims=True) / np.sqrt(2)
    return scan_through(table[:, :3], table[:, 3], conditions)


def _rfa_scan(lines: list[str], known: Conditions) -> Scan | str:
    header = _percent_header(lines)
    radiation, _, energy = " ".join(header.get("BMT", "PHO").split()).partition(" ")
    unused = {
        "of electrons or other particles": radiation != "PHO",
        "of wedged fields": _stated(header, "WEG"),
        "that are neither depth doses nor profiles": header.get("SCN") not in ("DPT", "PRO", "DIA"),
        "of fields that are not centred rectangles": _stated(header, "FSH") in (0, 2),
        "at oblique angles": (_stated(header, "CPO") or 0) % 90,
    }
    if what := next((what for what, applies in unused.items() if applies), None):
        return what
    table = _table([line[1:] for line in lines if line.startswith("=")], 4)
    width_mm, height_mm = _numbers(header.get("FSZ", ""), 2)
    # The first column runs from gun to target, which is the collimator's y unless that is turned.
    if not (_stated(header, "CPO") or 0) % 180:
        table, (width_mm, height_mm) = table[:, [1, 0, 2, 3]], (height_mm, width_mm)
    comments = conditions_in(" ".join(line for line in lines if line.startswith("!")))
    stated = Conditions(number_in(energy), comments.is_unflattened, (width_mm, height_mm), _stated(header, "SSD"))
    return _listed_scan(table, _stated(header, "PTS"), header["SCN"] == "DIA", stated.over(known))


def _w2cad_scan(lines: list[str], known: Conditions) -> Scan | str:
    header = _percent_header(lines)
    if not header.get("BMTY", "PHO").upper().startswith("PHO"):
        return "of electrons or other particles"
    if (kind := header.get("TYPE", "")) not in ("OPD", "OPP", "DPR"):
        return "of wedged fields" if kind.startswith("W") else "that are neither depth doses nor profiles"
    table = _table([line.strip("<>") for line in lines if line.startswith("<")], 4)
    x_mm, y_mm = _numbers(header.get("FLSZ", "").replace("*", " "), 2)
    comments = conditions_in(" ".join(line for line in lines if line.startswith("#")))
    stated = Conditions(comments.energy_mv, comments.is_unflattened, (x_mm, y_mm), _stated(header, "SSD"))
    return _listed_scan(table, _stated(header, "PNTS"), kind == "DPR", stated.over(known))


_FORMATS: tuple[tuple[str, str, Parser], ...] = (
    (r"BEGIN_SCAN\s", r"END_SCAN\s", _mcc_scan),
    (r"\$STOM", r"\$ENOM", _w2cad_scan),
    (r"%(VNR|MOD|TYP|SCN)\s", r":EOM", _rfa_scan),
)
"""The lines that start and end a scan, and its parser."""
