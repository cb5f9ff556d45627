"""The steps of the pipeline. None sees a row: they ask the budget, and reason from noisy sums."""
