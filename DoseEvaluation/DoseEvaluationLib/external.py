"""The body outline that a structure set gives."""

import SimpleITK as sitk

from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.images import image_like
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure, StructureSet


def external_body(structures: StructureSet, ct: sitk.Image) -> sitk.Image | None:
    """The EXTERNAL structure as a mask on the CT, or None if there is none."""
    require_same_frame(structures.provenance, "structure set", provenance_of(ct), "CT")
    outline = external_structure(structures)
    return image_like(structure_mask(outline, ct), ct) if outline else None


def external_structure(structures: StructureSet) -> Structure | None:
    outlines = [structure for structure in structures.structures if structure.kind == "EXTERNAL"]
    if len(outlines) > 1:
        names = ", ".join(f'"{outline.name}"' for outline in outlines)
        raise InputError(
            f'Structure set "{structures.provenance.source}" has several EXTERNAL structures: {names}. Keep one.'
        )
    return outlines[0] if outlines else None
