"""The names of MR contrasts. In a cohort, a contrast's file is `mr_<name>`."""

T1 = "t1"
T2 = "t2"
IN_PHASE = "in-phase"
OPPOSED_PHASE = "opposed-phase"
FAT = "fat"
WATER = "water"
UTE1 = "ute1"
"""The ultrashort echo, at which cortical bone still gives signal."""
UTE2 = "ute2"
"""The later echo of the same acquisition, with fat and water in phase."""

DIXON = (IN_PHASE, OPPOSED_PHASE, FAT, WATER)
DUAL_UTE = (UTE1, UTE2)
ACQUISITIONS = ((T1,), (T2,), DIXON, DUAL_UTE)
"""The contrasts of one acquisition share one intensity scale, so their ratios have a meaning."""
CONTRASTS = (T1, T2, *DIXON, *DUAL_UTE)


def file_stem(contrast: str) -> str:
    return f"mr_{contrast}"
