"""Before a study: drafting its file, and checking a site's table against it."""
