from dataclasses import replace

import numpy as np
import pytest

from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from ScatterCorrectionLib.scanners.elekta_filter import with_bow_tie
from ScatterCorrectionLib.scatter.coarse import CoarseScan
from ScatterCorrectionLib.scatter.hardening import Hardening
from ScatterCorrectionLib.scatter.kernel import correct_by_kernels
from ScatterCorrectionLib.scatter.preview import depths_in
from ScatterCorrectionLib.scatter.settings import KernelSettings
from ScatterCorrectionLib.scatter.superposition import scatter_in, scatter_of_primary
from Testing.ScatterCorrection.ellipsoids import Ellipsoid, exact_scan
from Testing.ScatterCorrection.scatter.bodies import GEOMETRY, SPINE, errors_hu, inside, mae_hu, raw_scan

WATER_PHANTOM = KernelSettings(deep_tissue_hu=0)
SLAB = Geometry.circular([0], (32, 32), 12.8)


def slab_scatter_to_primary(water_mm, geometry=SLAB, depth_mm=0.0):
    primary = np.full((1, 32, 32), np.exp(-WATER_MU_PER_MM * water_mm), np.float32)
    scatter = scatter_of_primary(primary, np.ones((32, 32), np.float32), geometry, np.full_like(primary, depth_mm))
    return (scatter / primary)[0, 16, 16]


def test_scatter_rises_with_thickness_and_field_and_falls_with_the_air_gap():
    usual = slab_scatter_to_primary(200)
    assert slab_scatter_to_primary(0) < 1e-5
    assert slab_scatter_to_primary(300) > 1.5 * usual
    assert slab_scatter_to_primary(200, replace(SLAB, pixel_mm=(12.8, 1.28))) < usual / 3
    assert slab_scatter_to_primary(200, depth_mm=-80) < usual < slab_scatter_to_primary(200, depth_mm=80)


def test_the_estimated_scatter_is_what_the_remaining_primary_would_cause():
    scan = CoarseScan.of(raw_scan(), (32, 32))
    depths_mm = np.zeros_like(scan.signal)
    scatter = scatter_in(scan, depths_mm, 0.7)
    caused = 0.7 * scatter_of_primary(scan.signal - scatter, scan.air, scan.geometry, depths_mm)
    assert np.allclose(scatter, caused, rtol=0.02)


def test_matter_below_the_isocentre_is_nearer_the_detector_when_the_source_is_above():
    geometry = Geometry.circular(np.arange(0, 360, 10), (32, 32), 12.8)
    scan = exact_scan([Ellipsoid("Low", (0, 50, 0), (60, 60, 300), 1000)], geometry, 1)
    depths_mm = depths_in(CoarseScan.of(scan, (32, 32)))[:, 16, 16]
    assert depths_mm[[0, 18]] == pytest.approx([50, -50], abs=8)


def test_without_scatter_water_and_bone_read_as_in_a_ct_behind_every_part_of_the_bow_tie():
    scan = raw_scan(scatter=0.0, kvp=90.0)
    corrected = correct_by_kernels(scan, KernelSettings(scatter_strength=0))
    assert errors_hu(scan)[inside(SPINE)].mean() > 100
    assert abs(errors_hu(corrected)[inside(SPINE)].mean()) < 30
    assert mae_hu(corrected) < 12


def test_hardening_is_undone_by_its_inverse():
    hardening = Hardening.of(raw_scan())
    line_integrals = np.broadcast_to(np.linspace(0, 9, 20, dtype=np.float32)[:, None], (20, 64))
    measured = hardening.measured(line_integrals, np.zeros_like(line_integrals))
    assert np.allclose(hardening.linearised(measured), line_integrals, atol=1e-3)


@pytest.mark.parametrize(("scatter", "most_hu"), [(1.0, 45), (0.25, 20), (0.0, 12)], ids=["no grid", "grid", "none"])
def test_the_kernels_find_their_own_strength(scatter, most_hu):
    corrected = correct_by_kernels(raw_scan(scatter=scatter), WATER_PHANTOM)
    assert mae_hu(corrected) < most_hu
    assert (corrected.state, corrected.water_mu_per_mm) == ("corrected", WATER_MU_PER_MM)
    assert "taken to be 0 HU" in corrected.provenance.notes[-1]


def test_a_bow_tie_that_the_scanner_divided_out_is_assumed_or_else_its_shading_is_noted():
    divided = replace(raw_scan(), air=None)
    assumed, ignored = (correct_by_kernels(with_bow_tie(divided, name), WATER_PHANTOM) for name in ("F1", "F0"))
    assert mae_hu(assumed) < 45 < mae_hu(ignored)
    assert ["the HU are wrong" in scan.provenance.notes[-1] for scan in (assumed, ignored)] == [False, True]


def test_a_short_scan_is_corrected():
    scan = raw_scan(geometry=Geometry.circular(np.linspace(30, 240, 40), (32, 64), 7.5))
    assert mae_hu(correct_by_kernels(scan, WATER_PHANTOM)) < mae_hu(scan) / 3


def test_a_scan_of_air_stays_air_and_says_that_nothing_set_the_strength():
    scan = replace(raw_scan(), line_integrals=np.zeros((len(GEOMETRY), *GEOMETRY.shape), np.float32), kvp=None)
    corrected = correct_by_kernels(scan)
    assert np.abs(corrected.line_integrals).max() < 1e-3
    assert "no soft tissue" in corrected.provenance.notes[0]
    assert "120 kV was assumed" in corrected.provenance.notes[1]


def test_rays_through_metal_stay_finite():
    line_integrals = raw_scan().line_integrals.copy()
    line_integrals[:, 18:22, 14:17] = 13
    corrected = correct_by_kernels(replace(raw_scan(), line_integrals=line_integrals), KernelSettings(1.0))
    assert np.isfinite(corrected.line_integrals).all()
    assert corrected.line_integrals[:, 20, 15].min() > 12


def test_a_corrected_scan_and_a_megavoltage_beam_are_refused():
    with pytest.raises(InputError, match="corrected already"):
        correct_by_kernels(replace(raw_scan(), state="corrected"))
    with pytest.raises(InputError, match="6000 kV"):
        correct_by_kernels(replace(raw_scan(), kvp=6000.0))
