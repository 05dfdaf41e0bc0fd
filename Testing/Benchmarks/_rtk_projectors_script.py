"""Runs in RTK's environment: a JSON list of [job, folder]. Prints each job's timing."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import itk
import numpy as np
from itk import RTK as rtk

from Testing.Benchmarks._peers import timed

IMAGE = itk.Image[itk.F, 3]


def inputs(folder):
    """RTK builds its own geometry, from the AddProjection arguments in views.json."""
    geometry = rtk.ThreeDCircularProjectionGeometry.New()
    for arguments in json.loads((folder / "views.json").read_text()):
        geometry.AddProjection(*arguments)
    return itk.imread(folder / "volume.mha"), itk.imread(folder / "stack.mha"), geometry


def project(folder):
    """Adds the volume's line integrals to the stack, and writes them as a scan."""
    volume, stack, geometry = inputs(folder)
    joseph = rtk.JosephForwardProjectionImageFilter[IMAGE, IMAGE].New(Geometry=geometry)
    joseph.SetInput(0, stack)
    joseph.SetInput(1, volume)
    took = timed(joseph.Update, 1)[1]
    (folder / "scan").mkdir(exist_ok=True)
    itk.imwrite(joseph.GetOutput(), folder / "scan/projections.mha")
    rtk.write_geometry(geometry, str(folder / "scan/geometry.xml"))
    return took


def fdk(folder, truncation=0.0):
    """The weightings and the reconstruction that `rtkfdk` chains."""
    volume, stack, geometry = inputs(folder)
    shifted = rtk.DisplacedDetectorImageFilter[IMAGE].New(Input=stack, Geometry=geometry)
    short = rtk.ParkerShortScanImageFilter[IMAGE].New(Input=shifted.GetOutput(), Geometry=geometry)
    feldkamp = rtk.FDKConeBeamReconstructionFilter[IMAGE].New(Geometry=geometry)
    feldkamp.SetInput(0, volume)
    feldkamp.SetInput(1, short.GetOutput())
    feldkamp.GetRampFilter().SetTruncationCorrection(truncation)
    took = timed(feldkamp.Update, 1)[1]
    np.save(folder / "fdk.npy", itk.array_from_image(feldkamp.GetOutput()))
    return took


if __name__ == "__main__":
    jobs = {"project": project, "fdk": fdk}
    print(json.dumps([asdict(jobs[job](Path(folder), *rest)) for job, folder, *rest in json.loads(sys.argv[1])]))
