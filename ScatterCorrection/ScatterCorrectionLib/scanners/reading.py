"""A scan from any of the formats. A new one is a module with `recognises` and `read`, listed here."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_files import image_suffix
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.scanners import elekta, rtk, varian_hnd, varian_xim
from ScatterCorrectionLib.scanners.air import require_matching_air
from ScatterCorrectionLib.scanners.binning import Binning
from ScatterCorrectionLib.scanners.calibration import calibrate
from ScatterCorrectionLib.scanners.elekta_filter import with_bow_tie
from ScatterCorrectionLib.scanners.normalisation import Normalised, normalise
from ScatterCorrectionLib.scanners.recording import Frames, Recording, files_in
from ScatterCorrectionLib.scanners.settings import ReadSettings

VENDORS = (elekta, varian_xim, varian_hnd)
FORMATS = (*VENDORS, rtk)
LONGEST_PATH_IN_WATER_MM = 2500.0
_DEFAULTS = ReadSettings()
_NO_POSITION_NOTE = "The scan does not say how the patient lay, so it is taken as head first supine."


def is_scan(path: Path | str) -> bool:
    """Whether it is meant as a scan, though `read_scan` may still find it incomplete."""
    try:
        folder = _folder_of(Path(path))
        return folder is not None and any(one.recognises(folder) for one in FORMATS)
    except OSError:
        return False


def read_scan(path: Path | str, settings: ReadSettings = _DEFAULTS, water_mu_per_mm: float | None = None) -> Scan:
    """`path` is the scan's folder, or its XML, its stack or one of its frames.

    `water_mu_per_mm` only tells line integrals on another scale from counts.
    """
    path = Path(path)
    try:
        with progress.stage("Reading the scan", 0.0, 0.1):
            recording = _with_air(read_recording(path), settings.air_scan, water_mu_per_mm or WATER_MU_PER_MM)
            binning = Binning.of(recording, settings.detector_binning)
        if recording.holds_counts:
            with progress.stage("Reading the scan", 0.1, 0.25):
                calibration = calibrate(recording)
            with progress.stage("Reading the scan", 0.25, 0.9):
                recording, normalised = calibration.recording, normalise(calibration, binning)
        else:
            normalised = _as_given(recording, binning)
    except OSError as error:
        raise InputError(f'"{error.filename or path}" cannot be read: {error.strerror}.') from error
    scan = _scan(path, recording, normalised, binning, settings)
    if settings.elekta_filter and (scan.state != "raw" or scan.scanner == "varian"):
        raise InputError(f'"{path}" does not hold the counts of an Elekta scanner. Leave out --elekta-filter.')
    if settings.elekta_filter or (scan.scanner == "elekta" and "state" not in recording.stated):
        scan = with_bow_tie(scan, settings.elekta_filter or recording.elekta_filter)
    with progress.stage("Reading the scan", 0.9, 1.0):
        if recording.tilts is None:
            return scan
        from ScatterCorrectionLib.scanners.upright import upright

        return upright(scan, recording.tilts[normalised.kept])


def read_recording(path: Path) -> Recording:
    """What the files hold, before any correction."""
    if not path.exists():
        raise InputError(f'The scan "{path}" does not exist. Check the path.')
    if (folder := _folder_of(path)) is None or not (found := [one for one in FORMATS if one.recognises(folder)]):
        inner = [entry.name for entry in files_in(path, ".*") if entry.is_dir() and is_scan(entry)]
        raise InputError(
            f'"{path}" is not a cone-beam scan. '
            + (
                f"Give one of the folders in it: {', '.join(inner[:10])}."
                if inner
                else "Give the folder with Elekta's _Frames.xml, Varian's Scan.xml or ProjectionInfo.xml, or RTK's "
                "geometry.xml, and its frames. For a cone-beam CT that the scanner has already reconstructed, use "
                "virtual-ct."
            )
        )
    # Users of RTK keep its files in the scanner's folder, so only a stack that is named outranks the frames.
    recording = (rtk if image_suffix(path) else found[0]).read(folder)
    _require_possible_geometry(recording, path)
    return recording


def _folder_of(path: Path) -> Path | None:
    if path.is_dir():
        return path
    name = path.name.lower()
    is_stack = name.startswith("projections.") and image_suffix(path)
    is_part = is_stack or name.endswith((".xml", *(vendor.FRAME_SUFFIX for vendor in VENDORS)))
    return path.parent if is_part and path.is_file() else None


def _require_possible_geometry(recording: Recording, path: Path) -> None:
    geometry = recording.geometry
    radii_mm, distances_mm, pixel_mm = geometry.source_axis_mm, geometry.source_detector_mm, geometry.pixel_mm
    is_near = np.all(np.abs(geometry.centres_mm) < distances_mm[:, None])
    if not (
        np.all(radii_mm > 0)
        and np.all(radii_mm <= distances_mm)
        and is_near
        and all(0.01 < mm < 100 for mm in pixel_mm)
    ):
        raise InputError(
            f'"{path}" has an impossible geometry: the source {radii_mm.min():g} mm from the axis and '
            f"{distances_mm.min():g} mm from the detector, which has pixels of {pixel_mm[0]:g} × {pixel_mm[1]:g} mm "
            f"and a shift of up to {np.abs(geometry.centres_mm).max():g} mm. Check its XML and its units."
        )
    if min(geometry.shape) <= 2 * recording.border_pixels:
        raise InputError(f'The frames of "{path}" are too small to hold an image. Export them again.')


def _with_air(recording: Recording, air_scan: str | None, water_mu_per_mm: float) -> Recording:
    frames = recording.frames
    if not recording.holds_counts:
        are_counts = np.percentile(frames.read(frames.count // 2), 99) > LONGEST_PATH_IN_WATER_MM * water_mu_per_mm
        if are_counts and not air_scan:
            raise InputError(
                f'"{frames.source}" holds floating-point values, which stand for line integrals, but they are far too '
                "large. If they are counts, save them as integers or give an air scan. If water attenuates far more "
                "than 0.02 per mm in them, give --water-mu."
            )
        if air_scan and not are_counts:
            raise InputError(f'"{frames.source}" holds line integrals, which need no air scan. Leave it out.')
    if air_scan:
        recording = replace(recording, air=_air_frames(Path(air_scan)), air_counts=None, holds_counts=True)
    if recording.air:
        require_matching_air(frames, recording.air)
    return recording


def _air_frames(path: Path) -> Frames:
    """A file counts alone, and a folder as a scan."""
    if path.is_file() and image_suffix(path):
        return rtk.read_stack(path)
    for vendor in VENDORS:
        if path.is_file() and path.suffix.lower() == vendor.FRAME_SUFFIX:
            return replace(vendor.read_frames([path]), source=path)
    if not (recording := read_recording(path)).holds_counts:
        raise InputError(f'The air scan "{path}" holds line integrals. Give its raw counts.')
    return recording.frames


def _as_given(recording: Recording, binning: Binning) -> Normalised:
    frames = recording.frames
    values = np.empty((frames.count, *binning.geometry(recording.geometry).shape), np.float32)
    for index in range(frames.count):
        values[index] = binning(frames.read(index))
    return Normalised(values, np.arange(frames.count), binning(recording.air.read(0)) if recording.air else None)


def _scan(path: Path, recording: Recording, normalised: Normalised, binning: Binning, settings: ReadSettings) -> Scan:
    position = settings.patient_position or recording.provenance.patient_position
    times_s = None if recording.times_s is None else recording.times_s[normalised.kept]
    is_ours = "state" in recording.stated
    stated: dict[str, Any] = {"state": "raw" if recording.holds_counts else "given"} | recording.stated
    if settings.isocentre_mm:
        stated["isocentre_mm"] = settings.isocentre_mm
    notes = tuple(note for note in recording.provenance.notes if not (position and note == _NO_POSITION_NOTE))
    return Scan(
        normalised.line_integrals,
        binning.geometry(recording.geometry).of_frames(normalised.kept),
        air=normalised.air,
        kvp=recording.frames.kvp,
        times_s=times_s if times_s is not None and np.all(np.diff(times_s, prepend=-np.inf) > 0) else None,
        provenance=replace(recording.provenance, source=str(path), patient_position=position, notes=notes),
        **stated,
    ).noted(*normalised.notes, *([] if position or is_ours else [_NO_POSITION_NOTE]))
