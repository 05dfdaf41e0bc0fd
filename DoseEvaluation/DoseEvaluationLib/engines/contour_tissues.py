"""Which tissue a contour stands for, by its type and by the names that clinics use. Densities are ICRU 46's."""

import re
from dataclasses import dataclass

from DoseReadyLib.structures import Structure


@dataclass(frozen=True)
class ContourTissue:
    name: str
    density_g_cm3: float
    pattern: str = ""
    """Matches a name in lower case whose words are set apart by blanks."""


SKULL = ContourTissue("cranium", 1.61, r"\b(skull|crani(um|al bones?)|calvari\w+|sch(ä|ae)del\w*)\b")
WATER = ContourTissue("water", 1.0)
TUMOUR = ContourTissue("tumour, as water", 1.0)
LUNG = ContourTissue("inflated lung", 0.26, r"\b([lr]t?)?(lung(s|e|en)?|poumons?|pulm[oó]n(es)?|polmon[ei]|pulmo)\b")
BRAIN = ContourTissue("brain", 1.04, r"^(whole |normal |healthy )?(brain|cerebrum|gehirn|hirn|cerveau|enc[eé]phale)$")
TISSUES_BY_PRECEDENCE = (
    ContourTissue("cortical bone", 1.92, r"\bcortical bone|\bbone cortical"),
    ContourTissue("mandible", 1.68, r"\b(mandib\w+|jaw|unterkiefer)\b"),
    SKULL,
    ContourTissue("rib", 1.41, r"\b(ribs?|rippen?)\b"),
    ContourTissue(
        "bone with its marrow",
        1.33,
        r"\b(bon(es?|y)|knochen|skeleton|fem(ur|ora|oral)?( ?heads?)?s?|femurkopf|humer(us|al)|vertebra\w*|vb|sternum"
        r"|sacrum|ilium|ischium|pubis|clavic\w+|scapula|tibia|fibula)\b",
    ),
    TUMOUR,
    ContourTissue(
        "air", 0.0012, r"\b(air|gas|luft|trachea|(max\w*|frontal|sphenoid\w*) sinus\w*|sinus (max|front|sphen)\w*)\b"
    ),
    LUNG,
    BRAIN,
)
_BODY = re.compile(r"(body|external|patient|outer contour|body contour|outline|k(ö|oe)rper|au(ß|ss)enkontur)")
_HELPER = re.compile(
    r"^([avn]|ln) |\b([a-z]?[cgip]tv[a-z]?|prv|opt\w*|ring|shell|avoid\w*|exp\w*|margin|mm|cm|gy|wall|marrow"
    r"|canal|cord|plexus|arter\w+|veins?|vessels?|nerves?|nodes?|ln|muscles?|artifacts?|artefacts?|non|not)\b"
)
_SUBTRACTED = re.compile(r"(\s-\s?|\bminus\b|\bsub\b|-(?=\s*[cgip]tv)).*", re.IGNORECASE)
_TARGET_KINDS = ("PTV", "CTV", "GTV")
_NO_TISSUE_KINDS = ("EXTERNAL", "SUPPORT", "FIXATION", "BOLUS", "DOSE_REGION", "TREATED_VOLUME", "IRRAD_VOLUME")


def tissue_of(structure: Structure) -> ContourTissue | None:
    """So "Lungs - GTV" is lung; "PTV_lung", "Lung PRV" and "Body - lungs" are not."""
    words = _words(structure.name.replace("_", " "))
    if structure.kind in _NO_TISSUE_KINDS or "+" in structure.name or _BODY.match(words):
        return None
    if re.match(r"i?gtv", words):
        return TUMOUR
    if structure.kind in _TARGET_KINDS or _HELPER.search(words):
        return None
    return next((one for one in TISSUES_BY_PRECEDENCE if one.pattern and re.search(one.pattern, words)), None)


def is_named_as_body(structure: Structure) -> bool:
    return bool(_BODY.fullmatch(_words(structure.name, keep_subtracted=True)))


def _words(name: str, keep_subtracted: bool = False) -> str:
    name = name if keep_subtracted else _SUBTRACTED.sub("", name)
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
