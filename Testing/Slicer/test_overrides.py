"""Density overrides on their way through segmentation nodes."""

import dataclasses

from DoseReadyLib import files
from DoseReadyLib.scene.segments import add_segmentation, own_structures
from DoseReadyLib.structures import Override, StructureSet
from Testing.DoseEvaluation.materials.cases import slab
from Testing.DoseEvaluation.protons.phantoms import ball, limb
from Testing.Slicer.stand_ins.slicer_rt import import_structures

BOLUS = {"kind": "BOLUS", "number": 7, "override": Override(1.19, None, None, 74.0, (1, 6), (0.25, 0.75), "PMMA")}


def test_type_number_and_override_come_back_from_our_nodes_and_from_slicer_rts(tmp_path):
    contours = StructureSet((slab("Bolus", (-5, 0), **BOLUS),))
    masks = StructureSet((dataclasses.replace(ball(limb()), **BOLUS),))
    files.write_structures(contours, tmp_path / "rs.dcm")
    nodes = [add_segmentation(contours, "Contours"), add_segmentation(masks, "Masks")]
    for node in (*nodes, import_structures(tmp_path / "rs.dcm")):
        (found,) = own_structures(node, "structures").structures
        assert {name: getattr(found, name) for name in BOLUS} == BOLUS
