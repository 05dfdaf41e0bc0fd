"""Set-up DRRs, beside plastimatch's."""

from functools import partial

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.files import read_image
from DoseReadyLib.images import corners_mm, hu_of, image_like
from DoseReadyLib.threads import in_threads
from SyntheticCTLib.mr_only.projection import image_plane, project
from SyntheticCTLib.mr_only.views import View
from Testing.Benchmarks._commands import command_line
from Testing.Benchmarks._peers import timed
from Testing.Benchmarks._plastimatch_drr import plastimatch_drr
from Testing.figures import markdown_table, real_data

GANTRY_DEG = (0, 90, 45, 315)
FIELD_MM, PIXELS = 400, 512


def measure(work, repeats=3):
    ct, plain, path = read_image(real_data("pancreas-cbct") / "ct.mha", "CT"), work / "ct.mha", work / "attenuation.mha"
    sitk.WriteImage(ct, plain)
    isocentre_mm = tuple(corners_mm(ct).mean(axis=0).round(1).tolist())
    sitk.WriteImage(image_like(1 + hu_of(ct) / 1000, ct), path)

    def ours():
        image = sitk.ReadImage(path)

        def one(deg):
            view = View("", BeamGeometry(isocentre_mm, deg), 1000.0)
            return project(
                sitk.GetArrayViewFromImage(image), image, view, image_plane(view, FIELD_MM, FIELD_MM / PIXELS)
            )

        return list(in_threads(one, GANTRY_DEG))

    def theirs():
        return [plastimatch_drr(path, isocentre_mm, deg, FIELD_MM, PIXELS, "none") for deg in GANTRY_DEG]

    def command(*options):
        views = "--views", ",".join(map(str, GANTRY_DEG)), "--pixel-mm", FIELD_MM / PIXELS
        command_line("drr", plain, *views, *options, "--out", work / "drrs", "--overwrite")

    (our_mm, ours_took), (their_cm, theirs_took) = timed(ours, repeats), timed(theirs, repeats)
    timings = {
        "DoseReady's projector": ours_took,
        "plastimatch `drr`, exact": theirs_took,
        "`doseready drr --keep-couch`": timed(partial(command, "--keep-couch"), repeats)[1],
        "`doseready drr`": timed(command, repeats)[1],
    }
    rows = [
        [name, f"{t.wall_s:.2f}", f"{t.cpu_s:.2f}", f"{t.wall_s / ours_took.wall_s:.1f}"] for name, t in timings.items()
    ]
    apart_mm = np.abs(np.array(our_mm) - 10 * np.array(their_cm))[np.array(our_mm) > 0].mean()
    return (
        f"Four DRRs of {PIXELS} × {PIXELS} pixels from a real CT of {' × '.join(map(str, ct.GetSize()))} voxels (Hong "
        "et al., doi:10.7937/TCIA.ESHQ-4D90, CC BY 4.0). Both projectors read the same file, plastimatch once for each "
        f"view; their images differ by {apart_mm:.2f} mm of water on average. The commands, which read an uncompressed "
        "CT too, also start Python, make four DRRs of the bone, and write pictures and DICOM. The second outlines the "
        "body as well, to remove the couch.\n\n"
    ) + markdown_table(["Tool", "Wall (s)", "CPU (s)", "Wall over our projector's"], rows)
