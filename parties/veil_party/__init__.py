"""A site: its table, the gate that guards it, and its part in a study."""
