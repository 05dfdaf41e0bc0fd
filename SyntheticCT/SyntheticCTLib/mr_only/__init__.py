"""What a patient without a CT needs besides dose: set-up DRRs, PET attenuation, true geometry, a first-day check."""
