"""Generated patients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from DoseReadyLib.phantom_settings import PhantomSettings
from DoseReadyLib.phantoms.head import HEAD
from DoseReadyLib.phantoms.patient import GeneratedPatient, scan_patient
from DoseReadyLib.phantoms.pelvis import PELVIS
from DoseReadyLib.phantoms.site import Site
from DoseReadyLib.phantoms.thorax import THORAX

__all__ = ["GeneratedPatient", "generate"]

_SITES: dict[str, Site[Any]] = {"pelvis": PELVIS, "head": HEAD, "thorax": THORAX}


def generate(
    site: str,
    seed: int,
    contrasts: Sequence[str] = PhantomSettings.contrasts,
    spacing_mm: ArrayLike = PhantomSettings.spacing_mm,
) -> GeneratedPatient:
    """`spacing_mm` is one number or (x, y, z).

    A seed gives the same anatomy and poses at any spacing, and the same images whichever others are asked for.
    """
    checked = PhantomSettings.from_values(
        {"site": site, "contrasts": contrasts, "seed": seed, "spacing_mm": np.ravel(spacing_mm).tolist()}
    )
    return scan_patient(_SITES[checked.site], checked.seed, checked.contrasts, checked.spacing_mm)
