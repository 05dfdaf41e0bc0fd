"""A reconstruction's files: the CT, and beside it the field of view and the breathing."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import SimpleITK as sitk

from DoseReadyLib.files import write_image
from DoseReadyLib.outputs import check_output, new_output
from DoseReadyLib.phase_output import beside, check_phases_output, write_phases
from DoseReadyLib.provenance import provenance_of
from ScatterCorrectionLib.breathing.plot import plot_breathing
from ScatterCorrectionLib.pipeline import Reconstruction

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
            plot_breathing(sorting.breathing, sorting.count, sorting.by).savefig(drafts["breathing_plot"], dpi=130)
        notes = write_phases(result.phases, path, overwrite)
    for role in files.keys() - drafts.keys():
        files[role].unlink(missing_ok=True)
    return {"ct": str(path)} | {role: str(file) if made[role] else None for role, file in files.items()}, notes
