"""Whether two objects belong together: to one patient, and to one frame of reference."""

import itertools
import secrets
from collections.abc import Collection

from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import Provenance

STAND_IN_NAME = "Unidentified^DoseReady"
"""Of the patient in DICOM that we wrote from an input that named none."""
_PLACEHOLDER_ROOT = "2.25.204817365920"


def placeholder_frame_uid() -> str:
    """A new UID for an object whose frame is unknown. DICOM demands one, but it is no evidence of a different frame."""
    return f"{_PLACEHOLDER_ROOT}{secrets.randbelow(10**27):027d}"


def is_known_frame(provenance: Provenance) -> bool:
    uid = provenance.frame_of_reference_uid
    return bool(uid) and not uid.startswith(_PLACEHOLDER_ROOT)


def frames_differ(first: Provenance, second: Provenance) -> bool:
    """Whether both frames of reference are known, and are not the same."""
    known = is_known_frame(first) and is_known_frame(second)
    return known and first.frame_of_reference_uid != second.frame_of_reference_uid


def patients_differ(first: Provenance, second: Provenance) -> bool:
    """By their IDs. A shared frame or a reference outweighs those: anonymisers give one study's files different IDs."""
    if is_known_frame(first) and first.frame_of_reference_uid == second.frame_of_reference_uid:
        return False
    if _refers_to(first, second) or _refers_to(second, first):
        return False
    return len({_patient_id(first), _patient_id(second)} - {""}) == 2


def require_same_patient(first: Provenance, first_role: str, second: Provenance, second_role: str) -> None:
    if patients_differ(first, second):
        raise InputError(
            f"The {first.named(first_role)} and the {second.named(second_role)} have different patient IDs. Check "
            "that they belong together. If they do, convert the image to .nii.gz, which names no patient or frame."
        )


def require_listed_images(present: Collection[str], name: str, listed: Collection[str], lister: str) -> None:
    """Refuse a series that has only some of the images listed for it. An anonymiser's new UIDs match none."""
    expected = set(listed)
    found = len(expected.intersection(present))
    # The phases of a 4D CT can share a series, and are then listed together.
    if found > 1 and len(expected) % found:
        raise InputError(
            f"{name} lacks {len(expected) - found} of the {len(expected)} slices that {lister} lists for it. Export it "
            "again. If they were left out on purpose, put the slices in a folder of their own and convert that to .mha."
        )


def require_same_frame(first: Provenance, first_role: str, second: Provenance, second_role: str) -> None:
    """Refuse two objects of different patients or frames of reference, or a series that lacks slices of the other."""
    require_same_patient(first, first_role, second, second_role)
    for (series, role), (lister, its_role) in itertools.permutations([(first, first_role), (second, second_role)]):
        listed = lister.listed_images.get(series.series_uid, ())
        require_listed_images(
            series.instance_uids, f"The {series.named(role)}", listed, f"the {lister.named(its_role)}"
        )
    if frames_differ(first, second):
        raise InputError(
            f"The {first.named(first_role)} and the {second.named(second_role)} are in different frames of "
            "reference, so their coordinates do not mean the same places. Check that they belong together. If they "
            "do, register them first; if they are already aligned, convert the image to .nii.gz, which names no frame."
        )


def _refers_to(one: Provenance, other: Provenance) -> bool:
    return bool({*other.instance_uids, other.series_uid}.intersection(one.referenced_uids))


def _patient_id(provenance: Provenance) -> str:
    """Some systems pad it with zeros."""
    is_made_up = provenance.identity.get("PatientName") == STAND_IN_NAME
    return "" if is_made_up else provenance.identity.get("PatientID", "").strip().lstrip("0").casefold()
