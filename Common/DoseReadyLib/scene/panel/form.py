"""One job's inputs and settings, which become the arguments of one method of the logic."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, get_type_hints

import ctk
import qt

from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.labels import label_for
from DoseReadyLib.scene.panel.fields import Field
from DoseReadyLib.scene.panel.setting_fields import SettingField
from DoseReadyLib.settings import Description, Settings

Arguments = dict[str, Any]
MOST_SETTINGS_UNFOLDED = 6


def section(layout: Any, title: str, tip: str) -> tuple[Any, Any]:
    """A collapsible section at the end of `layout`, and its own form layout."""
    button = ctk.ctkCollapsibleButton()
    button.text, button.toolTip = title, tip
    rows = qt.QFormLayout(button)
    rows.setFieldGrowthPolicy(qt.QFormLayout.AllNonFixedFieldsGrow)
    layout.addWidget(button)
    return button, rows


def plain_label(tip: str) -> Any:
    """Names of nodes and structures land in these, and must not be taken for markup."""
    label = qt.QLabel()
    label.setTextFormat(qt.Qt.PlainText)
    label.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
    label.wordWrap, label.toolTip = True, tip
    return label


class Form:
    def __init__(
        self,
        method: str,
        title: str,
        purpose: str,
        inputs: Sequence[Field],
        settings: Sequence[type[Settings]],
        combine: Callable[[Arguments], Arguments] = dict,
        changed: Mapping[str, Description | None] | None = None,
    ) -> None:
        """An input with a setting's name takes that setting's place.

        `combine` turns the fields' values into the method's arguments, or raises InputError to say what is amiss.
        `changed` describes some settings anew, or leaves them out.
        """
        self.method, self.title = method, title
        self._settings, self._combine = settings, combine
        self.fields = {field.name: field for field in inputs}
        offered = [(changed or {}).get(d.name, d) for kind in settings for d in kind.describe()]
        descriptions = [d for d in offered if d and d.name not in self.fields]
        self.fields |= {description.name: SettingField(description) for description in descriptions}
        usual = [self.fields[d.name] for d in descriptions if not d.advanced]
        rare = [f for f in inputs if f.folded] + [self.fields[d.name] for d in descriptions if d.advanced]
        groups = {name: group for kind in settings for name, group in _groups(kind)}

        self.widget = qt.QWidget()
        layout = qt.QVBoxLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        introduction = plain_label("What this job does.")
        introduction.text = purpose
        layout.addWidget(introduction)
        _add_section(layout, "Inputs", "What the job works on.", [f for f in inputs if not f.folded], False, {})
        _add_section(
            layout, "Settings", "The defaults suit most cases.", usual, len(usual) > MOST_SETTINGS_UNFOLDED, groups
        )
        _add_section(layout, "Advanced", "Inputs and settings that are seldom needed.", rare, True, groups)

    def arguments(self) -> Arguments:
        """Raises InputError with the reason while the form is not usable."""
        values = {name: field.value() for name, field in self.fields.items()}
        if missing := [field.label for name, field in self.fields.items() if field.required and not values[name]]:
            raise InputError(f"Choose: {', '.join(missing)}.")
        given = {name: value for name, value in values.items() if value is not None}
        for kind in self._settings:
            kind.from_values({d.name: given[d.name] for d in kind.describe() if d.name in given})
        return self._combine(given)

    def store(self, parameterNode: Any) -> None:
        for name, field in self.fields.items():
            field.store(parameterNode, f"{self.method}.{name}")

    def load(self, parameterNode: Any) -> None:
        for name, field in self.fields.items():
            field.load(parameterNode, f"{self.method}.{name}")


def _groups(kind: type[Settings], title: str = "") -> Iterator[tuple[str, str]]:
    """Each setting's name, with that of the innermost group that it is nested in."""
    for field in dataclasses.fields(kind):
        if field.metadata:
            yield field.name, title
        else:
            yield from _groups(get_type_hints(kind)[field.name], label_for(field.name))


def _add_section(
    layout: Any, title: str, tip: str, fields: Sequence[Field], collapsed: bool, groups: Mapping[str, str]
) -> None:
    """A long one gets a heading over each group."""
    if not fields:
        return
    button, rows = section(layout, title, tip)
    grouped: dict[str, list[Field]] = {"": []}
    for field in fields:
        grouped.setdefault(groups.get(field.name, "") if len(fields) > MOST_SETTINGS_UNFOLDED else "", []).append(field)
    for heading, members in grouped.items():
        if heading:
            rows.addRow(qt.QLabel(f"<b>{heading}</b>"))
        for field in members:
            label = qt.QLabel(f"{field.label}:")
            label.toolTip = field.widget.toolTip
            rows.addRow(label, field.widget)
    button.collapsed = collapsed
