"""The jaws and leaves of one beam of an RT Plan, from either of the standard's two ways of listing them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydicom import Dataset

from DoseEvaluationLib.beam_items import refuse_unmodelled
from DoseEvaluationLib.photon_plan import LeafLayer
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.dicom.datasets import numbers
from DoseReadyLib.errors import InputError

FURTHEST_MM = 500.0
CROSSING_MM = 0.5
"""By how much a closed pair's tips may seem to pass each other."""
Axis = Literal["x", "y"]
_JAWS: dict[str, Axis] = {"X": "x", "ASYMX": "x", "Y": "y", "ASYMY": "y"}
_LEAVES: dict[str, Axis] = {"MLCX": "x", "MLCY": "y", "MLCX1": "x", "MLCX2": "x"}
_JAW_PAIR, _LEAF_PAIRS = "130330", "130331"


@dataclass(frozen=True, eq=False)
class _Device:
    axis: Axis
    boundaries_mm: FloatArray | None
    """None for jaws."""
    positions_mm: FloatArray


def read_collimator(beam: Dataset, subject: str) -> tuple[FloatArray | None, FloatArray | None, tuple[LeafLayer, ...]]:
    """The X jaws, the Y jaws and the layers of leaves."""
    is_enhanced = bool(beam.get("EnhancedRTBeamLimitingDeviceSequence"))
    jaws: dict[Axis, FloatArray] = {}
    layers = []
    for device in (_enhanced_devices if is_enhanced else _devices)(beam, subject):
        boundaries_mm, pairs = device.boundaries_mm, device.positions_mm.shape[1] // 2
        tips_mm = device.positions_mm.reshape(-1, 2, pairs).copy()
        if np.abs(tips_mm).max() > FURTHEST_MM or (tips_mm[:, 0] - tips_mm[:, 1]).max() > CROSSING_MM:
            raise InputError(
                f"{subject} has jaws or leaves that cross, or lie over {FURTHEST_MM:g} mm off axis. Check the export."
            )
        tips_mm[:, 1] = tips_mm.max(axis=1)
        if boundaries_mm is None:
            refuse_unmodelled(subject, ["two pairs of jaws along one axis"] * (pairs != 1 or device.axis in jaws))
            jaws[device.axis] = tips_mm[:, :, 0]
        elif len(boundaries_mm) == pairs + 1 and (np.diff(boundaries_mm) > 0).all():
            layers.append(LeafLayer(device.axis, boundaries_mm, tips_mm))
        else:
            raise InputError(
                f"{subject} does not give the widths of its {pairs} leaf pairs in order. Check the export."
            )
    refuse_unmodelled(subject, ["a field that neither jaws nor leaves bound"] * (not layers and len(jaws) < 2))
    return jaws.get("x"), jaws.get("y"), tuple(layers)


def _devices(beam: Dataset, subject: str) -> list[_Device]:
    def key(device: Dataset, pairs: int) -> Hashable:
        """Some systems give both layers one name, and some call the same jaws X in one place and ASYMX in another."""
        return _JAWS.get(device.RTBeamLimitingDeviceType, device.RTBeamLimitingDeviceType), pairs

    definitions = beam.get("BeamLimitingDeviceSequence") or []
    kinds = [str(definition.RTBeamLimitingDeviceType) for definition in definitions]
    refuse_unmodelled(subject, [f"the collimator {kind}" for kind in kinds if kind not in _JAWS | _LEAVES])
    states = [
        {
            key(opening, len(values := numbers(opening, "LeafJawPositions")) // 2): values
            for opening in point.get("BeamLimitingDevicePositionSequence") or []
        }
        for point in beam.ControlPointSequence
    ]
    keys = [key(definition, int(definition.NumberOfLeafJawPairs)) for definition in definitions]
    _require_defined(keys, states, subject)
    return [
        _Device(
            (_JAWS | _LEAVES)[kind],
            None if kind in _JAWS else numbers(definition, "LeafPositionBoundaries"),
            _held(states, own),
        )
        for own, kind, definition in zip(keys, kinds, definitions, strict=True)
    ]


def _enhanced_devices(beam: Dataset, subject: str) -> list[_Device]:
    def states_of(keyword: str) -> list[dict[Hashable, FloatArray]]:
        return [
            {
                int(opening.ReferencedDeviceIndex): np.array(opening[keyword].value, dtype=float, ndmin=1)
                for opening in point.get("EnhancedRTBeamLimitingOpeningSequence") or []
                if opening.get(keyword)
            }
            for point in beam.ControlPointSequence
        ]

    definitions = beam.EnhancedRTBeamLimitingDeviceSequence
    refuse_unmodelled(subject, [feature for one in definitions if (feature := _unmodelled_device(one))])
    keys = [int(definition.DeviceIndex) for definition in definitions]
    states, offsets = states_of("ParallelRTBeamDelimiterPositions"), states_of("RTBeamLimitingDeviceOffset")
    _require_defined(keys, states, subject)
    devices = []
    for own, definition in zip(keys, definitions, strict=True):
        offsets[0].setdefault(own, np.zeros(2))
        along_mm, across_mm = _held(offsets, own).T
        refuse_unmodelled(subject, ["a collimator that moves sideways"] * bool(np.ptp(across_mm) > 0))
        positions_mm, boundaries_mm = _held(states, own) + along_mm[:, None], None
        axis: Axis = "y" if round(definition.BeamModifierOrientationAngle) % 360 else "x"
        if definition.DeviceTypeCodeSequence[0].CodeValue == _LEAF_PAIRS:
            leaves = definition.ParallelRTBeamDelimiterDeviceSequence[0]
            boundaries_mm = np.array(leaves.ParallelRTBeamDelimiterBoundaries, dtype=float) + across_mm[0]
            if axis == "y":  # The device's own y, along which its leaves are counted, is then the collimator's -x.
                boundaries_mm = -boundaries_mm[::-1]
                positions_mm = positions_mm.reshape(len(states), 2, -1)[:, :, ::-1].reshape(len(states), -1)
        devices.append(_Device(axis, boundaries_mm, positions_mm))
    return devices


def _unmodelled_device(definition: Dataset) -> str:
    code = definition.DeviceTypeCodeSequence[0]
    if code.CodeValue not in (_JAW_PAIR, _LEAF_PAIRS):
        return f'a collimator of the type "{code.get("CodeMeaning") or code.CodeValue}"'
    if round(angle_deg := definition.BeamModifierOrientationAngle, 2) % 360 not in (0, 90):
        return f"a collimator mounted at {angle_deg:g} degrees"
    parts = definition.get("ParallelRTBeamDelimiterDeviceSequence") or []
    return "binary leaves" if any(p.get("ParallelRTBeamDelimiterOpeningMode") == "BINARY" for p in parts) else ""


def _require_defined(keys: Sequence[Hashable], states: list[dict[Hashable, FloatArray]], subject: str) -> None:
    if len(set(keys)) != len(keys) or set(states[0]) != set(keys) or any(set(state) - set(keys) for state in states):
        raise InputError(
            f"{subject} has jaw or leaf positions that do not match the collimators that it lists. Export it again."
        )


def _held(states: list[dict[Hashable, FloatArray]], key: Hashable) -> FloatArray:
    """One row a control point. A device that is left out stays where it was."""
    rows = [states[0][key]]
    for state in states[1:]:
        rows.append(state.get(key, rows[-1]))
    if not np.isfinite(table := np.array(rows)).all():
        raise ValueError("a leaf's position is not a number")
    return table
