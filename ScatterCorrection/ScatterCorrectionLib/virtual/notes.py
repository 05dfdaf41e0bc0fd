"""What a reader of a virtual CT must know about it."""

from collections.abc import Iterator

from ScatterCorrectionLib.virtual.agreement import GOOD_CORRELATION, Agreement
from ScatterCorrectionLib.virtual.day import Day
from ScatterCorrectionLib.virtual.deformation import Match
from ScatterCorrectionLib.virtual.prior import Prior

NOTED_LENGTH_MM = 10.0
NOTED_SHARE = 0.02


def notes_on(day: Day, prior: Prior, match: Match, agreement: Agreement, has_own_motion: bool) -> Iterator[str]:
    first, second = (source.provenance.identity.get("PatientID", "").strip() for source in (day, prior))
    if first and second and first != second:
        yield "The planning CT and the cone-beam scan have different patient IDs. Check that they are of one patient."
    if agreement.correlation < GOOD_CORRELATION:
        yield f"The deformed planning CT and the cone-beam CT agree only loosely: {agreement}. Look at them together."
    if len(prior.breathing.from_mid) > 1 and not has_own_motion:
        yield "The cone-beam CT is 3D, so the virtual CT breathes as the planning 4DCT does, and not as on the day."
    seen_slices, compared_slices = (mask.any(axis=(1, 2)) for mask in (day.seen, match.compared))
    if (beyond_mm := (seen_slices & ~compared_slices).sum() * day.image.grid.spacing_mm[2]) > NOTED_LENGTH_MM:
        yield f"The virtual CT ends with the planning CT, and so lacks about {beyond_mm:.0f} mm of the cone-beam CT."
    body = match.body[compared_slices]
    if (body & ~day.seen[compared_slices]).sum() > NOTED_SHARE * body.sum():
        yield "The field of view cuts the body. Outside it, the virtual CT's outline is inferred from the planning CT."
