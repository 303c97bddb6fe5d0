"""The encoder's graph, from a network in PyTorch. Nothing else here needs PyTorch."""
