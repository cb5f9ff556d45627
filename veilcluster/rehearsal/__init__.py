"""Rehearsals: one person holds every table, plays every role and compares with the originals."""
