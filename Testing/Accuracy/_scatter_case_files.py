"""A simulated cone-beam case as it is kept on disk: the scan, the truth behind it, and a prior that differs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import files
from DoseReadyLib.body import ct_body
from DoseReadyLib.images import hu_of, image_like, values_of
from DoseReadyLib.outputs import new_output
from DoseReadyLib.phases import read_phases
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.structures import Structure, StructureSet
from ScatterCorrectionLib.scanners.reading import read_scan
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.simulation.breaths import TrueBreathing
from ScatterCorrectionLib.simulation.simulate import simulate
from Testing.Accuracy._scatter_anatomy import averaged, centre_mm, grid_about, like

TRUTH_MM = 2.0


@dataclass(frozen=True)
class Case:
    """Truths and masks share a 2 mm grid in the scan's patient coordinates, with a voxel's corner at the isocentre."""

    folder: Path

    def scan(self):
        return read_scan(self.folder / "scan")

    def prior(self):
        """Its phases; one for a 3D case."""
        return self._phases("prior")

    def breathing(self):
        with np.load(self.folder / "breathing.npz") as arrays:
            return TrueBreathing(**arrays)

    def true_weights(self, count=10):
        """[frame, bin]: each frame in the bin nearest to its true phase."""
        return np.eye(count)[np.rint(self.breathing().phase * count).astype(int) % count]

    def truth(self, weights=None):
        """For each bin, the mean of what was in the beam, couch included. Without weights, one image of all frames."""
        states = self._phases("states")
        values = np.array([hu_of(state) for state in states])
        return [like(np.tensordot(mix.astype(np.float32), values, 1), states[0]) for mix in self._mixes(weights)]

    def tumour_centres_mm(self, weights=None):
        """[bin, (x, y, z)], of the same bins."""
        return self._mixes(weights) @ np.load(self.folder / "tumour_centres_mm.npy")

    def tumours(self, weights=None):
        """The tumour's mask in the same bins."""
        shares = [sitk.ReadImage(path) for path in sorted(self.folder.glob("tumour/*.mha"))]
        values = np.array([values_of(share) for share in shares])
        return [image_like(np.tensordot(mix, values, 1) >= 0.5, shares[0]) for mix in self._mixes(weights)]

    def mask(self, name):
        """The "body" or "itv"; in a changed case also "lesion", "effusion" and "weight_loss"."""
        return files.read_mask(self.folder / f"{name}.mha")

    def structures(self):
        itv, body = Structure("ITV", mask=self.mask("itv"), kind="ITV"), self.mask("body")
        return StructureSet((itv, Structure("Body", mask=body, kind="EXTERNAL")))

    def unchanged(self):
        """The truth of a changed case without its changes."""
        return files.read_image(self.folder / "unchanged.mha", "CT")

    def primary(self):
        """Of the small cases: line integrals without scatter and noise."""
        return np.load(self.folder / "primary.npy")

    def _phases(self, name):
        return read_phases(next(self.folder.glob(f"{name}*")))

    def _mixes(self, weights):
        if not (self.folder / "breathing.npz").exists():
            return np.ones((1, 1))
        shares = self.breathing().shares
        mixes = (np.ones((len(shares), 1)) if weights is None else weights).T @ shares
        return mixes / mixes.sum(axis=1, keepdims=True)


def write_case(folder, states, tumours, prior, settings, changes=None, unchanged=None, keep_primary=False):
    """`tumours` and the values of `changes` are images of the share of each voxel that they fill."""
    simulated, grid = simulate(states, settings, keep_primary), grid_about(states[0], settings.isocentre_mm, TRUTH_MM)

    def on_grid(shares):
        return sitk.Resample(averaged(shares, grid_about(shares, settings.isocentre_mm, TRUTH_MM)), grid)

    with new_output(folder) as draft:
        (draft / "tumour").mkdir(parents=True)
        write_scan(simulated.scan, draft / "scan")
        truths = [averaged(state, grid) for state in states]
        _write_phases(truths, draft / "states")
        _write_phases(prior, draft / "prior")
        np.save(draft / "tumour_centres_mm.npy", [centre_mm(values_of(tumour), tumour) for tumour in tumours])
        tumours = [on_grid(tumour) for tumour in tumours]
        for number, tumour in enumerate(tumours):
            sitk.WriteImage(tumour, draft / "tumour" / f"{number:02}.mha", useCompression=True)
        masks = {"itv": sitk.NaryMaximum(tumours) >= 0.5, "body": ct_body(truths[len(truths) // 4])}
        for name, mask in (masks | {name: on_grid(part) >= 0.5 for name, part in (changes or {}).items()}).items():
            sitk.WriteImage(mask, draft / f"{name}.mha", useCompression=True)
        if unchanged is not None:
            write_ct(averaged(unchanged, grid), draft / "unchanged.mha")
        if simulated.breathing:
            np.savez(draft / "breathing.npz", **vars(simulated.breathing))
        if keep_primary:
            np.save(draft / "primary.npy", simulated.primary)


def write_ct(ct, path):
    whole = image_like(np.rint(hu_of(ct)).astype(np.int16), ct)
    files.write_image(with_provenance(whole, provenance_of(ct), modality="CT"), path)


def _write_phases(phases, path):
    if len(phases) == 1:
        return write_ct(phases[0], path.with_suffix(".mha"))
    path.mkdir()
    for number, phase in enumerate(phases):
        write_ct(phase, path / f"ct_phase{number:02}.mha")
