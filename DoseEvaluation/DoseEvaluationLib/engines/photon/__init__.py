"""The photon dose engine: collapsed cones on fans that diverge with the beam."""
