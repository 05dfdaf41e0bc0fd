"""What a mask is called after its file or node, whose name so often has the patient's in it."""

import re

UNNAMED = "Structure"
_ANATOMY = """
    [a-z]?[cgip]tv(?:[npm]|sb)? target tumou?r lesion boost cavity bed prv oar organs? roi mask contour ring shell
    body external outline skin couch table bolus support implant prosthesis metal marker fiducial pacemaker contrast
    air gas water fat adipose muscles? soft tissue blood cartilage marrow yellow red bon(?:es?|y) cortical spongy
    skeleton skull cranium mandible jaw maxilla teeth ribs? sternum clavicle scapula humerus spine vertebrae? sacrum
    pelvi[sc] ilium hips? fem(?:urs?|ora|oral) heads? neck tibia fibula legs? arms? brain stem cerebellum hippocampus
    pituitary optic chiasm n(?:e)?rves? nrv eyes? lens(?:es)? retina lacrimal cochleae? sinus(?:es)? oral lips? tongue
    parotids? submand(?:ibular)? gl(?:a)?nds? larynx pharynx constrictors? thyroid trachea bronch(?:us|i) airways?
    o?esophagus spinal cord canal cauda equina brachial plexus lungs? heart aorta vessels? chest wall breasts? liver
    stomach duodenum pancreas spleen gall kidneys? adrenal bowel bag colon sigmoid small large rectum anus anal bladder
    ureter urethra prostate seminal vesicles? penile bulb testis cervix uterus vagina ovary lymph nodes? ln
    edema oedema mass normal healthy thorax abdomen
"""
_QUALIFIERS = """
    left right lt rt [lr] (?:ipsi|contra)(?:lateral)? upper lower high mid low total both whole eval opt
    minus sub non not
"""
_PART = re.compile(rf"(?:{'|'.join(_ANATOMY.split())}){{1,3}}", re.IGNORECASE)
_QUALIFIER = re.compile("|".join(_QUALIFIERS.split()), re.IGNORECASE)
# A dose level or a count. Years, dates and patient numbers look otherwise.
_LEVEL = re.compile(r"\d{1,2}(\.\d{1,2})?|[3-8]\d\d0")
_UNIT = re.compile(r"c?gy|mm|cm", re.IGNORECASE)


def mask_name(stem: str) -> str:
    """The runs of words that belong to anatomy or radiotherapy: `Doe_0412_PTV_70` is `PTV_70`.

    All are kept, since the first may only be the study's site, as in `Prostate_Doe_Rectum`.
    """
    runs: list[list[re.Match[str]]] = [[]]
    for word in re.finditer(r"[^\W\d_]+|\d+(?:[-_. ]\d+)*", stem):
        run = runs[-1]
        follows_level = bool(run) and run[-1][0][0].isdigit()
        if (
            _PART.fullmatch(word[0])
            or _QUALIFIER.fullmatch(word[0])
            or (_has_part(run) and (_UNIT if follows_level else _LEVEL).fullmatch(word[0]))
        ):
            run.append(word)
        else:
            runs.append([])
    return "_".join(stem[run[0].start() : run[-1].end()] for run in runs if _has_part(run)) or UNNAMED


def _has_part(run: list[re.Match[str]]) -> bool:
    return any(_PART.fullmatch(word[0]) for word in run)
