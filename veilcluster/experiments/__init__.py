"""The experiments of the two published methods, run on the product's own pipeline."""
