"""From a radar's own samples to range-Doppler maps, with a file for each maker's format."""
