"""Writes a 3D or 4D CT under one name, in the forms that `find_phases` reads."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.dicom.writing import is_our_file
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import check_image_output, write_image
from DoseReadyLib.frames import placeholder_frame_uid
from DoseReadyLib.image_files import image_suffix
from DoseReadyLib.outputs import check_output, new_output
from DoseReadyLib.phases import phase_files_of
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.volume_sequences import write_sequence

SEQUENCE_SUFFIX = ".seq.nrrd"


def beside(path: Path, ending: str) -> Path:
    """`ct.mha` and `_mask.mha` give `ct_mask.mha`."""
    suffix = SEQUENCE_SUFFIX if _is_sequence(path) else image_suffix(path)
    named = path if path.name not in ("", "..") else path.resolve()
    return named.with_name(named.name[: len(named.name) - len(suffix)] + ending)


def check_phases_output(path: Path, overwrite: bool = False, inputs: Iterable[Path | None] = ()) -> None:
    """The name stands for its phase files too, so those of an earlier job count as being there."""
    check_image_output(path)
    if path.suffix.lower() == ".dcm":
        raise InputError(f"Output {path} would be one file, but a DICOM CT is a folder of slices. Leave out .dcm.")
    inputs = list(inputs)
    for one in (path, *phase_files_of(path)):
        check_output(one, overwrite, inputs)


def write_phases(phases: Sequence[sitk.Image], path: Path, overwrite: bool = False) -> tuple[str, ...]:
    """`ct.mha` becomes `ct_phase00.mha` and so on, a .seq.nrrd one sequence, and a folder gets a series a phase.

    No phase of an earlier CT of that name is left, since it would be read as one of this. Returns notes.
    """
    check_phases_output(path, overwrite)
    if not image_suffix(path):
        return _write_dicom(phases, path, overwrite)
    if len(phases) > 1 and _is_sequence(path):
        with new_output(path, overwrite) as draft:
            write_sequence(phases, draft)
        return ()
    suffix = path.name[-len(image_suffix(path)) :]
    files = [beside(path, f"_phase{n:02d}{suffix}") for n in range(len(phases))] if len(phases) > 1 else [path]
    # As entries of their folder, so that all phases change at once.
    with new_output(path.parent, True, [file.name for file in (path, *phase_files_of(path))]) as draft:
        for phase, file in progress.each(list(zip(phases, files, strict=True))):
            write_image(phase, draft / file.name)
        check_phases_output(path, overwrite)
    return ()


def _is_sequence(path: Path) -> bool:
    return path.name.lower().endswith(SEQUENCE_SUFFIX)


def _write_dicom(phases: Sequence[sitk.Image], folder: Path, overwrite: bool) -> tuple[str, ...]:
    earlier = _our_slices(folder)
    if len(phases) == 1:
        notes = write_image(phases[0], folder, overwrite)
        _remove([file for file in earlier if file.parent != folder])
        return notes
    names = [f"phase{number:02d}" for number in range(len(phases))]
    replaced = (entry for name in names if (folder / name).is_dir() for entry in (folder / name).iterdir())
    if foreign := sorted(set(replaced) - set(earlier)):
        raise InputError(
            f"Output {folder} holds {foreign[0].name}, which DoseReady did not write and will not replace. "
            "Choose another folder."
        )
    frame_uid = provenance_of(phases[0]).frame_of_reference_uid or placeholder_frame_uid()
    with new_output(folder, overwrite) as draft:
        for number, phase in progress.each(list(enumerate(phases))):
            # Planning systems group a 4D CT by the percentage in each series' description, which names the method.
            method = provenance_of(phase).synthetic_method
            described = method and f"{method} {100 * number / len(phases):.0f}%"
            labelled = with_provenance(phase, frame_of_reference_uid=frame_uid, synthetic_method=described)
            notes = write_image(labelled, draft / names[number])
    _remove([file for file in earlier if file.parent == folder or file.parent.name not in names])
    return notes


def _our_slices(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    places = [folder, *(one for one in folder.iterdir() if re.fullmatch(r"phase\d+", one.name))]
    return [file for place in places for file in place.glob("CT*.dcm") if is_our_file(file)]


def _remove(files: Sequence[Path]) -> None:
    for file in files:
        file.unlink()
    for folder in {file.parent for file in files}:
        with suppress(OSError):  # It holds something else.
            folder.rmdir()
