"""RTK's geometry.xml beside a stack of projections, and the two files in which we keep what those cannot say."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_files import image_suffix, read_image_file, write_image_file
from DoseReadyLib.outputs import new_output
from DoseReadyLib.provenance import Provenance
from DoseReadyLib.text_tables import LARGEST_NUMBER, read_text
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scanners.recording import Frames, Recording, files_in
from ScatterCorrectionLib.scanners.rtk_geometry import read_geometry, write_geometry
from ScatterCorrectionLib.scanners.settings import PATIENT_POSITIONS

GEOMETRY_NAME, STACK_NAME, AIR_NAME, DETAILS_NAME = "geometry.xml", "projections.mha", "air.mha", "scan.json"
FORMAT_VERSION = 1
FEWEST_SHORT_COUNTS = 100
"""A scan with a fainter pixel is written in 32 bits, so that rounding never costs more than 0.5%."""
_AXES_NOTE = (
    "RTK's axes are taken as IEC 61217's. If RTK converted this scan from Elekta's or Varian's files, the image is "
    "mirrored: read those files instead."
)


def recognises(folder: Path) -> bool:
    return (folder / GEOMETRY_NAME).is_file() or (folder / STACK_NAME).is_file()


def read(folder: Path) -> Recording:
    stacks = [file for file in files_in(folder, r"projections\.(nii\.gz|\w+)") if image_suffix(file)]
    if len(stacks) != 1 or not (folder / GEOMETRY_NAME).is_file():
        raise InputError(
            f'"{folder}" needs RTK\'s {GEOMETRY_NAME} and one stack, named {STACK_NAME} (or .mhd, .nrrd or .nii). '
            "Add or rename what is missing, and remove any second stack."
        )
    stack = stacks[0]
    image = read_image_file(stack)
    frames, steps_mm = _frames(image, stack), np.reshape(image.GetDirection(), (3, 3))[:2, :2]
    pixel_mm = np.abs(np.rint(steps_mm)) @ image.GetSpacing()[:2]
    middle_mm = image.TransformContinuousIndexToPhysicalPoint([(count - 1) / 2 for count in image.GetSize()])[:2]
    geometry, tilts = read_geometry(folder / GEOMETRY_NAME, frames.shape, tuple(pixel_mm.tolist()), np.array(middle_mm))
    if len(geometry) != frames.count:
        raise InputError(
            f'"{stack}" has {frames.count} frames, but {GEOMETRY_NAME} beside it lists {len(geometry)}. '
            "Give the two files of one scan."
        )
    frames = replace(frames, angles_rad=geometry.angles_rad, shift_mm=float(np.median(geometry.centres_mm[:, 0])))
    recording = Recording(frames, geometry, holds_counts=frames.read(0).dtype.kind != "f", tilts=tilts)
    return _with_details(recording, folder) if (folder / DETAILS_NAME).exists() else recording.noted(_AXES_NOTE)


def read_stack(path: Path) -> Frames:
    return _frames(read_image_file(path), path)


def _frames(image: sitk.Image, path: Path) -> Frames:
    """Turned so that columns and rows count along the stack's x and y."""
    directions = np.reshape(image.GetDirection(), (3, 3))
    signs = np.rint(directions).astype(int)
    if not np.allclose(directions, signs, atol=1e-6) or not signs[2, 2]:
        raise InputError(f'"{path}" has oblique axes, or its frames do not follow its third axis. Save it as RTK does.')
    along_u, along_v = signs[:2, :2].sum(axis=1)

    def read_frame(index: int) -> NDArray[Any]:
        frame = sitk.GetArrayViewFromImage(image)[index]
        return (frame if signs[0, 0] else frame.T)[::along_v, ::along_u]

    return Frames(path, read_frame, image.GetDepth(), read_frame(0).shape)


def write_scan(scan: Scan, folder: Path | str, overwrite: bool = False) -> None:
    """A raw scan is written as whole counts, any other as line integrals."""
    folder = Path(folder)
    if folder.is_file():
        raise InputError(f"Output {folder} is a file, but a scan is a folder. Choose another name.")
    values, air_counts = _counts(scan) if scan.state == "raw" else (np.asarray(scan.line_integrals, np.float32), None)
    details = {name: getattr(scan, name) for name in ("state", "water_mu_per_mm", "kvp", "scanner", "isocentre_mm")}
    details |= {
        name: getattr(scan.provenance, name) for name in ("patient_position", "frame_of_reference_uid", "notes")
    }
    details |= {"air_counts": air_counts, "has_air": scan.air is not None, "times_s": scan.times_s}
    text = json.dumps({"doseready_scan": FORMAT_VERSION} | details, indent=1, default=lambda array: array.tolist())
    with new_output(folder, overwrite) as draft:
        draft.mkdir()
        write_geometry(scan.geometry, draft / GEOMETRY_NAME)
        _write_stack(values, scan.geometry.pixel_mm, draft / STACK_NAME)
        if scan.air is not None:
            air = (scan.air * (air_counts or 1)).astype(np.float32)
            _write_stack(air[None], scan.geometry.pixel_mm, draft / AIR_NAME)
        (draft / DETAILS_NAME).write_text(text, encoding="utf-8")


def _counts(scan: Scan) -> tuple[NDArray[Any], float]:
    """And the counts of an `air` of 1, which are as many as the type holds."""
    air = np.float32(1) if scan.air is None else scan.air.astype(np.float32)
    brightest = float(np.max(air * np.exp(-scan.line_integrals.min(axis=0))))
    faintest = float(np.min(air * np.exp(-scan.line_integrals.max(axis=0))))
    is_short = faintest / brightest * 65_000 >= FEWEST_SHORT_COUNTS
    air_counts = (65_000 if is_short else 2**24) / brightest
    counts = np.empty(scan.line_integrals.shape, np.uint16 if is_short else np.uint32)
    flat = air * np.float32(air_counts)

    def fill(index: int) -> None:
        counts[index] = np.rint(flat * np.exp(-scan.line_integrals[index]))

    for done, _ in enumerate(in_threads(fill, range(len(counts)))):
        progress.report(done / len(counts))
    return counts, air_counts


def _write_stack(values: NDArray[Any], pixel_mm: tuple[float, float], path: Path) -> None:
    image = sitk.GetImageFromArray(values)
    image.SetSpacing([*map(float, pixel_mm), 1.0])
    image.SetOrigin([*(-(np.array(image.GetSize()[:2]) - 1) / 2 * pixel_mm), 0.0])
    write_image_file(image, path, ".mha")


def _with_details(recording: Recording, folder: Path) -> Recording:
    path = folder / DETAILS_NAME
    try:
        details = json.loads(read_text(path, "The scan's file"))
        if "doseready_scan" not in details:
            return recording.noted(_AXES_NOTE)
        if details["doseready_scan"] != FORMAT_VERSION:
            raise InputError(f'"{path}" was written by a newer DoseReady. Update it.')
        kvp, water_mu, air_counts = (_positive(details[name]) for name in ("kvp", "water_mu_per_mm", "air_counts"))
        times_s = None if details["times_s"] is None else _finite(details["times_s"], recording.frames.count)
        stated = {"state": details["state"], "scanner": str(details["scanner"]), "water_mu_per_mm": water_mu}
        stated["isocentre_mm"] = tuple(_finite(details["isocentre_mm"], 3).tolist())
        provenance = Provenance(
            frame_of_reference_uid=str(details["frame_of_reference_uid"]),
            patient_position=details["patient_position"],
            notes=tuple(map(str, details["notes"])),
        )
        has_air, states = details["has_air"], ["raw"] if recording.holds_counts else ["given", "corrected"]
        fits = details["state"] in states and recording.holds_counts == bool(air_counts)
        if not fits or provenance.patient_position not in ("", *PATIENT_POSITIONS):
            raise ValueError
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(
            f'"{path}" is damaged, or belongs to other projections than those beside it. Copy the scan again.'
        ) from error
    if has_air and not (folder / AIR_NAME).is_file():
        raise InputError(f'"{folder}" lacks its {AIR_NAME}. Copy the whole folder.')
    air = read_stack(folder / AIR_NAME) if has_air else None
    frames = replace(recording.frames, kvp=kvp)
    return replace(
        recording, frames=frames, air=air, air_counts=air_counts, stated=stated, times_s=times_s, provenance=provenance
    )


def _positive(value: Any) -> float | None:
    if value is not None and not 0 < value < LARGEST_NUMBER:
        raise ValueError
    return value


def _finite(values: Any, count: int) -> NDArray[np.float64]:
    if not (np.abs(numbers := np.array(values, float).reshape(count)) < LARGEST_NUMBER).all():
        raise ValueError
    return numbers
