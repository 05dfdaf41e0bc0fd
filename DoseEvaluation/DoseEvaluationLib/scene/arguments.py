"""Settings and outputs as a user in Slicer gives them, made fit for the worker."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import slicer

from DoseEvaluationLib.evaluation_settings import FILE_SETTINGS
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import check_folder_output, new_output
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.logic import absolute

POINT_SETTINGS = ("isocentre_mm", "dose_at_point", "profile_mm", "profile_point_mm")


def for_worker(settings: dict[str, Any], frame: Frame | None = None, paths: Iterable[str] = ()) -> dict[str, Any]:
    """With absolute paths, and with the coordinates of markups nodes that stand for points.

    `paths` names the settings that hold one, besides those of an evaluation.
    """
    files = {name: str(absolute(settings[name])) for name in (*FILE_SETTINGS, *paths) if settings.get(name)}
    points = {
        name: frame.points_mm(settings[name]).ravel().tolist()
        for name in POINT_SETTINGS
        if frame and isinstance(settings.get(name), slicer.vtkMRMLMarkupsNode)
    }
    return settings | files | points


def checked_folder(out: Path | str, overwrite: bool, inputs: Iterable[Any]) -> Path:
    """The folder for a report. Those of `inputs` that are paths must not be replaced by it."""
    folder = absolute(out)
    check_folder_output(folder, overwrite, [one for one in inputs if isinstance(one, Path)])
    return folder


def keep_folder(made: Path, folder: Path, overwrite: bool, replacing: Iterable[str]) -> list[str]:
    """Copies a job's folder to where the user wants it. A failure loses nothing, and becomes a note."""
    try:
        with new_output(folder, overwrite, replacing) as draft:
            shutil.copytree(made, draft)
    except InputError as error:
        return [f"{error} The results are in the scene only."]
    return []
