"""Every feature as it is typed in the folder of `_inputs.write_all`, with the logic's method that does the same.

A word such as `mr:mr.mha` is a positional argument, after the name of the form's field that takes it.
"""

from dataclasses import dataclass

from Testing.Benchmarks._inputs import COARSE_PRIOR, QUICK_SCAN

FIELD = "--field=markers.csv --field-frame=patient --field-axes=LPS"
DRAWN, LUNG = (
    "--structures=structures.dcm",
    "--structures=chest.dcm --plan=lung.dcm --proton-engine=pencil-beam --dose-spacing-mm=3",
)
TWO_CTS = f"--reference=ct.mha --test=sct.mha {DRAWN}"


@dataclass(frozen=True)
class Job:
    method: str
    """Empty where only the command line has the feature."""
    words: str
    variant: str = ""

    @property
    def title(self):
        return ", ".join(filter(None, [f"`{self.words.split()[0]}`", self.variant]))

    @property
    def command(self):
        return " ".join(word.split(":")[-1] for word in self.words.split())

    def values(self):
        """By field or option. A switch is "true" or "false"."""
        for word in self.words.split()[1:]:
            name, _, value = word.removeprefix("--").replace(":", "=").partition("=")
            yield (name, value) if value else (name.removeprefix("no-"), str(not name.startswith("no-")).lower())


JOBS = (
    Job("", "convert dicom out/ct.mha", "from DICOM"),
    Job("", "convert ct.mha out/dicom", "to DICOM"),
    Job("synthesize", "synthesize mr:mr.mha --out=out/ct.mha", "bulk"),
    Job("synthesize", "synthesize mr:mr.mha --model=unet.doseready --accept-unfit --out=out/ct.mha", "unet"),
    Job("align", "align mr:mr.mha ct:posed.mha --out=out/ct.mha"),
    Job("makeDrrs", "drr ct:ct.mha --out=out/drrs"),
    Job("attenuationMap", "attenuation-map ct:ct.mha --out=out/map.mha"),
    Job("undistort", f"undistort mr:mr.mha {FIELD} --out=out/mr.mha"),
    Job("compareImages", "compare-images reference:ct.mha test:sct.mha"),
    Job("dvh", "dvh dose:dose.mha structures:structures.dcm"),
    Job("gamma", "gamma reference:dose.mha evaluated:sdose.mha --out=out/gamma.mha"),
    Job("recalculate", "recalculate plan:proton.dcm ct:ct.mha --out=out/dose.mha", "protons"),
    Job("recalculate", "recalculate plan:photon.dcm ct:ct.mha --out=out/dose.mha", "photons"),
    Job("compareRanges", "range plan:proton.dcm ct:ct.mha test:sct.mha"),
    Job("robustness", f"robustness plan:proton.dcm ct:ct.mha {DRAWN} --dose-spacing-mm=3", "3 mm"),
    Job("plan", f"plan ct:ct.mha {DRAWN} --out=out/plan.dcm", "protons"),
    Job("evaluate", f"evaluate {TWO_CTS} --plan=proton.dcm --out=out/report", "protons"),
    Job("reconstruct", "reconstruct scan:scan --out=out/ct.mha", "kernels and FDK"),
    Job("correct", f"correct scan:scan --prior=chest.mha {COARSE_PRIOR} --out=out/scan", "prior"),
    Job("correct", "correct scan:scan --model=net.scatternet --out=out/scan", "ScatterNet"),
    Job("virtualCt", "virtual-ct cone_beam:cbct.mha --prior=chest.mha --out=out/ct.mha"),
    Job(
        "simulate",
        f"simulate ct:chest.mha --frames=90 --columns=64 --voxel-mm=4 {QUICK_SCAN} --out=out/scan",
        "90 coarse frames",
    ),
    Job("distortionDose", f"distortion-dose ct:ct.mha {FIELD} {DRAWN} --plan=proton.dcm --out=out/report"),
    Job("checkAgainstConeBeam", f"cone-beam-check ct:chest.mha cone_beam:cbct.mha {LUNG} --out=out/report"),
    Job("train", "train cohort:cohort --steps=2 --no-deformable --out=out/model", "rigid, 2 steps"),
    Job("trainScatter", f"train-scatter cohort:scans --steps=2 {COARSE_PRIOR} --out=out/model", "2 steps"),
    Job(
        "validate", "validate cohort:cohort --method=fuzzy --dose=none --no-deformable --out=out/report", "rigid, fuzzy"
    ),
    Job("evaluateCohort", "evaluate-cohort cohort:cohort --out=out/report", "ready doses"),
    Job(
        "reconstruct",
        f"reconstruct scan:4dscan --prior=4dct --phases=4 --spacing=4 {COARSE_PRIOR} --out=out/ct.mha",
        "MA-ROOSTER, 4 phases of 4 mm",
    ),
    Job(
        "evaluate4D",
        f"evaluate-4d --reference=4dct --test=4dct {LUNG} --planning-phase=0 --interplay --out=out/report",
        "interplay",
    ),
    Job(
        "compareCorrections",
        f"compare-corrections scan:scan --prior=chest.mha --model=net.scatternet {LUNG} {COARSE_PRIOR} "
        "--out=out/report",
    ),
    Job(
        "fitMachine", "fit-machine scans:tank --cgy-per-mu=1 --calibration-ssd=1000 --out=out/machine.json", "one field"
    ),
    Job("", "generate --patients=1 --spacing-mm=3 --out=out/cohort", "one patient of 3 mm"),
    Job("", "demo --no-open --patients=2 --voxel-mm=4 --no-lung --out=out/demo", "4 mm, without the lung"),
)
SIZELESS = ("fit-machine", "generate", "demo")
"""These read nothing that differs between the two sizes."""
