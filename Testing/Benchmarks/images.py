"""Reading DICOM, outlining, similarity and bias correction, each beside its usual peer."""

import subprocess

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from skimage.metrics import structural_similarity

from DoseEvaluationLib.similarity import GAUSSIAN, ssim_and_ms_ssim
from DoseReadyLib.body import ct_body
from DoseReadyLib.files import read_image
from DoseReadyLib.images import hu_of, image_like, values_of
from SyntheticCTLib.bias_field import unshaded
from Testing.Benchmarks._commands import command_line
from Testing.Benchmarks._peers import timed
from Testing.figures import markdown_table, real_data

SHRINK = 4


def measure(work, repeats=5):
    rows = []
    for case in (_reading, _converting, _outlining, _similarity, _unshading):
        job, peer, ours, theirs, agreement = case(work)
        (our_result, we_took), (their_result, they_took) = timed(ours, repeats), timed(theirs, repeats)
        times = (f"{took.wall_s:.2f} ({took.cpu_s:.2f})" for took in (we_took, they_took))
        rows.append(
            [job, peer, *times, f"{they_took.wall_s / we_took.wall_s:.1f}", agreement(our_result, their_result)]
        )
    return (
        "Seconds: wall (CPU). Only the conversion includes DoseReady's start; plastimatch always includes its own. The "
        "series is a head phantom of 512 × 512 × 177 voxels (EURADOS, MIT), the CT a pancreas of 512 × 512 × 79 (Hong "
        "et al., CC BY 4.0), and the MR a leg (Vallières et al., CC BY 3.0) under a simulated shading.\n\n"
    ) + markdown_table(["Job", "Peer", "DoseReady", "Peer's time", "Wall over ours", "Results"], rows)


def _apart(first, second):
    return f"{np.abs(values_of(first) - values_of(second)).max():g} HU apart"


def _plastimatch(*words):
    subprocess.run(["plastimatch", *words], check=True, capture_output=True)


def _reading(work):
    folder = real_data("proton-head-phantom")

    def theirs():
        reader = sitk.ImageSeriesReader
        series = (reader.GetGDCMSeriesFileNames(str(folder), one) for one in reader.GetGDCMSeriesIDs(str(folder)))
        return sitk.ReadImage(max(series, key=len))

    return "Read a DICOM series", "SimpleITK", lambda: read_image(folder, "CT"), theirs, _apart


def _converting(work):
    folder, ours, theirs = work / "series", work / "ours.mha", work / "theirs.mha"
    folder.mkdir(exist_ok=True)
    for file in real_data("proton-head-phantom").glob("CT*"):
        (folder / file.name).write_bytes(file.read_bytes())
    return (
        "Convert it to a file",
        "plastimatch `convert`",
        lambda: command_line("convert", folder, ours, "--overwrite"),
        lambda: _plastimatch("convert", "--input", folder, "--output-img", theirs),
        lambda *_: _apart(sitk.ReadImage(ours), sitk.ReadImage(theirs)),
    )


def _outlining(work):
    source, ours, theirs = real_data("pancreas-cbct") / "ct.mha", work / "our body.mha", work / "their body.mha"

    def dice(*_):
        first, second = (values_of(sitk.ReadImage(path)) > 0 for path in (ours, theirs))
        return f"Dice {2 * (first & second).sum() / (first.sum() + second.sum()):.3f}"

    return (
        "Outline the body, file to file",
        "plastimatch `segment`",
        lambda: sitk.WriteImage(ct_body(read_image(source, "CT")), ours),
        lambda: _plastimatch("segment", "--input", source, "--output-img", theirs),
        dice,
    )


def _similarity(work):
    first = (hu_of(read_image(real_data("pancreas-cbct") / "ct.mha", "CT")) + 1000) / 4000
    second, inner = np.roll(first, 1, axis=2), np.zeros(first.shape, bool)
    inner[5:-5, 5:-5, 5:-5] = True  # scikit-image leaves out the voxels whose window crosses a face.
    options = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    return (
        "SSIM (ours with MS-SSIM)",
        "scikit-image",
        lambda: ssim_and_ms_ssim(first, second, inner, GAUSSIAN)[0],
        lambda: structural_similarity(first, second, **options),
        "{:.5f} and {:.5f}".format,
    )


def _unshading(work):
    mr = read_image(real_data("sarcoma-leg") / "STS_009" / "mr.mha", "MR")
    even = values_of(mr)
    body = ndimage.binary_fill_holes(even > even.mean() / 2)
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in even.shape), indexing="ij", sparse=True)
    shading = np.exp(0.3 * x - 0.3 * y**2 + 0.2 * z).astype(np.float32)

    def ours(signal):
        return unshaded(signal, body, mr)

    def theirs(signal):
        image, n4 = image_like(signal, mr), sitk.N4BiasFieldCorrectionImageFilter()
        n4.Execute(*(sitk.Shrink(one, [SHRINK] * 3) for one in (image, image_like(body, mr))))
        return signal / np.exp(values_of(n4.GetLogBiasFieldAsImage(image)))

    def left(*results):
        """Against each tool's own result without the shading, since the MR has some of its own."""
        used, tools = body & (even > 0), (ours, theirs)
        spreads = (np.log(found[used] / tool(even)[used]).std() for found, tool in zip(results, tools, strict=True))
        return "{:.1%} and {:.1%} of shading left, from {:.1%}".format(*spreads, np.log(shading[used]).std())

    peer = f"SimpleITK's N4, shrunk by {SHRINK}"
    return "Correct an MR's shading", peer, lambda: ours(even * shading), lambda: theirs(even * shading), left
