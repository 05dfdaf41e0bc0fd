"""The Scatter Correction module. Its library loads on first use, so that Slicer starts no slower."""

from typing import Any

from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

HELP = """
<p>Makes a 3D or 4D CT for dose calculation from a cone-beam scanner's projections. Choose the scan's folder and click
Apply. The patient's planning CT as the prior, or a trained ScatterNet, gives the best HU.</p>
<p>Under Job you can also make a virtual CT from a cone-beam CT that is already reconstructed, compare the corrections
in dose, train ScatterNet, or simulate a scan.</p>
<p>To try it, run the job Generate a lung case. Research software, not a medical device.</p>
"""


class ScatterCorrection(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Scatter Correction"
        parent.categories = ["Radiotherapy"]
        parent.dependencies = ["DoseReadyCommon", "DoseEvaluation"]
        parent.contributors = ["The DoseReady developers"]
        parent.helpText = HELP
        parent.acknowledgementText = "Part of DoseReady. Apache License 2.0."


class ScatterCorrectionWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from DoseReadyLib.scene.panel.panel import Panel
        from ScatterCorrectionLib.scene.forms import forms
        from ScatterCorrectionLib.scene.logic import ScatterCorrectionLogic

        super().setup()
        self.logic = ScatterCorrectionLogic()
        self.panel = Panel(self.layout, self.logic, forms())

    def enter(self) -> None:
        self.panel.refresh()

    def cleanup(self) -> None:
        self.panel.close()


class ScatterCorrectionTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from ScatterCorrectionLib.scene.self_test import run_self_test

        run_self_test()
        self.delayDisplay("Scatter Correction passed its self-test.")


def __getattr__(name: str) -> Any:
    if name == "ScatterCorrectionLogic":
        from ScatterCorrectionLib.scene.logic import ScatterCorrectionLogic

        return ScatterCorrectionLogic
    raise AttributeError(name)
