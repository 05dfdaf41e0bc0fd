import compileall

from DoseReadyLib.caches import library_folders
from Testing.figures import ROOT, write_figures

# An installation has its bytecode, as the peers do. A checkout under PYTHONDONTWRITEBYTECODE would not.
for folder in (*library_folders(), ROOT / "CommandLine"):
    compileall.compile_dir(folder, quiet=1)
write_figures("benchmark")
