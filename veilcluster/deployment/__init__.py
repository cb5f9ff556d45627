"""The work behind the commands that run a study between real organisations."""
