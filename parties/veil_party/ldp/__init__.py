"""Local differential privacy: each person's answers are randomised before anyone collects them."""
