"""Runs in RTK's environment: rounds of its 4D ROOSTER on the scan in a folder, with the phases saved after each."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import itk
import numpy as np
from itk import RTK as rtk

from Testing.Benchmarks._peers import timed

STACK, SERIES = itk.Image[itk.F, 3], itk.Image[itk.F, 4]


def one_round(series, stack, geometry, case, options):
    weights = itk.Array2D[itk.F]()
    weights.SetSize(*case["weights"].T.shape)
    for (frame, phase), weight in np.ndenumerate(case["weights"]):
        weights.SetElement(phase, frame, float(weight))
    rooster = rtk.FourDROOSTERConeBeamReconstructionFilter[SERIES, STACK].New()
    rooster.SetInputVolumeSeries(series)
    rooster.SetInputProjectionStack(stack)
    rooster.SetGeometry(geometry)
    rooster.SetWeights(weights)
    rooster.SetSignal(case["phase"].tolist())
    rooster.SetMainLoop_iterations(1)
    rooster.SetCG_iterations(options["cg_iterations"])
    rooster.SetTV_iterations(10)
    rooster.SetPerformPositivity(True)
    rooster.SetPerformMotionMask(False)
    rooster.SetPerformTVSpatialDenoising(True)
    rooster.SetGammaTVSpace(options["gamma_space"])
    rooster.SetPerformTVTemporalDenoising(True)
    rooster.SetGammaTVTime(options["gamma_time"])
    _, timing = timed(rooster.Update, repeats=1)
    return itk.array_from_image(rooster.GetOutput()), timing


def main(folder, options):
    case, geometry = dict(np.load(folder / "case.npz")), rtk.read_geometry(str(folder / "scan" / "geometry.xml"))
    # RTK turns about its y axis: its (x, y, z) are our (x, z, −y).
    phases, timings = np.ascontiguousarray(case["start"].transpose(0, 2, 1, 3)[:, ::-1]), []
    for index in range(options["rounds"]):
        series = itk.image_from_array(phases)
        series.SetSpacing([options["voxel_mm"]] * 3 + [1.0])
        series.SetOrigin([-(count - 1) / 2 * options["voxel_mm"] for count in phases.shape[:0:-1]] + [0.0])
        stack = itk.imread(str(folder / "scan" / "projections.mha"), itk.F)
        phases, timing = one_round(series, stack, geometry, case, options)
        np.save(folder / f"round_{index}.npy", phases[:, ::-1].transpose(0, 2, 1, 3))
        timings.append(asdict(timing))
    return timings


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]), json.loads(sys.argv[2]))))
