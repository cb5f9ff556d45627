"""The binary particle swarm, which selects columns and components from noisy figures."""
