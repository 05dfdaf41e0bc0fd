"""A result's files: the CT or the corrected scan, with the field of view and the breathing."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import SimpleITK as sitk

from DoseReadyLib.files import write_image
from DoseReadyLib.outputs import check_output, new_output
from DoseReadyLib.phase_output import beside, check_phases_output, write_phases
from DoseReadyLib.provenance import provenance_of
from ScatterCorrectionLib.correction import Correction
from ScatterCorrectionLib.day import Sorting
from ScatterCorrectionLib.pipeline import Reconstruction
from ScatterCorrectionLib.scanners.rtk import write_scan

COMPANIONS = {"field_of_view": "_field_of_view.mha", "breathing_plot": "_breathing.png"}


def check_ct_output(
    path: Path, overwrite: bool, inputs: Iterable[Path | None], images: Sequence[sitk.Image] | None = None
) -> None:
    """The files of `images` are inputs too: a 4D CT's are known only once it is read."""
    inputs = [*inputs, *(Path(provenance_of(image).source) for image in images or ())]
    check_phases_output(path, overwrite, inputs)
    for ending in COMPANIONS.values():
        check_output(beside(path, ending), overwrite, inputs)


def write_reconstruction(
    result: Reconstruction, path: Path, overwrite: bool = False
) -> tuple[dict[str, str | None], tuple[str, ...]]:
    """Returns the files by role, and notes. They appear together, and none of an earlier job stays beside them."""
    files, sorting = {role: beside(path, ending) for role, ending in COMPANIONS.items()}, result.day.sorting
    made = {"field_of_view": result.field_of_view is not None, "breathing_plot": sorting is not None}
    check_ct_output(path, overwrite, ())
    with ExitStack() as finish:
        drafts = {role: finish.enter_context(new_output(file, overwrite)) for role, file in files.items() if made[role]}
        if result.field_of_view is not None:
            write_image(result.field_of_view, drafts["field_of_view"])
        if sorting:
            _write_plot(sorting, drafts["breathing_plot"])
        notes = write_phases(result.phases, path, overwrite)
    for role in files.keys() - drafts.keys():
        files[role].unlink(missing_ok=True)
    return {"ct": str(path)} | {role: str(file) if made[role] else None for role, file in files.items()}, notes


def write_correction(result: Correction, folder: Path, overwrite: bool = False) -> dict[str, str | None]:
    """Returns the files by role. The plot of the breathing lies in the scan's folder."""
    plot, sorting = folder / "breathing.png", result.day.sorting
    with new_output(folder, overwrite) as draft:
        write_scan(result.scan, draft)
        if sorting:
            _write_plot(sorting, draft / plot.name)
    if not sorting:
        plot.unlink(missing_ok=True)
    return {"scan": str(folder), "breathing_plot": str(plot) if sorting else None}


def _write_plot(sorting: Sorting, path: Path) -> None:
    from ScatterCorrectionLib.breathing.plot import plot_breathing

    plot_breathing(sorting.breathing, sorting.count, sorting.by).savefig(path, dpi=130)
