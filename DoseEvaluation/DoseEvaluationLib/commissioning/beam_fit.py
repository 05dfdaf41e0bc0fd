"""One photon beam's model, fitted to its scans and output factors by least squares."""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy import optimize

from DoseEvaluationLib.commissioning.beam_parameters import FURTHEST, BeamParameters
from DoseEvaluationLib.commissioning.comparison import (
    SPACING_MM,
    by_set_up,
    calculated_curves,
    compare_outputs,
    measured_curve,
    reference_for,
)
from DoseEvaluationLib.commissioning.scans import OutputFactor, Scan, SetUp
from DoseEvaluationLib.engines.photon.machine import BeamModel
from DoseEvaluationLib.engines.photon.water import SOURCE_MM
from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.threads import in_threads, one_blas_thread

MOST_FIELDS = 6
"""Of scans, and of output factors. The model has too few parameters to learn from more, and all are compared."""
_MOST_STEPS = 8
_SCAN_ERROR, _OUTPUT_ERROR, _POSITION_ERROR_MM = 0.005, 0.002, 0.5
_OUTPUT_SPREAD = 0.005
"""How closely a beam without output factors keeps to typical ones."""
_INDEPENDENT_POINTS = 10
"""What one scan counts as, however finely it is sampled."""
_SHALLOWEST_MM = 4.0
"""Nearer the surface a scanning chamber is partly in air, and reads far too much."""
_LARGE_FIELD_MM2, _COARSE_MM, _DIFFERENCE = 120.0**2, 4.0, 0.05

Item = TypeVar("Item")


@one_blas_thread()
def fit_beam(scans: Sequence[Scan], factors: Sequence[OutputFactor] = ()) -> BeamModel:
    """Scans of one energy and filter, a depth dose among them. What they do not tell stays near the generic beam."""
    groups = _spread(list(by_set_up(scans).values()))
    if not any(scan.is_depth_dose for group in groups for scan in group):
        groups.append([scan for scan in scans if scan.is_depth_dose][:1])
    set_up = scans[0].set_up
    beam = BeamParameters(set_up.energy_mv, set_up.is_unflattened, reach_mm([s for g in groups for s in g]))
    outputs, output_error, output_spacing_mm = _fitted_outputs(factors), _OUTPUT_ERROR, SPACING_MM
    if len(outputs) < 2:
        with progress.unreported():
            outputs = _typical_outputs(beam.model(np.zeros(len(beam))))
        output_error, output_spacing_mm = _OUTPUT_SPREAD, _COARSE_MM
    targets = [[(measured := measured_curve(scan), _weights(scan, measured)) for scan in group] for group in groups]
    done = 0.0

    def residuals(parameters: FloatArray, is_rough: bool = False) -> FloatArray:
        model, parts = beam.model(parameters), [parameters]
        for group, target in zip(groups, targets, strict=True):
            is_coarse = is_rough and group is not groups[0] and np.prod(group[0].set_up.field_mm) > _LARGE_FIELD_MM2
            positions_mm = [scan.positions_mm for scan in group]
            curves = calculated_curves(model, group, positions_mm, _COARSE_MM if is_coarse else SPACING_MM)
            parts += [(curve - measured) * weights for curve, (measured, weights) in zip(curves, target, strict=True)]
        with progress.unreported(done):
            compared = compare_outputs(model, outputs, _COARSE_MM if is_rough else output_spacing_mm)
        return np.concatenate([*parts, [one.difference_percent / 100 / output_error for one in compared]])

    def jacobian(parameters: FloatArray) -> FloatArray:
        """Slopes only steer the search, so large fields take a coarser lattice for them."""
        nonlocal done
        moves = np.vstack([np.zeros(len(beam)), _DIFFERENCE * np.eye(len(beam))])
        found = []
        for one in in_threads(lambda move: residuals(parameters + move, True), moves):
            found.append(one)
            progress.report(done := done + 1 / (_MOST_STEPS * len(moves)))
        return (np.array(found[1:]) - found[0]).T / _DIFFERENCE

    found = optimize.least_squares(
        residuals, np.zeros(len(beam)), jacobian, (-FURTHEST, FURTHEST), ftol=0.01, x_scale=3.0, max_nfev=_MOST_STEPS
    )
    return beam.model(found.x)


def reach_mm(scans: Sequence[Scan]) -> float:
    """How far from the axis, in the isocentre's plane, the scans are well inside their fields."""
    radii_mm = [0.0]
    for scan in scans:
        points_mm = scan.points_mm(scan.positions_mm)
        at_isocentre_mm = points_mm[:, :2] * SOURCE_MM / (scan.set_up.ssd_mm + points_mm[:, 2:])
        inside = (np.abs(at_isocentre_mm) < np.divide(scan.set_up.field_mm, 2) - 5).all(axis=1)
        radii_mm.append(float(np.hypot(*at_isocentre_mm[inside].T).max(initial=0)))
    return max(radii_mm)


def _spread(items: list[Item]) -> list[Item]:
    """The first, the last, and evenly between."""
    return [items[int(index)] for index in np.linspace(0, len(items) - 1, min(len(items), MOST_FIELDS)).round()]


def _fitted_outputs(factors: Sequence[OutputFactor]) -> list[OutputFactor]:
    """Square fields if there are some, from 30 mm: below that, a reading depends on the detector."""
    usable = sorted((f for f in factors if min(f.set_up.field_mm) >= 30), key=lambda f: np.prod(f.set_up.field_mm))
    squares = [one for one in usable if one.set_up.field_mm[0] == one.set_up.field_mm[1]]
    chosen = _spread(squares if len(squares) > 2 else usable)
    return list(dict.fromkeys(chosen + [reference_for(one, usable) for one in chosen]))


def _typical_outputs(generic: BeamModel) -> list[OutputFactor]:
    """Without them, the profiles' tails alone would set the head scatter, and with it the dose of an MU."""
    set_ups = [SetUp(generic.energy_mv, generic.is_unflattened, (mm, mm), 900.0) for mm in (40.0, 100.0, 250.0)]
    compared = compare_outputs(generic, [OutputFactor(set_up, 100.0, 1.0) for set_up in set_ups], _COARSE_MM)
    return [dataclasses.replace(one.factor, value=one.calculated) for one in compared]


def _weights(scan: Scan, measured: FloatArray) -> FloatArray:
    """On a steep slope, a small error of position makes a large one of dose."""
    errors = np.hypot(_SCAN_ERROR * measured.max(), _POSITION_ERROR_MM * np.gradient(measured, scan.positions_mm))
    # A machine has a few depth doses for many profiles, and they alone tell its spectrum.
    count = _INDEPENDENT_POINTS * (4 if scan.is_depth_dose else 1)
    shares = np.sqrt(np.gradient(scan.positions_mm)) * (scan.points_mm(scan.positions_mm)[:, 2] >= _SHALLOWEST_MM)
    return np.sqrt(count * shares / max(shares.sum(), 1e-9)) / errors
