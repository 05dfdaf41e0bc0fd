"""RTK's geometry file. Its axes are IEC 61217's fixed ones, so its (x, y, z) is the scanner frame's (x, z, −y)."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.limits import MOST_FRAMES, require_at_most
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scanners.xml_files import Element, read_xml

ROOT_NAME = "RTKThreeDCircularGeometry"
MATRIX_TOLERANCE = 1e-3
"""RTK's own."""
_EDGES = ("CollimationUInf", "CollimationUSup", "CollimationVInf", "CollimationVSup")
_DEFAULTS = dict.fromkeys(_EDGES, np.inf) | {
    "SourceToIsocenterDistance": 0.0,
    "SourceToDetectorDistance": 0.0,
    "GantryAngle": np.nan,
    "OutOfPlaneAngle": 0.0,
    "InPlaneAngle": 0.0,
    "SourceOffsetX": 0.0,
    "SourceOffsetY": 0.0,
    "ProjectionOffsetX": 0.0,
    "ProjectionOffsetY": 0.0,
    "RadiusCylindricalDetector": 0.0,
}
_NAMES = {name.lower(): name for name in _DEFAULTS} | {"angle": "GantryAngle"}

Parameters = dict[str, FloatArray]
"""By RTK's names, in degrees and mm, with one entry for each frame."""


def read_geometry(
    path: Path, shape: tuple[int, int], pixel_mm: tuple[float, float], middle_mm: FloatArray
) -> tuple[Geometry, FloatArray | None]:
    """The geometry and tilts of a `Recording`. `middle_mm` is that of the frames, in the stack's own coordinates."""
    given = _parameters(read_xml(path))
    if given["RadiusCylindricalDetector"].any() or not given["SourceToDetectorDistance"].all():
        raise InputError(
            f'"{path}" describes a curved detector, or parallel rays (it gives no SourceToDetectorDistance). '
            "Only a cone beam on a flat detector can be read."
        )
    centres_mm = middle_mm + np.column_stack([given[f"ProjectionOffset{a}"] - given[f"SourceOffset{a}"] for a in "XY"])
    geometry = Geometry(
        np.radians(given["GantryAngle"]),
        given["SourceToIsocenterDistance"],
        given["SourceToDetectorDistance"],
        given["SourceOffsetY"],
        centres_mm,
        pixel_mm,
        shape,
    )
    _require_open_collimator(path, given, geometry)
    angles_rad = np.radians([given["OutOfPlaneAngle"], given["InPlaneAngle"]])
    tilts = np.column_stack([*angles_rad, given["SourceOffsetX"]])
    return geometry, tilts if tilts.any() else None


def write_geometry(geometry: Geometry, path: Path) -> None:
    """For a stack whose frames are centred on its origin."""
    given = {name: np.zeros(len(geometry)) for name in ("OutOfPlaneAngle", "InPlaneAngle", "SourceOffsetX")} | {
        "GantryAngle": np.degrees(geometry.angles_rad),
        "SourceToIsocenterDistance": geometry.source_axis_mm,
        "SourceToDetectorDistance": geometry.source_detector_mm,
        "SourceOffsetY": geometry.source_heights_mm,
        "ProjectionOffsetX": geometry.centres_mm[:, 0],
        "ProjectionOffsetY": geometry.centres_mm[:, 1] + geometry.source_heights_mm,
    }
    varying = {name: values for name, values in given.items() if name == "GantryAngle" or np.ptp(values)}
    lines = ['<?xml version="1.0"?>', "<!DOCTYPE RTKGEOMETRY>", f'<{ROOT_NAME} version="3">']
    lines += [f"  <{name}>{v[0]:.15g}</{name}>" for name, v in given.items() if name not in varying and v[0]]
    for frame, matrix in enumerate(_matrices(given)):
        lines += ["  <Projection>", *(f"    <{name}>{v[frame]:.15g}</{name}>" for name, v in varying.items())]
        lines += ["    <Matrix>", *("    " + "".join(f" {number:22.15g}" for number in row) for row in matrix)]
        lines += ["    </Matrix>", "  </Projection>"]
    path.write_text("\n".join([*lines, f"</{ROOT_NAME}>", ""]), encoding="utf-8")


def rotations(gantry_rad: FloatArray, out_of_plane_rad: FloatArray, in_plane_rad: FloatArray) -> FloatArray:
    """[frame, 3, 3], from RTK's fixed axes to the detector's: u, v and the normal towards the source."""
    return Rotation.from_euler("ZXY", -np.column_stack([in_plane_rad, out_of_plane_rad, gantry_rad])).as_matrix()


def _matrices(given: Parameters) -> FloatArray:
    """[frame, 3, 4], from RTK's fixed coordinates to the stack's."""
    turns = rotations(*np.radians([given[name] for name in ("GantryAngle", "OutOfPlaneAngle", "InPlaneAngle")]))
    sources = np.column_stack([given["SourceOffsetX"], given["SourceOffsetY"], given["SourceToIsocenterDistance"]])
    cameras = np.tile(np.eye(3), (len(turns), 1, 1))
    for axis, name in enumerate("XY"):
        cameras[:, axis, axis] = -given["SourceToDetectorDistance"]
        cameras[:, axis, 2] = given[f"SourceOffset{name}"] - given[f"ProjectionOffset{name}"]
    return cameras @ np.concatenate([turns, -sources[:, :, None]], axis=2)


def _parameters(root: Element) -> Parameters:
    """A value holds from where it stands until the file gives another, as in RTK."""
    if root.name != ROOT_NAME.lower() or root.node.get("version") not in ("2", "3"):
        raise InputError(f'"{root.path}" is not an RTK geometry of version 2 or 3. Write it again with RTK.')
    require_at_most(len(root.all("Projection")), MOST_FRAMES, "frames", root.path)
    rows: list[list[float]] = []
    current, matrices = dict(_DEFAULTS), {}
    for child in root.children():
        for element in child.children() if child.name == "projection" else [child]:
            if name := _NAMES.get(element.name):
                is_open = name in _EDGES and element.text(name).lower().endswith("e+308")
                current[name] = np.inf if is_open else element.number(name, "Angle")
            elif element.name == "matrix":
                matrices[len(rows)] = element.text("Matrix").split()
        if child.name == "projection":
            rows.append(list(current.values()))
    given = dict(zip(_DEFAULTS, np.array(rows).reshape(-1, len(_DEFAULTS)).T, strict=True))
    if not rows or np.isnan(given["GantryAngle"]).any():
        raise InputError(f'"{root.path}" lists no projections, or one without a GantryAngle. Write it again with RTK.')
    if given["SourceToDetectorDistance"].all():
        _require_matching_matrices(root.path, _matrices(given), matrices)
    return given


def _require_matching_matrices(path: Path, computed: FloatArray, stated: dict[int, list[str]]) -> None:
    for frame, words in stated.items():
        try:
            matches = np.allclose(np.array(words, float).reshape(3, 4), computed[frame], 1e-9, MATRIX_TOLERANCE)
        except (ValueError, IndexError):
            matches = False
        if not matches:
            raise InputError(
                f'In "{path}", the Matrix of projection {frame + 1} contradicts its angles, distances and offsets. '
                "Write the file again with RTK, or remove the matrices after an edit."
            )


def _require_open_collimator(path: Path, given: Parameters, geometry: Geometry) -> None:
    """RTK gives the jaws' distances from the isocentre."""
    scale = geometry.source_axis_mm / geometry.source_detector_mm
    axes_mm = (geometry.columns_mm(), geometry.rows_mm())
    for axis_mm, name, low, high in zip(axes_mm, "XY", _EDGES[::2], _EDGES[1::2], strict=True):
        first_mm, last_mm = axis_mm[:, [0, -1]].T * scale + given[f"SourceOffset{name}"]
        if np.any(first_mm < -given[low]) or np.any(last_mm > given[high]):
            raise InputError(
                f'"{path}" says that a collimator shades part of the frames. Crop the stack to the open field.'
            )
