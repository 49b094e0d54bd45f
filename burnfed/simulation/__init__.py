"""A researcher: splits, phantoms, engines and comparisons."""
