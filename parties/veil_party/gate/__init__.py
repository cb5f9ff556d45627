"""The only code that turns a site's rows into outgoing numbers.

To check the guarantee, read `gate.py`, then `grid.py` and `noise.py`. Of `queries.py` it needs one
thing only: a row's cell and vector depend on that row and the query alone.
"""
