"""A site's way to the coordinator. It only ever dials out."""
