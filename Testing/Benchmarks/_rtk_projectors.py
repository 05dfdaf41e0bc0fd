"""Hands volumes and scans to RTK's projector and FDK.

RTK works in IEC 61217's fixed frame: X to the left of a patient who lies head first supine, Y to the head and Z up.
"""

import json
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from Testing.Benchmarks._peers import Timing, run_peer
from Testing.Benchmarks._rtk import rtk_python


def prepare(folder, grid, geometry, mu=None, projections=None):
    """RTK adds its result to the volume or the stack, whichever is left out here."""
    folder.mkdir(exist_ok=True)
    mu = np.zeros(grid.shape, np.float32) if mu is None else mu
    volume = sitk.GetImageFromArray(mu.transpose(1, 0, 2)[::-1])
    x_mm, y_mm, z_mm = grid.axes_mm()
    volume.SetOrigin((x_mm[0], z_mm[0], -y_mm[-1]))
    volume.SetSpacing([grid.spacing_mm[axis] for axis in (0, 2, 1)])
    sitk.WriteImage(volume, folder / "volume.mha")
    shape = (len(geometry), *geometry.shape)
    stack = sitk.GetImageFromArray(np.zeros(shape, np.float32) if projections is None else projections)
    stack.SetOrigin([*(-(np.array(geometry.shape[::-1]) - 1) / 2 * geometry.pixel_mm), 0])
    stack.SetSpacing([*geometry.pixel_mm, 1])
    sitk.WriteImage(stack, folder / "stack.mha")
    views = [geometry.source_axis_mm, geometry.source_detector_mm, np.degrees(geometry.angles_rad), geometry.centres_mm]
    (folder / "views.json").write_text(json.dumps(np.column_stack(views).tolist()))
    return str(folder)


def run_rtk(jobs):
    script = Path(__file__).with_name("_rtk_projectors_script.py")
    return [Timing(**took) for took in run_peer(rtk_python(), script, json.dumps(jobs))]


def rtk_volume(folder):
    return np.load(folder / "fdk.npy")[::-1].transpose(1, 0, 2)


def rtk_projections(folder):
    return sitk.GetArrayFromImage(sitk.ReadImage(folder / "scan/projections.mha"))
