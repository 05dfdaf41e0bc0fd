"""The module's results in the scene. All that it shows is on the nodes, so it is the same in a reopened scene."""

from pathlib import Path
from typing import Any

import qt
import slicer

from DoseReadyLib.scene import display, results
from DoseReadyLib.scene.export import export, exportable_as, free_path, open_report
from DoseReadyLib.scene.panel.fields import NodeField, path_edit
from DoseReadyLib.scene.panel.form import plain_label, section
from DoseReadyLib.scene.panel.job_view import explained
from DoseReadyLib.scene.sequences import shown_volume

EXPORT_FOLDER_SETTING = "DoseReady/ExportFolder"
_TYPES = ("ScalarVolume", "LabelMapVolume", "Table", "PlotChart", "Text")


class ResultsView:
    def __init__(self, layout: Any, module: str) -> None:
        types = [f"vtkMRML{name}Node" for name in _TYPES]
        ours = dict.fromkeys(types, (results.MODULE_ATTRIBUTE, module))
        self.choice = NodeField("result", "Show", "Choose a result to show it in the views.", types, ours)
        self.headline = plain_label("The result in short.")
        self.headline.styleSheet = "font-weight: bold"
        self.notes = plain_label("What anyone who uses this result has to know.")
        self.table = slicer.qMRMLTableView()
        self.table.toolTip = "The figures. The table is also a node of the scene."
        self.table.setMinimumHeight(200)
        self.table.setMRMLScene(slicer.mrmlScene)
        self.reportButton = qt.QPushButton("Open the report")
        self.reportButton.toolTip = "Open the report in the web browser. It is saved with the scene."
        self.reportButton.connect("clicked()", self._open_report)
        self.exportButton = qt.QPushButton()
        self.exportButton.toolTip = "Write the result that is shown into the folder beside this button."
        self.exportButton.connect("clicked()", self._export)
        self.exported = plain_label("Where the export went, or why it failed.")
        self.folder = path_edit("folder")
        self.folder.toolTip = "Where exports go. Each gets a new name there, so nothing is replaced."
        self.folder.setCurrentPath(slicer.app.userSettings().value(EXPORT_FOLDER_SETTING) or "")

        _, rows = section(layout, "Results", "What this module has added to the scene.")
        rows.addRow("Show:", self.choice.widget)
        for widget in (self.headline, self.reportButton, self.table, self.notes):
            rows.addRow(widget)
        exporting = qt.QHBoxLayout()
        exporting.addWidget(self.exportButton)
        exporting.addWidget(self.folder, 1)
        rows.addRow(exporting)
        rows.addRow(self.exported)
        self.describe()

    def present(self, result: Any) -> None:
        """Show what a job returned: a node, or a `Result` whose first node leads."""
        nodes = list(result.nodes.values()) if isinstance(result, results.Result) else [result]
        leadingNode = shown_volume(nodes[0])
        self.choice.widget.setCurrentNodeID(leadingNode.GetID())
        charts = (node for node in nodes if node.IsA("vtkMRMLPlotChartNode"))
        if chartNode := next(charts, leadingNode.GetNodeReference(results.CHART_ROLE)):
            display.show(chartNode)

    def describe(self) -> None:
        node = self.choice.value()
        headline, notes = results.description_of(node) if node else ("", ())
        self.headline.text, self.notes.text = headline, "\n".join(f"• {note}" for note in notes)
        self.headline.visible, self.notes.visible = bool(headline), bool(notes)
        tableNode = node and (node if node.IsA("vtkMRMLTableNode") else node.GetNodeReference(results.TABLE_ROLE))
        self.table.setMRMLTableNode(tableNode)
        self.table.visible = bool(tableNode)
        self.reportButton.visible = bool(node and node.GetNodeReference(results.REPORT_ROLE))
        kind = exportable_as(node) if node else ""
        self.exportButton.text = f"Export to {kind}"
        self.exportButton.visible = self.folder.visible = bool(kind)
        self.exported.visible = False

    def _export(self) -> None:
        """The folder is asked for only while none is set."""
        title = "Folder for DoseReady's exports"
        folder = self.folder.currentPath or qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)
        if not folder:
            return
        self.folder.setCurrentPath(folder)
        slicer.app.userSettings().setValue(EXPORT_FOLDER_SETTING, folder)
        node = self.choice.value()
        try:
            with slicer.util.WaitCursor():
                path = free_path(node, Path(folder).expanduser())
                self.exported.text = " ".join([f"Wrote {path}.", *export(node, path)])
        except Exception as error:
            self.exported.text = explained(error)
        self.exported.visible = True

    def _open_report(self) -> None:
        try:
            path = open_report(self.choice.value().GetNodeReference(results.REPORT_ROLE))
            self.exported.text = f"If no browser shows the report, open {path}. It is there until Slicer ends."
        except Exception as error:
            self.exported.text = explained(error)
        self.exported.visible = True
