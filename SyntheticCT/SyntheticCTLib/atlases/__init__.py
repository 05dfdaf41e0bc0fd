"""What the atlas methods share: the store of atlases, their registration to a patient, and their votes."""
