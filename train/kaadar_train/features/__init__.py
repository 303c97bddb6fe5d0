"""The encoder: preprocessing, the feature network, and its training for maximum entropy."""
