"""A published network with its description, from the images as they were scanned to a CT."""

import hashlib
import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import require_size_within_limit
from SyntheticCTLib.methods.protocol import Prediction
from SyntheticCTLib.networks.blending import Box, blended
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.published.description import FILE_NAME, ModelDescription, read_description
from SyntheticCTLib.published.sources import files_of
from SyntheticCTLib.training_cts import TrainingCts

SOFT_TISSUE_HU, LEAST_SOFT_SHARE, LEAST_SPREAD_HU = 250.0, 0.25, 50.0


@dataclass(frozen=True)
class PublishedModel:
    description: ModelDescription
    network: Callable[[FloatArray], FloatArray]
    digest: str
    """Of the network's file. Notes give it in place of a path."""
    method = "published"

    @property
    def contrasts(self) -> int:
        return len(self.description.inputs)

    @property
    def contrast_names(self) -> tuple[str, ...]:
        return self.description.inputs

    @property
    def training_cts(self) -> TrainingCts:
        voltage_kv = self.description.tube_voltage_kv
        return TrainingCts(self.description.is_stopping_power, [voltage_kv] if voltage_kv else [])

    def notes(self) -> list[str]:
        return [
            f"A published network (SHA-256 {self.digest}) ran as its description says. Nothing is known of its "
            "training inputs, so check its site and sequence yourself."
        ]

    def predict(self, scans: Sequence[sitk.Image], mr: PreparedMr) -> Prediction:
        """`scans` are in the order of the channels. Of `mr`, only the grid and the outline are used."""
        grid, described = _grid_for(mr.grid, self.description), self.description
        body = images.resample_mask(images.image_like(mr.body, mr.grid), grid)
        if not body.any():
            raise InputError("The body is smaller than the model's voxels. Check the description's spacing_mm.")
        channels = np.stack([_normalised(_values_on(grid, scan, mr), body, described) for scan in scans])
        (low, high), (low_hu, high_hu) = described.output_range, described.hu_range
        hu: FloatArray = low_hu + (self._run(channels, body) - low) * ((high_hu - low_hu) / (high - low))
        hu = images.regridded(hu.astype(np.float32), grid, mr.grid)
        _require_tissue(hu[mr.body])
        # Most networks are trained within a mask, and give anything beyond it.
        near = morphology.grown(mr.body, (0, 1, 1))
        return Prediction(np.where(near, np.clip(hu, images.AIR_HU, 30_000), np.float32(images.AIR_HU)), ())

    def _run(self, channels: FloatArray, body: BoolArray) -> FloatArray:
        patch, reach = self.description.patch, self.description.slices // 2
        tile = (1, *patch)[-3:]
        short = np.maximum(np.subtract(tile, body.shape), 0)
        margins = [(missing // 2, missing - missing // 2) for missing in short.tolist()]
        padded = np.stack([np.pad(channel, margins, constant_values=channel.min()) for channel in channels])

        def run(box: Box) -> FloatArray:
            slices = np.arange(box[0].start - reach, box[0].stop + reach).clip(0, padded.shape[1] - 1)
            batch = np.ascontiguousarray(padded[:, slices, box[1], box[2]].reshape(1, -1, *patch))
            with _refused_as(f"does not take a patch of shape {batch.shape}", self.description.network):
                output = np.asarray(self.network(batch), np.float32)
            if output.shape != (1, 1, *patch):
                raise InputError(
                    f"The network gives an array of shape {output.shape}, and one CT patch has {(1, 1, *patch)}."
                )
            return output.reshape(1, *tile)

        needed = morphology.grown(np.pad(body, margins), (2, 2, 2))
        found = blended(run, needed, tile, [size // 4 for size in tile], whole_tiles=True)[0]
        return found[*(slice(before, before + size) for (before, _), size in zip(margins, body.shape, strict=True))]


def load_published(source: Path | str, description: Path | None = None, trust: bool = False) -> PublishedModel:
    """`source` is a folder or hf:owner/name[@revision]. Only with `trust` is a network loaded that can run code."""
    files = files_of(source)
    described = read_description(description or files(FILE_NAME))
    if described.can_run_code and not trust:
        raise InputError(
            f'Model "{source}" is TorchScript, which can run any code on this computer. If you trust its makers, '
            "allow that with --trust-model. ONNX needs no trust."
        )
    with files(described.network).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:12]
    runtime = importlib.import_module(f"{__package__}.{'torchscript' if described.can_run_code else 'onnx'}_network")
    with _refused_as("cannot be loaded", described.network):
        return PublishedModel(described, runtime.load_network(files, described.network), digest)


@contextmanager
def _refused_as(fault: str, network: str) -> Iterator[None]:
    """The runtimes' errors share no base class."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[-300:]
        raise InputError(f'Network "{network}" {fault}. Check the file and its description. ({cause})') from error


def _grid_for(upright: sitk.Image, described: ModelDescription) -> sitk.Image:
    turned = sitk.DICOMOrient(upright, described.axes[::-1])
    spacing = [wanted or own for wanted, own in zip(described.spacing_mm[::-1], turned.GetSpacing(), strict=True)]
    size = np.ceil(np.multiply(turned.GetSize(), turned.GetSpacing()) / spacing).astype(int).tolist()
    require_size_within_limit(size, described.network)
    return images.grid_with_spacing(turned, spacing)


def _values_on(grid: sitk.Image, scan: sitk.Image, mr: PreparedMr) -> FloatArray:
    outside = images.AIR_HU if mr.is_cone_beam else 0.0
    values = images.values_of(images.resample(scan, mr.grid, outside))
    return images.regridded(np.maximum(values, outside - 24) if mr.is_cone_beam else values, mr.grid, grid)


def _normalised(values: FloatArray, body: BoolArray, described: ModelDescription) -> FloatArray:
    kind = described.normalisation
    if kind == "none":
        return values
    if kind.endswith("z-score"):
        counted = values[body] if kind == "body-z-score" else values
        return (values - counted.mean()) / max(counted.std(), 1e-12)
    low, high = described.limits if kind == "window" else np.percentile(values, described.limits or (0, 100))
    return np.interp(values, (low, high), described.input_range).astype(np.float32)


def _require_tissue(hu: FloatArray) -> None:
    """A wrong description seldom leaves soft tissue near 0 HU."""
    low, middle, high = np.percentile(hu, (0.1, 50, 99.9))
    is_tissue = np.mean(np.abs(hu) < SOFT_TISSUE_HU) >= LEAST_SOFT_SHARE and high - low >= LEAST_SPREAD_HU
    if not (is_tissue and np.isfinite(hu).all()):
        raise InputError(
            f"The network's result is no CT: in the body it runs from {low:.4g} to {high:.4g} HU, with a median of "
            f"{middle:.4g}. Check the description's normalisation, output_range and hu_range."
        )
