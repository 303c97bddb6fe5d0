"""Motion as Doppler and range profiles over time, and the repetitions in a recording of it."""
