"""Small files and options that ask for far too much. Run with a folder, it prints each one's refusal as JSON.

It caps its own memory and processor time, so a refusal that comes too late ends it.
"""

import contextlib
import gzip
import io
import json
import resource
import struct
import sys
import zlib
from pathlib import Path

import pydicom

from doseready.main import main
from DoseReadyLib.errors import InputError
from Testing.Common.dicom_builders import item
from Testing.Inputs.samples import SAMPLES
from Testing.ScatterCorrection.scanners import exports

MEMORY_BYTES, PROCESSOR_S = 1_000_000_000, 60


def edit(old, new, file="*"):
    return lambda folder: (path := next(folder.rglob(file))).write_bytes(path.read_bytes().replace(old, new))


def padded(size_bytes, file="*"):
    def change(folder):
        with next(folder.rglob(file)).open("r+b") as opened:
            opened.truncate(size_bytes)

    return change


def packed(offset, layout, *values, file="*", codec=None):
    def change(folder):
        for path in folder.rglob(file):
            data = bytearray(codec.decompress(path.read_bytes()) if codec else path.read_bytes())
            struct.pack_into(layout, data, offset, *values)
            path.write_bytes(codec.compress(data) if codec else data)

    return change


def attributes(**values):
    def change(folder):
        for path in folder.iterdir():
            dataset = pydicom.dcmread(path)
            dataset.update(values)
            dataset.save_as(path)

    return change


def deflated_zeros(gigabytes):
    """Each flushed block stands alone, so one can be repeated."""
    stream = zlib.compressobj(9, wbits=-zlib.MAX_WBITS)
    return (stream.compress(bytes(10**7)) + stream.flush(zlib.Z_FULL_FLUSH)) * 100 * gigabytes + stream.flush()


def swelling_metaimage(folder):
    header = (path := folder / "ct.mha").read_bytes().partition(b"LOCAL\n")[0]
    header = header.replace(b"CompressedData = False", b"CompressedData = True")
    path.write_bytes(header + b"LOCAL\nx\xda" + deflated_zeros(4))


def swelling_dicom(folder):
    dataset = pydicom.dcmread(path := folder / "dose.dcm")
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(path)
    start = 144 + pydicom.dcmread(path).file_meta.FileMetaInformationGroupLength
    path.write_bytes(path.read_bytes()[:start] + deflated_zeros(2))


_ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
FILES = {
    "voxels of a MetaImage": (".mha", edit(b"6 6 4", b"2000 2000 2000"), "the limit"),
    "voxels of a NIfTI file": (".nii.gz", packed(42, "<3h", 2000, 2000, 2000, codec=gzip), "the limit"),
    "voxels of a dose": ("dose", attributes(Rows=60_000, Columns=60_000), "the limit|damaged"),
    "voxels of a series": ("ct_series", attributes(Rows=30_000, Columns=30_000), "the limit"),
    "voxels that an NRRD file lacks": (".nrrd", edit(b"6 6 4", b"1000 1000 1000"), "truncated"),
    "voxels that a NIfTI file lacks": (".nii.gz", packed(42, "<3h", 1000, 1000, 1000, codec=gzip), "truncated"),
    "a MetaImage that swells": (".mha", swelling_metaimage, "damaged"),
    "a DICOM file that swells": ("dose", swelling_dicom, "the limit"),
    "phases": ("sequence", edit(b"6 6 4 3", b"6 6 4 101"), "101 phases"),
    "structures": ("structure_set", attributes(StructureSetROISequence=[item()] * 2001), "2,001 structures"),
    "beams": ("photon_plan", attributes(BeamSequence=[item()] * 501), "501 beams"),
    "frames": ("Elekta", edit(b"<Frames>", b"<Frames>" + b"<Frame/>" * 20_000, "*.xml"), "20,004 frames"),
    "pixels of a frame": ("TrueBeam", packed(12, "<2i", 60_000, 60_000, file="Proj*"), "damaged"),
    "size of XML": ("OBI", padded(2 * 10**7 + 1, "*.xml"), "20 MB"),
    "XML that swells": (
        "OBI",
        edit(b"<ProjectionInfo>", f'<!DOCTYPE a [<!ENTITY e0 "text">{_ENTITIES}]><a>&e10;'.encode(), "*.xml"),
        "amplification",
    ),
    "size of a table": ("calibration", padded(10**6 + 1), "1 MB"),
    "size of a scan file": ("mcc", padded(2 * 10**7 + 1), "20 MB"),
    "header of a model": ("model", packed(0, "<Q", 2**40), "damaged"),
}
OPTIONS = {
    "reconstruct {scan} --size 2048,2048,2048": "million",
    "reconstruct {scan} --spacing 0.1": "million",
    "reconstruct {scan} --phases 21": "1 to 20",
    "simulate {ct} --frames 10000 --columns 2048": "million",
    "simulate {ct} --photons 1000000000": "1e\\+08",
    "generate --spacing-mm 0.5": "million",
    "drr {ct} --pixel-mm 0.1": "2048 pixels",
    "recalculate {plan} {ct} --dose-spacing-mm 0.1": "1 to 5",
    "recalculate {plan} {ct} --uncertainty 0.001": "0.05 to 20",
    "recalculate {plan} {vast} --dose-spacing-mm 1": "million",
}
EXPECTED = {name: cause for name, (*_, cause) in FILES.items()} | OPTIONS


def refusals(work):
    def sample(name, label):
        (folder := work / label / "input").mkdir(parents=True)
        return SAMPLES[name](folder), folder

    for label, (name, change, _) in FILES.items():
        read, folder = sample(name, label)
        change(folder)
        try:
            read()
            yield label, "accepted"
        except InputError as error:
            yield label, str(error).replace(str(folder), "")
    names = {"ct": ".mha", "vast": ".mha", "plan": "photon_plan"}
    paths = {label: next(sample(name, label)[1].iterdir()) for label, name in names.items()}
    paths["scan"] = exports.examples(work / "scans", count=60, side=32)["TrueBeam"][0]
    edit(b"ElementSpacing = 1 1 1", b"ElementSpacing = 400 400 400")(paths["vast"].parent)
    for command in OPTIONS:
        with contextlib.redirect_stderr(io.StringIO()) as said:
            code = main([word.format(**paths) for word in command.split()] + ["--out", str(work / "out")])
        yield command, said.getvalue() if code == 2 else f"exit code {code}"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_S, PROCESSOR_S))
    print(json.dumps({name: [found, EXPECTED[name]] for name, found in refusals(Path(sys.argv[1]))}))
