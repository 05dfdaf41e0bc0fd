"""plastimatch's exact ray tracer, for a patient who lies head first and supine."""

import subprocess

import numpy as np


def plastimatch_drr(path, isocentre_mm, gantry_deg, field_size_mm, pixels, conversion):
    """[row, column] on a detector 500 mm behind the isocentre. With the conversion "none" it integrates the values."""
    angle, prefix = np.radians(gantry_deg), path.with_name("plastimatch")
    options = {
        "--isocenter": isocentre_mm,
        "--nrm": (np.sin(angle), -np.cos(angle), 0),
        "--vup": (0, 0, 1),
        "--dim": (pixels, pixels),
        "--detector-size": (1.5 * field_size_mm,) * 2,
        "--image-center": ((pixels - 1) / 2,) * 2,
    }
    words = [
        word
        for option, values in options.items()
        for word in (option, " ".join(f"{v:f}".rstrip("0").rstrip(".") for v in values))
    ]
    command = ["plastimatch", "drr", "-i", "exact", "-P", conversion, "-t", "raw", "--sad", "1000", "--sid", "1500"]
    subprocess.run([*command, *words, "-O", prefix, "-I", path], check=True, capture_output=True)
    return np.fromfile(f"{prefix}0000.raw", np.float32).reshape(pixels, pixels)
