"""A range analysis as files: each beam's picture and maps, every spot, and the figures."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from matplotlib.figure import Figure

from DoseEvaluationLib.earlier_outputs import of_earlier_ranges
from DoseEvaluationLib.evaluation_settings import Tolerances
from DoseEvaluationLib.range_analysis import RangeAnalysis
from DoseEvaluationLib.range_comparison import BeamRange
from DoseEvaluationLib.report.range_plots import beams_eye_view, range_figure
from DoseEvaluationLib.report.style import WIDTH_INCHES, save_figure, styled
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.itk_files import write_whole_image
from DoseReadyLib.outputs import new_output
from DoseReadyLib.spreadsheets import write_rows


def write_range_folder(analysis: RangeAnalysis, folder: Path, overwrite: bool = False) -> None:
    """range.json, spots.csv, and for the nth measured beam a folder beam_n with range.png and its maps."""
    beams = analysis.ranges.beams
    with new_output(folder, overwrite, of_earlier_ranges(folder)) as draft, styled():
        for number, beam in enumerate(beams, 1):
            (own := draft / f"beam_{number}").mkdir(parents=True)
            figure = range_figure(beam, Tolerances()) if analysis.has_test else _depth_figure(beam)
            figure.suptitle(f"{beam.name}, gantry {beam.gantry_deg:g}°")
            save_figure(figure, own / "range.png")
            for name, values_mm in maps_of(beam, analysis.has_test).items():
                write_whole_image(map_image(beam, values_mm), own / f"{name}.mha")
        write_rows((row for beam in beams for row in spot_rows(beam, analysis.has_test)), draft / "spots.csv")
        figures = analysis.summary() | {"notes": analysis.notes}
        (draft / "range.json").write_text(json.dumps(figures, indent=2, allow_nan=False), encoding="utf-8")


def _depth_figure(beam: BeamRange) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, 3.2), layout="constrained")
    titles = ("R80 (mm)", "R90 (mm)", "Water thickness (mm)")
    for axes, title, values_mm in zip(figure.subplots(1, 3), titles, maps_of(beam, False).values(), strict=True):
        beams_eye_view(axes, beam, values_mm, title, None, "viridis")
    return figure


def maps_of(beam: BeamRange, has_test: bool) -> dict[str, FloatArray]:
    maps = {"r80": beam.reference_r80_mm, "r90": beam.reference_r90_mm, "water_thickness": beam.reference_water_mm}
    if has_test:
        maps |= {"r80_shift": beam.shift_mm, "r90_shift": beam.r90_shift_mm}
        maps |= {"water_difference": beam.water_difference_mm}
    return {name: values_mm for name, values_mm in maps.items() if values_mm is not None}


def map_image(beam: BeamRange, values_mm: FloatArray) -> sitk.Image:
    """Its axes are IEC GANTRY x and y in the isocentre's plane."""
    image = sitk.GetImageFromArray(values_mm.astype(np.float32))
    image.SetOrigin([float(along[0]) for along in (beam.x_mm, beam.y_mm)])
    image.SetSpacing([float(along[1] - along[0]) for along in (beam.x_mm, beam.y_mm)])
    return image


def spot_rows(beam: BeamRange, has_test: bool) -> Iterator[dict[str, Any]]:
    spots = beam.spots
    assert spots
    columns = {"energy_mev": spots.energy_mev, "gantry_x_mm": spots.spots_mm[:, 0], "gantry_y_mm": spots.spots_mm[:, 1]}
    columns |= {"proton_percent": spots.proton_percent, "peak_depth_mm": spots.reference_mm}
    columns |= dict(zip(("peak_x_mm", "peak_y_mm", "peak_z_mm"), spots.points_mm.T, strict=True))
    if has_test:
        columns |= {"test_peak_depth_mm": spots.test_mm, "shift_mm": spots.shift_mm}
    for values in np.column_stack(list(columns.values())).tolist():
        yield {"beam": beam.name} | {key: None if np.isnan(v) else v for key, v in zip(columns, values, strict=True)}
