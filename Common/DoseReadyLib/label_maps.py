"""Label maps and Slicer segmentations as structures."""

import itertools
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.errors import InputError
from DoseReadyLib.image_files import image_suffix, read_image_file
from DoseReadyLib.images import bounding_box, image_like, mask_of
from DoseReadyLib.limits import MOST_STRUCTURES, require_at_most
from DoseReadyLib.mask_names import mask_name
from DoseReadyLib.provenance import Provenance, provenance_of
from DoseReadyLib.structures import Structure, StructureSet, unique_names

MOST_LABELS = 255


def read_label_map(path: Path) -> StructureSet:
    image = read_image_file(path, allow_layers=True)
    layers = _layers(image)
    present = [_labels(layer, path) for layer in layers]
    try:
        segments = _slicer_segments(image)
    except (ValueError, OverflowError) as error:
        raise InputError(f'"{path}" describes its segments in a way that cannot be read. Save it again.') from error
    require_at_most(len(segments), MOST_STRUCTURES, "structures", path)
    if not segments:
        stem = path.name[: -len(image_suffix(path))].removesuffix(".seg")
        segments = [(mask_name(stem) if len(present[0]) == 1 else str(label), 0, label, None) for label in present[0]]
    structures, empty = [], []
    for name, (_, layer, label, colour) in zip(unique_names([s[0] for s in segments]), segments, strict=True):
        if 0 <= layer < len(layers) and label in present[layer]:
            mask = image_like(layers[layer] == label, image)
            structures.append(Structure(name, mask=_cropped(mask) if len(segments) > 1 else mask, colour_rgb=colour))
        else:
            empty.append(name)
    if not structures:
        raise _is_empty(path)
    notes = (f"Passed over for being empty: {', '.join(empty)}.",) if empty else ()
    return StructureSet(tuple(structures), _provenance(image, notes))


def read_mask_file(path: Path) -> tuple[sitk.Image, Provenance]:
    """All labels together, as ones."""
    image = read_image_file(path, allow_layers=True)
    layers = _layers(image)
    if not [label for layer in layers for label in _labels(layer, path)]:
        raise _is_empty(path)
    return image_like(np.asarray(layers.any(axis=0)), image), _provenance(image, ())


def _layers(image: sitk.Image) -> np.ndarray:
    values = sitk.GetArrayViewFromImage(image)
    return values[None] if values.ndim == 3 else np.moveaxis(values, -1, 0)


def _labels(layer: np.ndarray, path: Path) -> list[int]:
    labels = np.unique(layer[layer != 0])
    if (
        len(labels) > MOST_LABELS
        or np.any(labels < 0)
        or np.any(labels != np.rint(labels))
        or (len(labels) > 16 and np.count_nonzero(layer[..., 1:] != layer[..., :-1]) > 0.6 * np.count_nonzero(layer))
    ):
        kind = "a CT" if labels[0] < -300 else "a scan, a dose or a blurred mask"
        raise InputError(
            f'"{path}" is not a mask or label map: with {len(labels)} values from {labels[0]:.4g} to {labels[-1]:.4g} '
            f"it looks like {kind}. Give an image of up to {MOST_LABELS} whole-number labels, with 0 outside."
        )
    return [int(label) for label in labels]


def _slicer_segments(image: sitk.Image) -> list[tuple[str, int, int, tuple[int, int, int] | None]]:
    """Name, layer, label and colour of each segment in a .seg.nrrd header."""
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.isascii()}
    segments: list[tuple[str, int, int, tuple[int, int, int] | None]] = []
    for prefix in itertools.takewhile(lambda p: f"{p}Name" in fields, (f"Segment{n}_" for n in itertools.count())):
        rgb = [round(255 * float(part)) for part in fields.get(f"{prefix}Color", "").split()]
        layer, label = int(fields.get(f"{prefix}Layer", len(segments))), int(fields.get(f"{prefix}LabelValue", 1))
        name = fields[f"{prefix}Name"].encode(errors="replace").decode()
        segments.append((name, layer, label, (rgb[0], rgb[1], rgb[2]) if len(rgb) == 3 else None))
    return segments


def _cropped(mask: sitk.Image) -> sitk.Image:
    """With a border of empty voxels. A hundred organs on the whole grid would fill the memory."""
    return mask[bounding_box(mask_of(mask), 2)[::-1]]


def _provenance(image: sitk.Image, notes: tuple[str, ...]) -> Provenance:
    stored = provenance_of(image)
    return stored.derived(source=stored.source, notes=notes)


def _is_empty(path: Path) -> InputError:
    return InputError(f'Mask "{path}" is empty: all its voxels are 0. Check that the right segment was exported.')
