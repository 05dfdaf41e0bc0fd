"""A photon plan. Jaws and leaves are in mm in the isocentre's plane, along IEC BEAM LIMITING DEVICE x and y."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.provenance import Provenance


@dataclass(frozen=True, eq=False)
class ControlPoints:
    """One row a control point. Between two of them everything moves linearly with the weight."""

    cumulative_weights: FloatArray
    """From 0 to 1, never falling. No dose is given between two equal weights."""
    gantry_deg: FloatArray
    """Like the other angles, unwrapped along the rotation: 358 is followed by 360 and 362 in a clockwise arc."""
    collimator_deg: FloatArray
    couch_deg: FloatArray
    isocentres_mm: FloatArray
    """(n, 3) in patient coordinates."""

    @classmethod
    def static(cls, geometry: BeamGeometry, cumulative_weights: FloatArray) -> "ControlPoints":
        weights = np.asarray(cumulative_weights, dtype=float)
        angles_deg = (geometry.gantry_deg, geometry.collimator_deg, geometry.couch_deg)
        gantry_deg, collimator_deg, couch_deg = (np.full(len(weights), float(angle)) for angle in angles_deg)
        isocentres_mm = np.tile(np.asarray(geometry.isocentre_mm, dtype=float), (len(weights), 1))
        return cls(weights, gantry_deg, collimator_deg, couch_deg, isocentres_mm)

    def __len__(self) -> int:
        return len(self.cumulative_weights)


@dataclass(frozen=True, eq=False)
class LeafLayer:
    """One layer of a multileaf collimator."""

    axis: Literal["x", "y"]
    """Along which the leaves travel."""
    boundaries_mm: FloatArray
    """(pairs + 1,) rising, along the other axis."""
    positions_mm: FloatArray
    """(control points, 2, pairs): the tips of the bank on the negative side, then of that on the positive side."""


@dataclass(frozen=True, eq=False)
class Wedge:
    kind: Literal["STANDARD", "MOTORIZED", "DYNAMIC"]
    """A fixed filter; a filter that is in the beam for a part of it; or a jaw's sweep that the plan does not list."""
    angle_deg: float
    orientation_deg: float
    inserted: tuple[bool, ...]
    """At each control point, and from there to the next."""
    name: str = ""
    """The plan's Wedge ID, such as EDW60IN."""
    factor: float | None = None
    """Dose on the axis with the wedge over that without it, where the plan states one."""

    @property
    def towards_thin_edge(self) -> tuple[float, float]:
        """The unit vector, along the jaws' x and y, in which the dose rises: y of IEC WEDGE FILTER."""
        return float(-np.sin(np.radians(self.orientation_deg))), float(np.cos(np.radians(self.orientation_deg)))


@dataclass(frozen=True, eq=False)
class PhotonBeam:
    name: str
    energy_mv: float
    monitor_units: float
    """In one of the plan's fractions."""
    control_points: ControlPoints
    jaws_x_mm: FloatArray | None = None
    """(control points, 2): X1 and X2. None where the machine has no such jaws."""
    jaws_y_mm: FloatArray | None = None
    leaf_layers: tuple[LeafLayer, ...] = ()
    is_unflattened: bool = False
    source_axis_distance_mm: float = 1000.0
    patient_position: str = "HFS"
    wedge: Wedge | None = None
    bolus_roi_numbers: tuple[int, ...] = ()

    @property
    def geometry(self) -> BeamGeometry:
        """At the first control point."""
        return self.geometry_at(0)

    def geometry_at(self, control_point: float) -> BeamGeometry:
        """2.5 is half-way from the third control point to the fourth."""
        points = self.control_points
        columns = (points.gantry_deg, points.couch_deg, points.collimator_deg, *points.isocentres_mm.T)
        gantry_deg, couch_deg, collimator_deg, *isocentre_mm = (
            float(np.interp(control_point, np.arange(len(points)), column)) for column in columns
        )
        return BeamGeometry(
            tuple(isocentre_mm), gantry_deg % 360, couch_deg % 360, self.patient_position, collimator_deg % 360
        )


@dataclass(frozen=True, eq=False)
class PhotonPlan:
    """The course's dose is `fractions` times that of the beams."""

    beams: tuple[PhotonBeam, ...]
    fractions: int = 1
    prescription_gy: float | None = None
    """Over all fractions; None where the plan does not state one."""
    target_name: str = ""
    provenance: Provenance = field(default_factory=Provenance)
    """`plan_uid` is the plan's SOP Instance UID, and `notes` say what was assumed in reading it."""
    structure_set_uid: str = ""

    @property
    def named(self) -> str:
        """How an error message calls the plan."""
        return self.provenance.named("plan")
