"""Measured photon data from files and folders of any kind that is known."""

from collections.abc import Sequence
from pathlib import Path

from DoseEvaluationLib.commissioning.conditions import Conditions, conditions_in
from DoseEvaluationLib.commissioning.scan_tables import read_scan_table
from DoseEvaluationLib.commissioning.scans import Measurements, ScanError
from DoseEvaluationLib.commissioning.settings import MachineFitSettings
from DoseEvaluationLib.commissioning.tank_files import is_tank_file, read_tank_file
from DoseReadyLib.errors import InputError
from DoseReadyLib.text_tables import read_lines

SUFFIXES = (".mcc", ".asc", ".csv", ".tsv")
LARGEST_FILE_BYTES = 20_000_000


def files_in(paths: Sequence[Path]) -> list[Path]:
    """Files as they are named, and from folders those that end like scan files."""
    files = []
    for path in paths:
        found = [path]
        if path.is_dir():
            found = sorted(f for f in path.iterdir() if f.suffix.lower() in SUFFIXES and not f.name.startswith("."))
        if not found:
            raise InputError(f'Folder "{path}" holds no file that ends in {", ".join(SUFFIXES)}. Name the files.')
        files += found
    return list(dict.fromkeys(files))


def read_measurements(paths: Sequence[Path], settings: MachineFitSettings) -> Measurements:
    """What a file's contents state holds first, then its name, then the settings."""
    given = Conditions(
        settings.energy_mv,
        settings.unflattened,
        None,
        settings.ssd_mm,
        settings.output_depth_mm,
        settings.detector_radius_mm,
    )
    measurements = Measurements()
    for file in files_in(paths):
        lines = read_lines(file, "Scan file", LARGEST_FILE_BYTES)
        try:
            if is_tank_file(lines):
                measurements += read_tank_file(lines, conditions_in(file.stem).over(given))
            else:
                measurements += read_scan_table(lines, file, given)
        except ScanError as error:
            raise InputError(f'Scan file "{file}" {error}.') from error
    return measurements
