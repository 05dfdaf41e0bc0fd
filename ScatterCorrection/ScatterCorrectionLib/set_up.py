"""Whether a result that is not shifted to the planning CT lies where the plan expects the patient."""

import math

from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import frames_differ, is_known_frame
from ScatterCorrectionLib.prior_match import PriorMatch
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scanners.settings import ReadSettings

FURTHEST_SET_UP_MM = 30.0
ON_THE_PLANS_ISOCENTRE = "The scan is placed in the plan's coordinates, as if the patient was set up to its isocentre."
UNPLACED = (
    "The scan does not state its isocentre in patient coordinates, so that is put at 0,0,0. For a plan's dose, give "
    "--plan, --isocentre, or --prior with --couch-shift."
)


def knows_its_place(scan: Scan) -> bool:
    return any(scan.isocentre_mm) or is_known_frame(scan.provenance)


def set_up_error_mm(match: PriorMatch) -> float:
    """Of a scan that is meant to be in the planning CT's coordinates."""
    apart_mm = math.hypot(*match.shift_mm)
    if apart_mm > FURTHEST_SET_UP_MM:
        raise InputError(
            f"The patient lies {apart_mm:.0f} mm from the planning CT, which is no set-up error: the scan's isocentre "
            "is elsewhere, as when the couch is centred for it. Give it with --isocentre, or pass --couch-shift."
        )
    return apart_mm


def checked_place(scan: Scan, settings: ReadSettings, match: PriorMatch | None) -> Scan:
    """Refuses a scan that was put on the plan's isocentre, if the plan's own CT shows that it was taken elsewhere."""
    own = scan.provenance
    if match and ON_THE_PLANS_ISOCENTRE in own.notes and not frames_differ(own, match.prior):
        set_up_error_mm(match)
    return scan if settings.isocentre_mm or knows_its_place(scan) else scan.noted(UNPLACED)
