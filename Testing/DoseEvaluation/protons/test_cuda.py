"""The CUDA launchers run in numba's simulator, which must be switched on before numba loads."""

import numpy as np

from DoseEvaluationLib.engines.fan import fan_through
from DoseEvaluationLib.engines.pencil_beam import PencilBeam, SpotFluence
from DoseEvaluationLib.ion_plan import RangeShifter
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.devices import choose_device
from DoseReadyLib.images import corners_mm
from Testing.cuda_simulator import assert_cuda_equals_cpu
from Testing.DoseEvaluation.protons import phantoms


def every_kernel(requested):
    device, geometry = choose_device(requested), BeamGeometry((0, 0, 0), 20.0)
    powers = phantoms.painted(phantoms.grid((-9, -12, -6), (9, 12, 6), 3), lambda x, y, z: 1 + 0.7 * (x > 0))
    beam = phantoms.field(80, 4, geometry=geometry, sources_mm=(2000, 2500), shifter=RangeShifter(30, 80)).beams[0]
    fan = fan_through(geometry, beam.source_distances_mm, beam.spots_mm, 2, corners_mm(powers), 3, 3)
    water_mm, spots = fan.integrals(powers, device), SpotFluence(beam, fan, -12)
    engine = PencilBeam(spots, fan, water_mm, slice(0, len(water_mm)), device)
    dose, total = engine.dose_gy(spots.of(spots.planned_weights)), np.zeros(powers.GetSize()[::-1], np.float32)
    fan.add_to(total, powers, dose, device)
    return {"water": water_mm, "dose": dose, "transposed": engine.transposed(dose), "total": total}


def test_cuda_launchers_give_what_the_cpu_ones_give(tmp_path):
    assert_cuda_equals_cpu(every_kernel, tmp_path)
