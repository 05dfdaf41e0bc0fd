"""The CUDA launchers run in numba's simulator, which must be switched on before numba loads."""

import numpy as np

from DoseEvaluationLib.engines.photon.head import Head
from DoseEvaluationLib.engines.photon.lattice import Lattice
from DoseEvaluationLib.engines.photon.patient import Patient, averaged
from DoseEvaluationLib.engines.photon.transport import Exposure
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.images import corners_mm
from Testing.cuda_simulator import assert_cuda_equals_cpu
from Testing.DoseEvaluation.photons.beams import SIX_MV, field
from Testing.DoseEvaluation.protons import phantoms


def every_kernel(device):
    density = phantoms.painted(phantoms.grid((-6, -6, -6), (6, 6, 6), 3), lambda x, y, z: 1 - 0.7 * (x > 0))
    patient = Patient(corners_mm(density), {3.0: averaged(density, 3.0)}, device)
    lattice = Lattice(BeamGeometry((0, 0, 0), 20.0), 1000.0, 3.0, (-2, -2, -2), (5, 4, 4))
    fluence, total = np.arange(16.0).reshape(4, 4), np.zeros((4, 4, 4), np.float32)
    dose = Exposure(Head(field(), SIX_MV), lattice, True, fluence, fluence / 10).dose(patient, device)
    lattice.add_to(total, density, dose, device)
    return {"dose": dose, "total": total}


def test_cuda_launchers_give_what_the_cpu_ones_give(tmp_path):
    assert_cuda_equals_cpu(every_kernel, tmp_path)
