"""Boxes as structures, square photon fields, and what a shift of the CT numbers should do to dose and range."""

import numpy as np

from DoseEvaluationLib.photon_plan import ControlPoints, PhotonBeam, PhotonPlan
from DoseEvaluationLib.recalculation import recalculate
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.images import values_of
from DoseReadyLib.structures import Structure
from Testing.DoseEvaluation.protons import phantoms

SHIFT_HU = 50
SSD_MM, FIELD_MM = 900.0, 70.0


def slab(name, y_mm, half_width_mm=60.0, x_mm=0.0, **details):
    """A box through the whole length of `phantoms.tank`."""
    corners = [(-1, y_mm[0]), (1, y_mm[0]), (1, y_mm[1]), (-1, y_mm[1])]
    contours = (np.array([(x_mm + x * half_width_mm, y, z) for x, y in corners], float) for z in range(-70, 71, 4))
    return Structure(name, tuple(contours), 4.0, **details)


def square_beam(name="Beam 1", energy_mv=10.0, **details):
    """From above, on a surface at y = 0."""
    jaws_mm = np.array([[-FIELD_MM / 2, FIELD_MM / 2]] * 2)
    points = ControlPoints.static(BeamGeometry((0, 1000 - SSD_MM, 0), 0.0), [0, 1])
    return PhotonBeam(name, energy_mv, 100.0, points, jaws_mm, jaws_mm, **details)


def photon_changes(depths_mm, settings):
    """The dose on the axis of a water tank whose CT was shifted, over the dose before, minus 1."""
    ct, body = phantoms.tank(320, 130, spacing_mm=4)
    line, plan = phantoms.grid((-1, 0, -1), (1, 320, 1), 2), PhotonPlan((square_beam(),))
    before, after = (values_of(recalculate(plan, image, settings, body, line)).ravel() for image in (ct, ct + SHIFT_HU))
    return np.interp(depths_mm, phantoms.axes_mm(line)[1].ravel(), after / np.maximum(before, 1e-9)) - 1


def predicted_photon_changes(depths_mm, density, folder):
    """By O'Connor's theorem, denser water is water in which the depth and the field are larger by that density."""
    fields_mm, measured_mm, percents = np.loadtxt(folder / "depth_dose_ssd900_excerpt.csv", delimiter=",", skiprows=1).T
    sides_mm, other_sides_mm, factors = np.loadtxt(folder / "phantom_scatter_factors.csv", delimiter=",", skiprows=1).T
    is_square = (sides_mm == other_sides_mm) & (sides_mm <= 150)
    scatter = np.polyfit(np.log(sides_mm[is_square]), np.log(factors[is_square]), 2)
    curves = []
    for field_mm in (50, 100):
        used = (fields_mm == field_mm) & (measured_mm > 45)
        curves.append(np.polyfit(measured_mm[used], np.log(percents[used] * (SSD_MM + measured_mm[used]) ** 2), 3))

    def log_dose(depth_mm, width_at_depth_mm):
        """Without the inverse square."""
        field_mm = width_at_depth_mm * 1000 / (SSD_MM + depth_mm)
        small, large = (np.polyval(curve, depth_mm) for curve in curves)
        return small + (large - small) * np.log2(field_mm / 50) + np.polyval(scatter, np.log(field_mm))

    depths_mm = np.asarray(depths_mm, float)
    widths_mm = FIELD_MM * (SSD_MM + depths_mm) / 1000
    return np.expm1(log_dose(density * depths_mm, density * widths_mm) - log_dose(depths_mm, widths_mm))


def layered_tank(layers, depth_mm):
    """`layers` are (thickness in mm, HU) from the surface, with water behind them."""
    ends_mm, numbers = np.cumsum([mm for mm, _ in layers]), np.array([*(hu for _, hu in layers), 0])
    return phantoms.tank(depth_mm, 46, lambda x, y, z: numbers[np.searchsorted(ends_mm, y)])


def range_mm(energy_mev, ct, body, settings, structures=None):
    """R80 of the dose summed over each plane."""
    dose = recalculate(phantoms.field(energy_mev, 8), ct, settings, body, structures=structures)
    return phantoms.fall_off_mm(phantoms.axes_mm(dose)[1].ravel(), values_of(dose).sum(axis=(0, 2)))


def predicted_range_mm(water_range_mm, layers, stopping_power_at):
    """Where the water-equivalent path reaches the range in water."""
    used_mm = sum(mm * stopping_power_at(hu) for mm, hu in layers)
    return sum(mm for mm, _ in layers) + (water_range_mm - used_mm) / stopping_power_at(0)
