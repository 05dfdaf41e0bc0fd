"""What a reader of a virtual CT must know about it."""

from collections.abc import Iterator

from ScatterCorrectionLib.virtual.agreement import GOOD_CORRELATION
from ScatterCorrectionLib.virtual.changes import Changes
from ScatterCorrectionLib.virtual.matching import Findings
from ScatterCorrectionLib.virtual.prior import Prior

NOTED_LENGTH_MM = 10.0
NOTED_SHARE = 0.02


def notes_on(found: Findings, prior: Prior, changes: Changes | None, whose_couch: str, is_scan: bool) -> Iterator[str]:
    day, match = found.day, found.match
    if found.agreement.correlation < GOOD_CORRELATION:
        yield f"The deformed planning CT and the cone-beam CT agree only loosely: {found.agreement}. Look at both."
    if changes and (changes.lighter_cc or changes.denser_cc):
        yield (
            f"No deformation explains {changes.lighter_cc:.0f} cc of new gas or lung and {changes.denser_cc:.0f} cc "
            "of new soft tissue or fluid, which the virtual CT takes from the cone-beam CT."
        )
    if len(prior.breathing.from_mid) > 1 and not found.from_mid:
        yield "The cone-beam CT is 3D, so the virtual CT breathes as the planning 4DCT does, and not as on the day."
    seen_slices, shared_slices = (mask.any(axis=(1, 2)) for mask in (day.seen, match.compared))
    if (beyond_mm := (seen_slices & ~shared_slices).sum() * day.image.grid.spacing_mm[2]) > NOTED_LENGTH_MM:
        yield f"The virtual CT ends with the planning CT, and so lacks about {beyond_mm:.0f} mm of the cone-beam CT."
    body = match.body[shared_slices]
    if (body & ~day.seen[shared_slices]).sum() > NOTED_SHARE * body.sum():
        yield "The field of view cuts the body. Outside it, the virtual CT's outline is inferred from the planning CT."
    if whose_couch == "prior":
        yield "The couch and other equipment in the virtual CT are those of the planning CT."
    elif whose_couch == "none" or not found.equipment.values.any():
        yield "The virtual CT holds no couch."
    elif is_scan:
        yield "The virtual CT's couch is measured in the scan, and lacks whatever lies below the field of view."
    else:
        yield "The virtual CT holds the couch and other equipment only as far as the field of view reaches."
