"""What every module's logic class has."""

from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from DoseReadyLib.phantom_settings import PhantomSettings
from DoseReadyLib.scene import display, export, interpreter
from DoseReadyLib.scene.jobs import Steps, operation
from DoseReadyLib.scene.sample_data import generated_patient
from DoseReadyLib.scene.sequences import shown_volume


def absolute(path: Path | str) -> Path:
    """The worker may have started in another working folder."""
    return Path(path).expanduser().absolute()


class Logic(ScriptedLoadableModuleLogic):
    """Methods that calculate wait for their result. With `wait=False` they return the running job instead.

    Their further keywords are the fields of the calculation's settings. Bad input raises InputError.
    """

    @operation
    def generatePatient(
        self,
        seed: int = PhantomSettings.seed,
        spacing_mm: float | tuple[float, ...] = PhantomSettings.spacing_mm,
        site: str = PhantomSettings.site,
        contrasts: tuple[str, ...] = PhantomSettings.contrasts,
    ) -> Steps[dict[str, Any]]:
        """Add a simulated patient: the nodes "mr_<contrast>", "mr" (the first), "ct", "planning_ct", "structures"."""
        return generated_patient(seed, spacing_mm, site, contrasts)

    def export(self, node: Any, path: Path | str, overwrite: bool = False) -> tuple[str, ...]:
        """Write a volume by its suffix (none means DICOM), a plan as DICOM, or a report as HTML. Returns notes."""
        return export.export(node, absolute(path), overwrite)

    def show(self, node: Any) -> None:
        """Show a volume or chart as the panel does."""
        display.show(shown_volume(node))

    def usePython(self, path: Path | str = "") -> None:
        """Run all jobs in that interpreter from now on; with none, in Slicer's own."""
        interpreter.use_interpreter(str(path))
