"""What a ScatterNet takes for granted about a scan: the scanner, its beam and its geometry."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scatter.hardening import bow_tie_line_integrals

MEASURES = {
    "kvp": ("tube voltage", " kV", 5.0),
    "source_axis_mm": ("distance from source to axis", " mm", 30.0),
    "source_detector_mm": ("distance from source to detector", " mm", 30.0),
    "width_mm": ("detector's width", " mm", 25.0),
    "length_mm": ("detector's length", " mm", 25.0),
    "shift_mm": ("detector's shift", " mm", 25.0),
    "bow_tie": ("bow-tie's greatest line integral", "", 0.4),
}
"""How a message calls each, its unit, and how far it may be from a training scan's."""


@dataclass(frozen=True)
class ScanProtocol:
    scanner: str
    kvp: float
    """0 if unknown."""
    source_axis_mm: float
    source_detector_mm: float
    width_mm: float
    length_mm: float
    shift_mm: float
    """To either side: training mirrors the frames."""
    bow_tie: float

    @classmethod
    def of(cls, scan: Scan) -> "ScanProtocol":
        geometry = scan.geometry
        measures = {
            "kvp": scan.kvp or 0,
            "source_axis_mm": round(np.median(geometry.source_axis_mm)),
            "source_detector_mm": round(np.median(geometry.source_detector_mm)),
            "width_mm": round(geometry.shape[1] * geometry.pixel_mm[0]),
            "length_mm": round(geometry.shape[0] * geometry.pixel_mm[1]),
            "shift_mm": round(abs(np.median(geometry.centres_mm[:, 0]))),
            "bow_tie": round(float(np.percentile(bow_tie_line_integrals(scan), 95)), 1),
        }
        return cls.from_values({"scanner": scan.scanner} | measures)

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "ScanProtocol":
        numbers = {name: float(values[name]) for name in MEASURES}
        if not all(map(math.isfinite, numbers.values())):
            raise ValueError("not a number")
        return cls(str(values["scanner"]), **numbers)

    def differences_from(self, known: Sequence["ScanProtocol"]) -> list[str]:
        """From the most alike of them, as clauses."""
        return min((self._differences(other) for other in known), key=len)

    def _differences(self, other: "ScanProtocol") -> list[str]:
        found = []
        if self.scanner and other.scanner and self.scanner != other.scanner:
            found.append(f"the make is {self.scanner.title()}, not {other.scanner.title()}")
        for name, (label, unit, tolerance) in MEASURES.items():
            own, theirs = getattr(self, name), getattr(other, name)
            if abs(own - theirs) > tolerance:
                own, theirs = ("unknown" if name == "kvp" and not v else f"{v:g}{unit}" for v in (own, theirs))
                found.append(f"the {label} is {own}, not {theirs}")
        return found
