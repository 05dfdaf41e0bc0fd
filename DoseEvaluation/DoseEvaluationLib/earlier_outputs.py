"""What an earlier job left in a folder, and would be taken for the next one's. The scene reads this too."""

from pathlib import Path

_OCCASIONAL = (
    *("plan.dcm", "transform.h5", "filled.nrrd", "planning_system_gamma.nrrd", "interplay_dose.nrrd"),
    *("beams.csv", "range.csv", "spots.csv", "noise_floor.csv", "planning_system.csv", "robustness.csv"),
)


def of_earlier_report(folder: Path) -> tuple[str, ...]:
    """What only some reports have. In a folder without a report, files of these names are the user's."""
    return _OCCASIONAL if all((folder / name).is_file() for name in ("report.html", "results.json")) else ()


def of_earlier_ranges(folder: Path) -> list[str]:
    return [picture.parent.name for picture in folder.glob("beam_*/range.png")]
