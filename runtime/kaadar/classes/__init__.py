"""Learning classes on frozen features, in NumPy. Training and the device share all of it."""
