"""The views that an earlier job left in a folder, and that would be taken for the next one's."""

import json
from pathlib import Path

_ENDINGS = (".nrrd", "_bone.nrrd", ".png", "_overlay.png", ".dcm")


def of_earlier_drrs(folder: Path) -> list[str]:
    """By that job's own list: "ct_bone.nrrd" beside "ct.nrrd" may as well be a user's mask and CT."""
    try:
        views = json.loads((folder / "results.json").read_bytes())["views"]
        names = {view["view"] + ending for view in views for ending in _ENDINGS}
    except (OSError, ValueError, LookupError, TypeError):
        return []
    return [entry.name for entry in folder.iterdir() if entry.name in names]
