"""The live page, in a process of its own, so that neither learning nor a browser delays a frame."""
