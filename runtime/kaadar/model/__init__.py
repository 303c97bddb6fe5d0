"""An exported model: from inputs to scores, and nothing else."""
