"""The commands of this package. Each imports PyTorch only once it runs, not for --help."""
