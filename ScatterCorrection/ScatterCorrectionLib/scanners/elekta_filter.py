"""The bow-tie that XVI has divided out of its frames.

The line integrals are right without it. But scatter is smooth only in what reached the panel, and a correction that
takes the beam for even leaves the middle of a patient hundreds of HU too dense.
"""

from dataclasses import replace

import numpy as np

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scan import Scan

RIM_LINE_INTEGRAL, RIM_MM = 1.6, 180.0
"""Of a typical bow-tie for the body: a fifth of the central signal passes from this far off the axis."""
EVEN_AIR = 0.6
"""An air scan that stays above this shows no bow-tie."""
SHIFTED_MM = 50.0
ASSUMED_BOW_TIE = "XVI has divided its bow-tie out of the frames, so the corrections take it to have a typical shape."


def with_bow_tie(scan: Scan, filter_name: str | None) -> Scan:
    """The same line integrals, with the beam's profile in `air`. F1 is the bow-tie, and F0 an empty cassette."""
    if scan.air is not None and np.percentile(scan.air, 5) < EVEN_AIR:
        return scan
    if filter_name is None:
        filter_name = "F1" if abs(np.median(scan.geometry.centres_mm[:, 0])) > SHIFTED_MM else "F0"
        scan = scan.noted(
            f"The export does not name its filter, so it is taken as {filter_name}, which is usual for this field of "
            "view. If it was not, the HU are wrong: give --elekta-filter."
        )
    if filter_name == "F0":
        return scan
    profile = typical_air(scan.geometry)
    return replace(scan, air=profile if scan.air is None else profile * scan.air).noted(ASSUMED_BOW_TIE)


def knows_air(scan: Scan) -> bool:
    """Whether the beam's profile was measured."""
    return scan.air is not None and ASSUMED_BOW_TIE not in scan.provenance.notes


def typical_air(geometry: Geometry) -> FloatArray:
    u_mm = np.median(geometry.columns_mm(), axis=0)
    thickening = np.sin(np.pi / 2 * np.minimum(np.abs(u_mm) / geometry.magnification() / RIM_MM, 1)) ** 2
    falloff = (1 + (u_mm / np.median(geometry.source_detector_mm)) ** 2) ** -1.5
    return np.tile((falloff * np.exp(-RIM_LINE_INTEGRAL * thickening)).astype(np.float32), (geometry.shape[0], 1))
