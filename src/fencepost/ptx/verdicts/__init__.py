"""PTX's own verdicts: which rule, how grave, and in what words."""
