"""Runs in RTK's environment: a JSON list of [job, folder], each of which leaves its result in that folder."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import itk
import numpy as np
from itk import RTK as rtk

from Testing.Benchmarks._peers import timed

STACK = itk.Image[itk.F, 3]


def frame_files(folder):
    frames = (file for pattern in ("*.his", "Proj_*.xim", "Proj_*.hnd") for file in folder.rglob(pattern))
    return sorted(map(str, frames)) or [str(folder / "projections.mha")]


def geometry_of(folder):
    if (folder / "geometry.xml").exists():
        return rtk.read_geometry(str(folder / "geometry.xml"))
    if (folder / "_Frames.xml").exists():
        reader = rtk.ElektaXVI5GeometryXMLFileReader.New()
        reader.SetFilename(str(folder / "_Frames.xml"))
        reader.GenerateOutputInformation()
    else:
        is_obi = (folder / "ProjectionInfo.xml").exists()
        reader = (rtk.VarianObiGeometryReader if is_obi else rtk.VarianProBeamGeometryReader).New()
        reader.SetXMLFileName(str(folder / ("ProjectionInfo.xml" if is_obi else "Scan.xml")))
        reader.SetProjectionsFileNames(frame_files(folder))
        reader.UpdateOutputData()
    return reader.GetGeometry()


def projections_of(folder, as_line_integrals, binning=1):
    reader = rtk.ProjectionsReader[STACK].New(FileNames=frame_files(folder), ComputeLineIntegral=as_line_integrals)
    reader.SetShrinkFactors([binning, binning, 1])
    reader.Update()
    return reader.GetOutput()


def read(folder):
    """The stored values, and the matrices from RTK's fixed coordinates to (column, row)."""
    stack, geometry = projections_of(folder, False), geometry_of(folder)
    (left, top, _), (width, height, _) = (
        stack.TransformIndexToPhysicalPoint(stack.GetBufferedRegion().GetIndex()),
        stack.GetSpacing(),
    )
    to_pixels = np.linalg.inv([[width, 0, left], [0, height, top], [0, 0, 1]])
    matrices = [itk.array_from_matrix(geometry.GetMatrix(i)) for i in range(len(geometry.GetGantryAngles()))]
    np.savez(folder / "rtk.npz", values=itk.array_from_image(stack), matrices=to_pixels @ matrices)


def project(folder):
    """The ellipsoids of scene.json, along the rays of its AddProjection arguments, as an RTK scan."""
    scene, geometry = json.loads((folder / "scene.json").read_text()), rtk.ThreeDCircularProjectionGeometry.New()
    for arguments in scene["projections"]:
        geometry.AddProjection(*arguments)
    rtk.write_geometry(geometry, str(folder / "geometry.xml"))
    stack = itk.image_from_array(np.zeros((len(scene["projections"]), *scene["shape"]), np.float32))
    stack.SetSpacing([*scene["pixel_mm"], 1])
    stack.SetOrigin([*scene["origin_mm"], 0])
    for centre, radii, density in scene["ellipsoids"]:
        adder = rtk.RayEllipsoidIntersectionImageFilter[STACK, STACK].New(
            Input=stack, Geometry=geometry, Center=centre, Axis=radii, Density=density
        )
        adder.Update()
        stack = adder.GetOutput()
        stack.DisconnectPipeline()
    itk.imwrite(stack, str(folder / "projections.mha"))


def clock(folder):
    return asdict(timed(lambda: (geometry_of(folder), projections_of(folder, True, 2)), repeats=5)[1])


if __name__ == "__main__":
    jobs = {"read": read, "project": project, "clock": clock}
    print(json.dumps([jobs[job](Path(folder)) for job, folder in json.loads(sys.argv[1])]))
