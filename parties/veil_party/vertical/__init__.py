"""Vertically split tables: the parties hold different columns about the same people."""
