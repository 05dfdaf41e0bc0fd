import argparse
from pathlib import Path

from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from DoseReadyLib import progress
from DoseReadyLib.contrasts import file_stem
from DoseReadyLib.outputs import check_folder_output, new_output
from DoseReadyLib.phantom_settings import GeneratedCohortSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "DIR", "the cohort's folder, which gets one folder for each patient")
    add_settings(parser, GeneratedCohortSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings, folder = settings_from(arguments, GeneratedCohortSettings), arguments.out
    check_folder_output(folder, arguments.overwrite)
    phantom = settings.phantom
    seeds = range(phantom.seed, phantom.seed + settings.patients)
    names = {seed: f"simulated-{phantom.site}-{seed:03d}" for seed in seeds}
    with new_output(folder, arguments.overwrite) as draft:
        for seed in progress.each(seeds, "Generating patients"):
            _write_patient(draft / names[seed], seed, settings)
    values = {"cohort": str(folder), "patients": list(names.values()), "simulated": True, "settings": settings.values()}
    notes: tuple[str, ...] = ()
    if others := sum(entry.is_dir() and entry.name not in names.values() for entry in folder.iterdir()):
        notes = (f"{folder} also holds {others} earlier folder(s), which count as patients of this cohort.",)
    return Outcome(values, f"Wrote {len(seeds)} simulated {phantom.site} patient(s) to {folder}.", notes)


def _write_patient(folder: Path, seed: int, settings: GeneratedCohortSettings) -> None:
    from DoseReadyLib.files import write_image, write_structures
    from DoseReadyLib.phantoms import generate
    from DoseReadyLib.provenance import provenance_of, with_provenance

    with progress.stage("", 0.0, 0.7):
        patient = generate(settings.phantom.site, seed, settings.phantom.contrasts, settings.phantom.spacing_mm)
    target = patient.structures.named("PTV").mask
    assert target is not None
    images = {file_stem(contrast): mr for contrast, mr in patient.mrs.items()}
    images |= {"ct": patient.ct} if settings.aligned else {"ct": patient.planning_ct, "true_ct": patient.ct}
    images["PTV"] = with_provenance(target, provenance_of(patient.ct), modality="")
    for name, image in images.items():
        write_image(image, folder / f"{name}.mha")
    with progress.stage("", 0.7, 1.0):
        write_structures(patient.structures, folder / "structures.dcm", drawn_on=patient.ct)
