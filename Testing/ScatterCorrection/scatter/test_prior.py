from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import Provenance
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from ScatterCorrectionLib.scanners.elekta_filter import with_bow_tie
from ScatterCorrectionLib.scatter.prior import correct_with_prior
from ScatterCorrectionLib.scatter.settings import PriorSettings
from Testing.ScatterCorrection.ellipsoids import Ellipsoid
from Testing.ScatterCorrection.scatter.bodies import (
    BODY,
    CT_GRID,
    EFFUSION,
    GRID,
    LESION,
    LUNG,
    SPINE,
    THORAX,
    ct_of,
    errors_hu,
    inside,
    mae_hu,
    raw_scan,
    true_scan,
)

QUICK = PriorSettings(prior_updates=0)
MEDIAN = PriorSettings(scatter_filter="median")


def test_with_a_true_prior_water_and_bone_read_as_in_the_ct():
    corrected = correct_with_prior(raw_scan(), [ct_of()])
    assert mae_hu(raw_scan()) > 100
    assert mae_hu(corrected) < 25
    assert abs(errors_hu(corrected)[inside(SPINE)].mean()) < 25


def test_an_effusion_a_lesion_and_lost_weight_survive_though_the_prior_lacks_them():
    day = (replace(BODY, radii_mm=(135, 95, 2000)), LUNG, EFFUSION, LESION)
    errors = errors_hu(correct_with_prior(raw_scan(day), [ct_of()]), day)
    assert abs(errors[inside(EFFUSION)].mean()) < 0.05 * EFFUSION.added_hu
    assert abs(errors[inside(LESION, 3)].mean()) < 0.1 * LESION.added_hu
    from_behind = (errors * inside(day[0], -5))[:, GRID.size[1] // 2 :]
    assert np.percentile(np.abs(from_behind.sum(axis=1)) * GRID.spacing_mm[1] / 1000, 95) < 2


def test_the_foam_of_a_couch_that_the_prior_lacks_is_not_taken_for_scatter():
    day = (*THORAX, Ellipsoid("Foam", (0, 135, 0), (260, 25, 2000), 70))
    with_couch, without = (errors_hu(correct_with_prior(raw_scan(s), [ct_of()]), s) for s in (day, THORAX))
    assert np.abs(with_couch - without)[inside(BODY)].mean() < 6


def test_the_median_filter_gives_the_prior_back_even_where_there_is_an_effusion():
    assert mae_hu(correct_with_prior(raw_scan(), [ct_of()], None, MEDIAN)) < 20
    day = (*THORAX, EFFUSION)
    corrected = correct_with_prior(raw_scan(day), [ct_of()], None, MEDIAN)
    assert errors_hu(corrected, day)[inside(EFFUSION)].mean() < -0.5 * EFFUSION.added_hu
    assert "wide changes" in corrected.provenance.notes[0]


def test_each_frame_is_compared_with_its_own_phase():
    phases = THORAX, (*THORAX, EFFUSION)
    weights = np.eye(2)[np.arange(48) // 3 % 2]

    def breathing(scans):
        frames = np.where(weights[:, 1, None, None], scans[1].line_integrals, scans[0].line_integrals)
        return replace(scans[0], line_integrals=frames)

    scan, truth = breathing([raw_scan(p) for p in phases]), breathing([true_scan(p) for p in phases])
    right, swapped = (correct_with_prior(scan, [ct_of(p) for p in phases], w, MEDIAN) for w in (weights, 1 - weights))
    assert np.abs(right.line_integrals - truth.line_integrals).mean() < 0.03
    assert np.abs(swapped.line_integrals - truth.line_integrals).mean() > 0.06


def test_without_an_air_scan_the_scale_and_the_bow_tie_are_found_from_the_prior():
    scan = raw_scan()
    unscaled = replace(scan, line_integrals=scan.line_integrals - np.log(0.7 * scan.air), air=None, kvp=None)
    corrected = correct_with_prior(unscaled, [ct_of()])
    assert mae_hu(corrected) < 25
    assert "no air scan" in corrected.provenance.notes[-1]


def test_an_assumed_bow_tie_and_a_flood_level_that_has_drifted_are_fitted_to_the_prior():
    drifted = replace(raw_scan(), line_integrals=raw_scan().line_integrals + np.float32(0.2), air=None)
    assert mae_hu(correct_with_prior(with_bow_tie(drifted, "F1"), [ct_of()])) < 25


def test_line_integrals_on_another_scale_come_back_on_the_cts():
    scan = replace(true_scan(), line_integrals=0.8 * true_scan().line_integrals)
    assert mae_hu(correct_with_prior(scan, [ct_of()])) < 12


def test_a_patient_who_lies_feet_first_and_prone_away_from_the_origin_is_corrected_alike():
    placement = Placement((40.0, -200.0, 900.0), "FFP")
    ct = placement.to_patient(CT_GRID, sitk.GetArrayFromImage(ct_of()))
    scan = replace(raw_scan(), isocentre_mm=placement.isocentre_mm, provenance=Provenance(patient_position="FFP"))
    supine = correct_with_prior(raw_scan(), [ct_of()], None, QUICK)
    assert np.allclose(correct_with_prior(scan, [ct], None, QUICK).line_integrals, supine.line_integrals, atol=0.01)


def test_the_end_of_a_short_prior_is_not_taken_for_the_end_of_the_patient():
    corrected = correct_with_prior(raw_scan(), [ct_of(grid=Grid((80, 60, 20), (4.0,) * 3))])
    errors_mm = np.abs(corrected.line_integrals - true_scan().line_integrals) / WATER_MU_PER_MM
    assert errors_mm[:, [0, -1]].mean() < 5
    assert "extrapolated" in corrected.provenance.notes[-1]


def test_a_prior_of_another_site_or_somewhere_else_is_refused():
    with pytest.raises(InputError, match="does not match"):
        correct_with_prior(raw_scan(), [ct_of((Ellipsoid("Head", (0, 0, 0), (75, 95, 2000), 1000),))])
    with pytest.raises(InputError, match="outside the scan's beam"):
        correct_with_prior(replace(raw_scan(), isocentre_mm=(0.0, 0.0, 900.0)), [ct_of()])


def test_bins_of_another_scan_and_a_second_correction_are_refused():
    with pytest.raises(InputError, match="same bins"):
        correct_with_prior(raw_scan(), [ct_of()], np.ones((48, 2)))
    with pytest.raises(InputError, match="corrected already"):
        correct_with_prior(replace(raw_scan(), state="corrected"), [ct_of()])
