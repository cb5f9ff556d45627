"""The coordinator: it relays sealed messages and clusters masked points on Ray."""
