"""A small valid file of each kind that users type, and the function that reads it."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

from DoseEvaluationLib.commissioning.scan_files import read_measurements
from DoseEvaluationLib.commissioning.settings import MachineFitSettings
from DoseEvaluationLib.engines.calibration_tables import read_calibration
from DoseEvaluationLib.engines.photon import machine_file
from DoseEvaluationLib.engines.photon.generic import GENERIC
from DoseEvaluationLib.engines.proton_machine import read_machine
from DoseEvaluationLib.goals import goals_of
from DoseEvaluationLib.metric_settings import DvhSettings
from DoseEvaluationLib.proton_measurements import read_measurements as read_proton_measurements
from ScatterCorrectionLib.breathing.signal_file import read_signal
from SyntheticCTLib.cohort import read_cohort
from SyntheticCTLib.mr_only.markers import read_markers
from SyntheticCTLib.published.description import read_description
from Testing.DoseEvaluation.commissioning.test_scan_files import DEPTH_DOSE, DEPTHS_MM, RFA, W2CAD, mcc, rows
from Testing.DoseEvaluation.protons.test_machine import SHIFTER, TABLE


@dataclass(frozen=True)
class Text:
    file_name: str
    text: str
    read: Callable

    @property
    def is_table(self):
        return self.file_name.endswith(".csv")

    def write(self, folder, text=None):
        path = folder / self.file_name
        path.write_bytes((text or self.text).encode())
        return path


def _scans(path):
    return read_measurements([path], MachineFitSettings(energy_mv=6, ssd_mm=900, output_depth_mm=100))


def _cohort(path):
    for name in ("a b/mr.mha", "a b/ct.mha", "c/mr.mha", "c/ct.mha"):
        (path.parent / name).parent.mkdir(exist_ok=True)
        (path.parent / name).touch()
    return [(case.name, str(case).replace(path.parent.as_posix(), "")) for case in read_cohort(path)]


def _markers(path):
    markers = read_markers(path)
    return markers.true_mm, markers.measured_mm


def _signal(path):
    return read_signal(path, 12, np.arange(12) / 4)


def _goals(path):
    return goals_of(DvhSettings(goals_file=str(path)))


_TIMES_S, _GRID_MM = np.arange(13) / 4, np.indices((3, 3, 3)).reshape(3, -1) * 50.0 - 50
_SPOT = {"sigma_mm": 3.5, "divergence_rad": 0.002, "correlation": 0.1}
_SOURCES = [
    {"nominal_mev": mev, "mean_mev": mev, "spread_mev": 0.8, "components": [{"weight": 1, "x": _SPOT, "y": _SPOT}]}
    for mev in (100, 200)
]
_LIBRARY = (
    "--UPenn beam model (double gaussian)--\n\nNozzle exit to Isocenter distance\n420.5\n\n"
    "SMX to Isocenter distance\n1859.1\n\nSMY to Isocenter distance\n2234.8\n\n"
    "RS_ID = RS 1\nRS_type = binary\nRS_material = 64 # PMMA\nRS_density = 1.19\nRS_WET = 40.5\n\n"
    "Beam parameters\n2 energies\n\nNominalEnergy \tMeanEnergy \tEnergySpread \tProtonsMU"
    + "".join(
        f" \tWeight{n}" + "".join(f" \t{w}{n}{a}" for a in "xy" for w in ("SpotSize", "Divergence", "Correlation"))
        for n in "12"
    )
    + "".join(f"\n{mev} \t{mev}.5 \t0.8 \t9e7 \t1" + " \t3.5 \t0.003 \t0.4" * 2 + " \t0" * 7 for mev in (100, 200))
)


def _machine(radiation, **entries):
    return json.dumps({"format_version": 1, "radiation": radiation, "name": "Room 1"} | entries, indent=1)


TEXTS = {
    "calibration": Text(
        "curve.csv",
        "Insert,HU,Mass density,Stopping power\nAir,-1000,0.001,0.001\nLung 500,-500,0.48,0.49\nWater,0,1,1\n"
        "Cortical bone,1250,1.825,1.625\nTitanium,7500,4.51,3.15\n",
        read_calibration,
    ),
    "bare calibration": Text("curve.csv", "-1000,0.001\n-500,0.49\n0,1\n1250,1.625\n7500,3.15\n", read_calibration),
    "cohort": Text("list.csv", "id,mr,ct\nZoë,a b/mr.mha,a b/ct.mha\n007,c/mr.mha,c/ct.mha\n", _cohort),
    "goals": Text(
        "goals.txt", "PTV: D95% >= 57.5 Gy\nRectum:\nV50Gy < 30%\nDmax < 6500 cGy\nRückenmark D1cc < 40 Gy\n", _goals
    ),
    "table of goals": Text(
        "goals.csv",
        "Structure,Metric,Relation,Limit,Unit\nPTV 60,D95%,>=,57.5,Gy\nRectum,V50Gy,<,30,%\nCord,D0.03cc,<,4500,cGy\n",
        _goals,
    ),
    "signal": Text("belt.csv", "time (s),depth\n" + rows(_TIMES_S, np.cos(2 * _TIMES_S).round(4)), _signal),
    "signal in ms": Text("belt.csv", "time (ms),depth\n" + rows(1000 * _TIMES_S, np.cos(_TIMES_S).round(2)), _signal),
    "bare signal": Text("belt.csv", rows(np.cos(2 * _TIMES_S[:12]).round(4)), _signal),
    "markers": Text(
        "markers.csv",
        "true_x,true_y,true_z,measured_x,measured_y,measured_z\n" + rows(*_GRID_MM, *(1.0025 * _GRID_MM)),
        _markers,
    ),
    "depth dose": Text("10x10.csv", "Depth (mm),Dose\n" + rows(DEPTHS_MM, DEPTH_DOSE), _scans),
    "output factors": Text("factors.csv", "Field (cm),Output factor\n4,0.875\n10,1\n20,1.045\n", _scans),
    "proton depth dose": Text(
        "peaks.csv",
        "Energy (MeV),Depth (mm),Dose\n" + rows([100.5] * 9, np.arange(9) * 9.5, 950 + 25 * np.arange(9) ** 2),
        lambda path: read_proton_measurements([path]),
    ),
    "beam model": Text("model.csv", TABLE, read_machine),
    "beam data library": Text("library.txt", _LIBRARY, read_machine),
    "mcc": Text("scan.mcc", mcc(), _scans),
    "rfa": Text("scan.asc", RFA, _scans),
    "w2cad": Text("scan.asc", W2CAD, _scans),
    "proton machine": Text("room.json", _machine("proton", energies=_SOURCES, range_shifters=[SHIFTER]), read_machine),
    "photon machine": Text(
        "room.json", _machine("photon", beams=[asdict(GENERIC.beams[0])]), machine_file.read_machine
    ),
    "description": Text(
        "doseready.txt",
        "format = 1\nnetwork = model.onnx\ninputs = t1\naxes = superior posterior left\nspacing_mm = 2.5 1 1\n"
        "patch = 256 256\nnormalisation = percentiles 1 99.5\ninput_range = -1 1\noutput_range = -1 1\n"
        "hu_range = -1024 3000\n",
        read_description,
    ),
}
