"""Reasoning from figures that were already released. None of it costs budget."""
