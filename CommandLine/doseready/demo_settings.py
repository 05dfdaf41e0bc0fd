"""Settings of the demo."""

from dataclasses import dataclass

from DoseReadyLib.settings import Settings, setting


@dataclass(frozen=True)
class DemoSettings(Settings):
    seed: int = setting(0, "Another seed gives other patients.", minimum=0, maximum=10**9)
    patients: int = setting(4, "How many patients to train on.", minimum=1, maximum=50)
    voxel_mm: float = setting(2.0, "The size of the patients' voxels, in mm.", minimum=1, maximum=5)
    lung: bool = setting(True, "Also correct a simulated 4D cone-beam scan of a lung patient, with its own report.")
