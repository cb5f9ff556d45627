"""The Compose file, read as Compose reads it."""

import re
from pathlib import Path

import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
VARIABLES = {"RAY_AUTH_TOKEN": "0123456789abcdef" * 4, "RAY_CPUS": "1", "VEIL_USER": "1000"}
NO_PRIVILEGES = ["setpriv", "--bounding-set=-all", "--no-new-privs"]


def services():
    text = (DEPLOY / "compose.yaml").read_text()
    filled = re.sub(r"\$\{(\w+)[^}]*\}", lambda match: VARIABLES[match[1]], text)
    return yaml.safe_load(filled)["services"]


def start(host, service, project, environment=None, **options):
    """Run a service's command without privileges, with its volumes' paths in `project`."""
    mounts = {}
    for volume in service.get("volumes", ()):
        outside, inside, *_ = volume.split(":")
        mounts[inside] = project / outside
    words = [*service.get("entrypoint", ["veilcluster"]), *service.get("command", ())]
    return host.start(
        [*NO_PRIVILEGES, *(mounts.get(word, word) for word in words)],
        mounts.get("/work"),
        service.get("environment", {}) | (environment or {}),
        **options,
    )
