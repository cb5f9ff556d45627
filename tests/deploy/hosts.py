"""Stand-ins for machines: namespaces without a route out, which end with the test's process."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from pathlib import Path

import pytest

PATIENCE = 240  # seconds after which a test counts as hung
UNSHARE = ["unshare", "--net", "--mount-proc", "--pid", "--fork", "--kill-child"]
NAME_SERVER = "10.77.0.53"  # an address of the switch that no host has a route to
LISTENING = "0A"


class Host:
    """Its first process waits on a pipe. When that closes, the kernel ends all the others."""

    def __init__(self, folder):
        self.folder, self.addresses, self._commands = folder, {}, []
        folder.mkdir()
        self._holder = subprocess.Popen(
            [*UNSHARE, "sh", "-c", "ip link set lo up && echo && read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline()
        self.pid = self._holder.pid
        namespace = Path(f"/proc/{self.pid}/ns/net")
        self.namespace = namespace.readlink()
        self._kept = namespace.open("rb")  # or another test's namespace may get its number

    def close(self):
        self._holder.communicate()
        for command in self._commands:
            command.wait()
        with self._kept:
            assert not self.processes()

    def start(self, arguments, cwd=None, environment=None, **options):
        """What it prints goes to `log`."""
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount"]
        enter += [f"--pid=/proc/{self.pid}/ns/pid_for_children", "env", f"-C{cwd or self.folder}"]
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        plain = {"PATH": path, "HOME": self.folder, "TMPDIR": self.folder, "OMP_NUM_THREADS": "1"}
        plain["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
        with (self.folder / "log").open("a") as log:
            self._commands.append(
                subprocess.Popen(
                    [*enter, *arguments],
                    env=plain | (environment or {}),
                    stdout=log,
                    stderr=log,
                    **options,
                )
            )
        return self._commands[-1]

    def run(self, *arguments, status=0, **options):
        assert self.start(arguments, **options).wait(PATIENCE) == status, self.log()

    def log(self):
        return (self.folder / "log").read_text()

    def attempts_to_leave(self):
        """The kernel counts each connection and packet for which it had no route."""
        names, values = map(str.split, self._network("snmp")[:2])
        sixth = dict(map(str.split, self._network("snmp6")))
        return int(values[names.index("OutNoRoutes")]) + int(sixth.get("Ip6OutNoRoutes", 0))

    def listeners(self):
        found = set()
        for line in self._network("tcp")[1:] + self._network("tcp6")[1:]:
            _, local, _, state, *_ = line.split()
            words, port = local.split(":")
            address = ip_address(
                b"".join(
                    int(words[start : start + 8], 16).to_bytes(4, sys.byteorder)
                    for start in range(0, len(words), 8)
                )
            )
            if state == LISTENING:
                found.add((str(getattr(address, "ipv4_mapped", None) or address), int(port, 16)))
        return found

    def processes(self):
        """The live ones in its network namespace, whoever started them."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "ns" / "net").readlink() == self.namespace:
                    found.append((process / "cmdline").read_text().replace("\0", " ").strip())
            except OSError:
                continue
        return found

    def _network(self, name):
        path = Path(f"/proc/{self.pid}/net/{name}")
        return path.read_text().splitlines() if path.exists() else []


def terminate(command):
    """Send SIGTERM to a command of a host: nsenter, its parent, would not pass it on."""
    child = subprocess.check_output(["pgrep", "--parent", str(command.pid)])
    os.kill(int(child), signal.SIGTERM)


@contextmanager
def machines(networks_of):
    """Yield a host for each name, plugged into the networks that it lists."""
    tools = all(map(shutil.which, ("ip", "unshare", "nsenter", "setpriv", "pgrep")))
    if not tools or os.geteuid() or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("needs root, namespaces, iproute2, procps and util-linux")
    with ExitStack() as stack:
        # Short, since Ray's sockets go inside.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="net", dir="/tmp")))
        hosts = {}
        for number, name in enumerate(("switch", *networks_of)):
            hosts[name] = Host(folder / str(number))
            stack.callback(hosts[name].close)
        switch = hosts.pop("switch")
        _plug_in(switch, hosts, networks_of)
        for host in hosts.values():
            _give_names(host, hosts)
        yield hosts


def _plug_in(switch, hosts, networks_of):
    switch.run("ip", "address", "add", NAME_SERVER, "dev", "lo")
    networks = sorted({network for listed in networks_of.values() for network in listed})
    for subnet, network in enumerate(networks, 1):
        switch.run("ip", "link", "add", network, "up", "type", "bridge")
        for number, (name, host) in enumerate(hosts.items(), 1):
            if network in networks_of[name]:
                host.addresses[network], port = f"10.77.{subnet}.{number}", f"{network}{number}"
                ends = f"{port} netns {switch.pid} type veth peer {network} netns {host.pid}"
                subprocess.run(["ip", "link", "add", *ends.split()], check=True)
                switch.run("ip", "link", "set", port, "master", network, "up")
                host.run("ip", "address", "add", f"{host.addresses[network]}/24", "dev", network)
                host.run("ip", "link", "set", network, "up")


def _give_names(host, hosts):
    """As in Compose, a host knows the names of those with which it shares a network."""
    names = [f"127.0.0.1 localhost {socket.gethostname()}"]
    for name, other in hosts.items():
        names += [f"{at} {name}" for net, at in other.addresses.items() if net in host.addresses]
    for file, lines in (("hosts", names), ("resolv.conf", [f"nameserver {NAME_SERVER}"])):
        (host.folder / file).write_text("\n".join([*lines, ""]))
        host.run("mount", "--bind", file, f"/etc/{file}")
