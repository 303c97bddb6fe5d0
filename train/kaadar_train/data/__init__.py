"""The data of a new model: gathering it, holding some out, and distorting the rest."""
