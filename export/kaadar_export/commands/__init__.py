"""The commands of this package. Each imports what is heavy only once it runs, not for --help."""
