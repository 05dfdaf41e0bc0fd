"""Nodes as the files that the command line would have written."""

import base64
import functools
import itertools
import re
from pathlib import Path
from typing import Any

import qt
import slicer

from DoseReadyLib.files import write_image, write_structures
from DoseReadyLib.outputs import new_output
from DoseReadyLib.phase_output import write_phases
from DoseReadyLib.scene.display import Look, look_of
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.motion import Motion
from DoseReadyLib.scene.results import CONTENT_ATTRIBUTE, PLAN, REPORT
from DoseReadyLib.scene.sequences import phases_of, shown_volume, whole_of
from DoseReadyLib.scene.wording import in_slicers_terms
from DoseReadyLib.scratch import lasting_scratch_folder

_UNFIT_NAMES = r"|con|prn|aux|nul|(com|lpt)[\d¹²³]"
"""None at all, and Windows' devices."""


def export(node: Any, path: Path, overwrite: bool = False) -> tuple[str, ...]:
    """A 4D result is written whole, whichever phase shows. Returns notes on what had to be changed or assumed."""
    if (content := _content_of(node)) in (PLAN, REPORT):
        with new_output(path, overwrite) as draft:
            draft.write_bytes(base64.b64decode(node.GetText()) if content == PLAN else node.GetText().encode())
        return ()
    node = whole_of(node)
    frame = Frame(shown_volume(node))
    if isinstance(node, slicer.vtkMRMLSequenceNode):
        notes = write_phases(list(phases_of(node, frame, "4D CT").values()), path, overwrite)
    else:
        notes = write_image(frame.image(node, "volume"), path, overwrite)
    notes = tuple(map(in_slicers_terms, notes))
    if not frame.is_anchors_own:
        notes += ("It was written as its transform deforms it, in a new frame of reference.",)
    elif not Motion(frame.transformNode, None).is_identity:
        notes += ("It was written in its own coordinates, without its transform, so that it still matches its source.",)
    return notes


def export_structures(structuresNode: Any, volumeNode: Any, path: Path, overwrite: bool = False) -> tuple[str, ...]:
    """As an RT Structure Set on the volume's slices, where the views show the two together."""
    frame = Frame(volumeNode)
    image, structures = frame.image(volumeNode, "image"), frame.structures(structuresNode)
    notes = (*structures.provenance.notes, *write_structures(structures, path, overwrite, image))
    return tuple(map(in_slicers_terms, dict.fromkeys(notes)))


def exportable_as(node: Any) -> str:
    """What the panel's button writes: "DICOM", "HTML", or nothing."""
    if look_of(node) in (Look.CT, Look.DOSE) or _content_of(node) == PLAN:
        return "DICOM"
    return "HTML" if _content_of(node) == REPORT else ""


def free_path(node: Any, folder: Path) -> Path:
    """A name in the folder that nothing has yet."""
    stem = re.sub(r"[^\w\-]+", "_", node.GetName())[:60]
    stem += "_" if re.fullmatch(_UNFIT_NAMES, stem, re.IGNORECASE) else ""
    suffix = {PLAN: ".dcm", REPORT: ".html"}.get(_content_of(node), "")
    paths = (folder / f"{stem}{f'_{number}' if number > 1 else ''}{suffix}" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def open_report(reportNode: Any) -> Path:
    path = free_path(reportNode, _folder_for_browser())
    export(reportNode, path)
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
    return path


@functools.cache
def _folder_for_browser() -> Path:
    """Private, and removed when Slicer ends. Ubuntu's browsers are snaps, which can read only the home folder."""
    parent = Path.home() if (Path.home() / "snap").is_dir() else None
    return lasting_scratch_folder("doseready-report-", parent)


def _content_of(node: Any) -> str:
    return (node.GetAttribute(CONTENT_ATTRIBUTE) or "") if isinstance(node, slicer.vtkMRMLTextNode) else ""
