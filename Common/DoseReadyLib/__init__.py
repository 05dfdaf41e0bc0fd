"""What DoseReady's modules share: images, geometry, files, DICOM, registration and phantoms."""

from DoseReadyLib.caches import prepare_caches

__version__ = "0.1.0"

prepare_caches()
