"""scikit-learn estimators: the private ones, and the plain engines beneath them."""
