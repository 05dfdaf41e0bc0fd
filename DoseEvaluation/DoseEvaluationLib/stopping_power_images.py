"""Stopping-power images (`DoseReadyLib.stopping_power`) beside CTs in HU."""

from pathlib import Path

import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.calibration import STOPPING_POWER_SCALE, Calibration
from DoseEvaluationLib.engines.calibration_tables import calibration_for
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, read_stopping_power
from DoseReadyLib.images import AIR_HU, image_like, values_of
from DoseReadyLib.phases import is_4d
from DoseReadyLib.provenance import provenance_of, with_provenance

CONVERTED = "Its HU were turned into stopping power, to match the other image."


def read_ct(path: Path, is_stopping_power: bool) -> sitk.Image:
    """One CT for dose. `is_stopping_power` is the user's word on a file that does not say so itself."""
    try:
        return read_stopping_power(path) if is_stopping_power else read_image(path, "CT")
    except InputError as error:
        if is_4d(path):
            way_out = "Use `doseready evaluate-4d`, or name one phase."
            raise InputError(f'"{path}" holds several breathing phases. {way_out}') from error
        raise


def is_stopping_power(ct: sitk.Image, settings: DoseSettings) -> bool:
    is_marked = provenance_of(ct).is_stopping_power
    return is_marked if settings.ct_values == "auto" else settings.says_stopping_power


def calibration_of(ct: sitk.Image, settings: DoseSettings) -> Calibration:
    """The user's tables are read in any case, so that a faulty one does not go unnoticed."""
    calibration = calibration_for(settings)
    return STOPPING_POWER_SCALE if is_stopping_power(ct, settings) else calibration


def as_stopping_power(ct: sitk.Image, calibration: Calibration) -> sitk.Image:
    """A CT in HU as a stopping-power image. Padding and the mark of voxels without data stay as they are."""
    values = values_of(ct)
    for plane in values:
        matter = plane > AIR_HU
        plane[matter] = 1000 * (calibration(plane[matter]) - 1)
    known = provenance_of(ct)
    return with_provenance(image_like(values, ct), known, is_stopping_power=True, notes=(*known.notes, CONVERTED))


def on_one_scale(
    reference: sitk.Image, test: sitk.Image, calibration: Calibration
) -> tuple[sitk.Image, sitk.Image, tuple[str, ...]]:
    """If either is a stopping-power image, both as such, with a note."""
    are_marked = [provenance_of(ct).is_stopping_power for ct in (reference, test)]
    if not any(are_marked):
        return reference, test, ()
    note = "The images are compared as stopping power: a difference of 10 HU stands for 1% of water's."
    if not all(are_marked):
        role = "test" if are_marked[0] else "reference"
        note += f" That of the {role} CT comes from {calibration.source_of('stopping_power')}."
    reference, test = (
        ct if is_marked else as_stopping_power(ct, calibration)
        for ct, is_marked in zip((reference, test), are_marked, strict=True)
    )
    return reference, test, (note,)
