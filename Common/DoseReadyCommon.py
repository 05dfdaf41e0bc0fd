"""A hidden module, so that Slicer finds DoseReadyLib. It also offers the generated patients in Sample Data."""

from functools import partial
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule


class DoseReadyCommon(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "DoseReady Common"
        parent.categories = ["Radiotherapy"]
        parent.contributors = ["The DoseReady developers"]
        parent.helpText = "What DoseReady's modules share."
        parent.acknowledgementText = "Apache License 2.0."
        parent.hidden = True
        slicer.selfTests.pop(self.moduleName)
        slicer.app.connect("startupCompleted()", self.registerSampleData)

    def registerSampleData(self) -> None:
        import SampleData

        for site in ("pelvis", "head", "thorax"):  # Named here, so that starting Slicer imports no library of ours.
            SampleData.SampleDataLogic.registerCustomSampleDataSource(
                category="DoseReady",
                sampleName=f"Generated {site}",
                uris=[],
                fileNames=[],
                thumbnailFileName=self.resourcePath("Icons/DoseReadyCommon.svg"),
                customDownloader=partial(_show_generated_patient, site),
            )


def _show_generated_patient(site: str, source: Any) -> None:
    from DoseReadyLib.scene.sample_data import show_generated_patient

    show_generated_patient(site)
