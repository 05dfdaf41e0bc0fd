"""Raw frames beside their prior-based correction, made once for each patient of a cohort and kept in a file."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from DoseReadyLib import __version__, progress
from DoseReadyLib.array_files import FAULTS, read_arrays, write_arrays
from DoseReadyLib.cohort_files import PatientFiles
from DoseReadyLib.errors import InputError
from DoseReadyLib.phases import read_phases
from DoseReadyLib.provenance import provenance_of
from ScatterCorrectionLib.breathing.bins import bin_weights
from ScatterCorrectionLib.breathing.signal import find_breathing
from ScatterCorrectionLib.prior_match import match_prior
from ScatterCorrectionLib.scanners.reading import read_scan
from ScatterCorrectionLib.scatter.coarse import evenly_chosen, resized
from ScatterCorrectionLib.scatter.forms import FORMS, Examples
from ScatterCorrectionLib.scatter.prior import prior_correction
from ScatterCorrectionLib.scatter.protocols import ScanProtocol
from ScatterCorrectionLib.scatter.removal import require_uncorrected
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings
from ScatterCorrectionLib.scatter.unet import SIDE_MULTIPLE
from ScatterCorrectionLib.simulation.simulate import SIMULATED_SCAN

ROLES = {"scan": re.compile(r"scan|projections|img_[\d.]+"), "ct": re.compile(r"(4d[-_ ]?)?ct(_phase\d+)?|prior")}
PHASE_SUFFIX = re.compile(r"_phase\d+", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Pairs:
    examples: Examples
    protocol: ScanProtocol
    is_simulated: bool


@dataclass(frozen=True)
class Patient:
    where: str
    scan: Path
    ct: Path

    @classmethod
    def of(cls, files: PatientFiles) -> "Patient":
        cts = {path if path.is_dir() else path.with_name(PHASE_SUFFIX.sub("", path.name)) for path in files.every("ct")}
        is_numbered = len(cts) == 1 and len(files.every("ct")) > 1
        return cls(files.where, files.required("scan"), cts.pop() if is_numbered else files.required("ct"))

    def digest(self, settings: ScatterTrainingSettings) -> str:
        """Changes with the patient's files and with the settings that shape the pairs."""
        sources = [
            self.scan if self.scan.is_dir() else self.scan.parent,
            self.ct if self.ct.exists() else self.ct.parent,
        ]
        files = [file for source in sources for file in (source, *sorted(source.rglob("*"))) if file.is_file()]
        stamps = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        shaping = settings.network_form, settings.frames_per_scan, settings.central_rows_share, settings.prior
        return hashlib.sha256(
            repr((__version__, self.scan, self.ct, stamps, shaping, settings.virtual)).encode()
        ).hexdigest()[:24]


def pairs_of(patient: Patient, settings: ScatterTrainingSettings) -> Pairs:
    """With a 4D CT, each frame is corrected by the phases of its own breathing."""
    form, scan = FORMS[settings.network_form], read_scan(patient.scan)
    require_uncorrected(scan)
    with progress.stage("", 0.0, 0.05):
        prior = read_phases(patient.ct)
    with progress.stage("", 0.05, 0.7):
        # No export states the position, and a cohort has no place for it.
        position = scan.provenance.patient_position or provenance_of(prior[0]).patient_position
        scan = replace(scan, provenance=replace(scan.provenance, patient_position=position))
        weights = bin_weights(find_breathing(scan), len(prior)) if len(prior) > 1 else None
        virtual = match_prior(scan, prior, settings.virtual, weights).virtual
    with progress.stage("", 0.7, 1.0):
        correction = prior_correction(scan, virtual.phases, weights, settings.prior)
    frames = evenly_chosen(len(scan.geometry), settings.frames_per_scan)
    examples = form.examples(scan, correction.scan, correction.scatter, frames)
    rows = form.shape[0]
    share = settings.central_rows_share or form.central_share
    is_central = np.abs(np.arange(rows) - (rows - 1) / 2) < share * rows / 2
    is_taught = is_central & (resized(correction.covered_rows[:, None].astype(np.float32), (rows, 1))[:, 0] > 0.99)
    if not is_taught.any():
        raise InputError("The CT covers none of the detector's central rows.")
    examples = replace(examples, leverages=examples.leverages * is_taught[:, None])
    cut = int(rows * (1 - share) // SIDE_MULTIPLE) * SIDE_MULTIPLE // 2 if form.is_cropped else 0
    kept = Examples(*(values[:, :, cut : rows - cut].astype(np.float16, "C") for values in vars(examples).values()))
    return Pairs(kept, ScanProtocol.of(scan), SIMULATED_SCAN in scan.provenance.notes)


def save_pairs(pairs: Pairs, path: Path) -> None:
    header = {"protocol": vars(pairs.protocol), "is_simulated": pairs.is_simulated}
    write_arrays(path, vars(pairs.examples), "pairs", header, overwrite=True)


def load_pairs(path: Path) -> Pairs:
    try:
        header, arrays = read_arrays(path, "pairs")
        return Pairs(Examples(**arrays), ScanProtocol.from_values(header["protocol"]), bool(header["is_simulated"]))
    except FAULTS as error:
        raise InputError(f'Checkpoint "{path}" is damaged. Delete it to make those pairs afresh.') from error
