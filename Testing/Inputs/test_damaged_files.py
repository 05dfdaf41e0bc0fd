"""Seeded damage to valid inputs. Set DOSEREADY_MUTATIONS to try more than these few."""

import os
import random
import warnings

import pytest

from DoseReadyLib.errors import InputError
from Testing.Inputs.samples import SAMPLES, mutations_for

MUTATIONS = int(os.environ.get("DOSEREADY_MUTATIONS", "40"))


def written(name, tmp_path):
    (folder := tmp_path / "input").mkdir()
    return SAMPLES[name](folder), sorted(file for file in folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_a_result_or_a_refusal_that_names_it(tmp_path, name):
    (read, files), refusals = written(name, tmp_path), 0
    read()
    for seed in range(MUTATIONS):
        generator = random.Random(f"{name}{seed}")
        file = generator.choice(files)
        whole = file.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            file.write_bytes(generator.choice(mutations_for(file))(whole, generator))
        try:
            read()
        except InputError as error:
            assert str(tmp_path) in str(error), seed
            refusals += 1
        file.write_bytes(whole)
    assert refusals


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (".mha", b"NDims = 3", b"NDims = 65536"),
        (".mha", b"DimSize = 6", b"DimSize = 0.5"),
        (".mha", b"ElementSpacing = 1 1 1", b"ElementSpacing = 1,5 1,5 2"),
        (".mha", b"ElementSpacing = 1 1 1", b"ElementSpacing = 1 1"),
        (".mha", b"ElementSpacing = 1 1 1", b"ElementSpacing = 977 977 2500"),
        (".mha", b"TransformMatrix = 1 0 0", b"TransformMatrix = 9 0 0"),
        (".mha", b'["A note."]', b"7"),
        (".mha", b"DimSize = 6", b"DimSize = 5"),
        (".nrrd", b"type: short", b"type: signed char"),
        (".nrrd", b"sizes: 6", b"sizes: " + b"6" * 5000),
        ("sequence", b"dimension: 4", b"dimension: " + b"4" * 5000),
    ],
    ids=range(11),
)
def test_a_header_that_itk_would_misread_or_crash_on_is_refused_without_noise(tmp_path, capfd, name, old, new):
    read, (file,) = written(name, tmp_path)
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=file.name):
        read()
    assert capfd.readouterr().err == ""
