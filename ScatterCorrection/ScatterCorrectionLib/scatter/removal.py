"""The step that all corrections share: from coarse estimates to corrected line integrals at the scan's own pixels."""

from dataclasses import replace

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.threads import in_threads, one_blas_thread
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.scatter.coarse import CoarseScan, Resizer, air_of, blocks_of
from ScatterCorrectionLib.scatter.hardening import Hardening

LEAST_PRIMARY_SHARE = 0.04
"""Of a pixel's signal. Behind metal, noise or a small error in the scatter would leave nothing to take the log of."""


def scan_name(scan: Scan) -> str:
    return f'scan "{scan.provenance.source}"' if scan.provenance.source else "scan"


def require_uncorrected(scan: Scan) -> None:
    if scan.state == "corrected":
        raise InputError(
            f"The {scan_name(scan)} has been corrected already, and a second correction would spoil its HU. "
            "Reconstruct it as it is, or correct the raw scan."
        )


def primary_line_integrals(scan: CoarseScan, scatter: FloatArray) -> FloatArray:
    """As measured, with the beam's hardening still in them."""
    return np.log(scan.air / np.maximum(scan.signal - scatter, LEAST_PRIMARY_SHARE * scan.signal))


@one_blas_thread()
def corrected(scan: Scan, scatter: FloatArray, hardening: Hardening, bone: FloatArray | None = None) -> Scan:
    """`scatter` is in the units of the air scan. `bone` is how much more bone adds to a line integral in this beam than
    in a CT's. Each is [frame, row, column] over the whole detector, with any number of pixels."""
    shape = scan.geometry.shape
    per_air, hardening = 1 / air_of(scan), hardening.resized(shape[1])
    scatter_resizer, bone_resizer = (
        Resizer(maps.shape, shape) for maps in (scatter, scatter if bone is None else bone)
    )
    line_integrals = np.empty((len(scan.geometry), *shape), np.float32)

    def fill(frames: range) -> None:
        work = np.empty(shape, np.float32)
        for frame in frames:
            np.exp(np.negative(scan.line_integrals[frame], out=work), out=work)
            primary = scatter_resizer.frame(scatter[frame])
            np.subtract(work, np.multiply(primary, per_air, out=primary), out=primary)
            np.maximum(primary, np.multiply(work, LEAST_PRIMARY_SHARE, out=work), out=work)
            hardening.linearised(np.negative(np.log(work, out=work), out=work), out=line_integrals[frame])
            if bone is not None:
                line_integrals[frame] -= bone_resizer.frame(bone[frame])

    blocks = blocks_of(len(line_integrals))
    for done, _ in enumerate(in_threads(fill, blocks), 1):
        progress.report(done / len(blocks))
    return as_corrected(scan, line_integrals)


def as_corrected(scan: Scan, line_integrals: FloatArray) -> Scan:
    return replace(scan, line_integrals=line_integrals, state="corrected", water_mu_per_mm=WATER_MU_PER_MM)
