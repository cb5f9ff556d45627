"""Self-contained HTML pages. `page` and `charts` serve every command that writes one."""
