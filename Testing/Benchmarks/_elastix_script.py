"""Runs in elastix's environment: FOLDER SETUPS aligns each patient's CT in each way, and prints the timings."""

import json
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

from Testing.Benchmarks._peers import timed


def load():
    import itk

    itk.ElastixRegistrationMethod.GetTypes()
    return itk


def align(itk, folder, name, setup):
    mr, ct = (itk.imread(folder / f"{image}.mha", itk.F) for image in ("mr", "ct"))
    region = itk.imread(folder / "region.mha", itk.UC)
    maps = itk.ParameterObject.New()
    for stage, changes in setup.items():
        chosen = dict(maps.GetDefaultParameterMap(stage, 3, 12.0))
        maps.AddParameterMap(chosen | {key: tuple(str(value).split()) for key, value in changes.items()})
    job = partial(itk.elastix_registration_method, mr, ct, parameter_object=maps, fixed_mask=region)
    (_, found), timing = timed(job, repeats=1)
    field = itk.transformix_deformation_field(ct, found, output_directory=str(folder))
    itk.imwrite(field, folder / f"{name}.mha")
    return asdict(timing)


if __name__ == "__main__":
    itk, loading = timed(load, repeats=1)
    setups = json.loads(sys.argv[1])
    folders = [Path(folder) for folder in sys.argv[2:]]
    runs = {one.name: {name: align(itk, one, name, setup) for name, setup in setups.items()} for one in folders}
    print(json.dumps({"loading": asdict(loading), "runs": runs}))
