"""Training across slow or distant links, between Ray nodes that each have a network namespace and a core."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import psutil

import w2v
from benchmarks.bench import Bench
from w2v.cluster.connection import private_environment
from w2v.cluster.ray_internals import STAY_ON_LOOPBACK
from w2v.errors import SettingsError, W2VError

SUBNET = "192.0.2"  # reserved for examples, so that it is nobody's address
HEAD = f"{SUBNET}.1:6379"
LOOPBACK_ONLY = {*STAY_ON_LOOPBACK, "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"}
RECOVERY_SECONDS = 300
"""The time allowed for the run that loses a node, beyond twice the unbroken run's."""


class Host:
    """A simulated machine: a network and a process namespace, which end when this process does."""

    def __init__(self, environment: dict[str, str], core: int | None) -> None:
        """A host that has a `core` runs its programs there, and they see only each other."""
        # The shell is process 1 in there: it reaps orphans, and exits when its input closes.
        hold = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "sh", "-c", "echo; cat; exit"]
        self.environment = environment
        self._holder = subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not (self._holder.stdout and self._holder.stdout.readline()):
            raise W2VError("benchmark.kind=network is not allowed to make namespaces here.")
        (self.init,) = psutil.Process(self._holder.pid).children()
        self.enter = ["nsenter", f"--target={self.init.pid}", "--net"]
        if core is not None:
            self.enter += ["--pid", "--mount", "--wd", "taskset", "--cpu-list", str(core)]

    def run(self, line: str, program: tuple[str, ...] = ()) -> str:
        """Run `program` with the words of `line` on this host, and return its output."""
        command = [*program, *line.split()]
        with tempfile.TemporaryFile("w+") as output:  # a daemon would keep a pipe open
            done = subprocess.run([*self.enter, *command], env=self.environment, stdout=output, stderr=output)
            output.seek(0)
            if done.returncode:
                raise W2VError(f"`{' '.join(command)}` failed: {output.read().strip()}")
            return output.read()

    def kill(self) -> None:
        """When process 1 exits, the kernel sends SIGKILL to every other process of its namespace."""
        if self._holder.returncode is None:
            self._holder.communicate()


class Network:
    """Ray nodes, each joined to one bridge by a veth link. The first is the head."""

    def __init__(self, stack: ExitStack, environment: dict[str, str]) -> None:
        self.stack, self.environment = stack, environment
        self.nodes: dict[str, Host] = {}
        """The nodes, by the name of their port on the bridge."""
        self._ports = self._bytes_of_lost_nodes = 0
        self._filters: list[subprocess.Popen[bytes]] = []
        self.switch = self._host(core=None)  # it names the nodes by their process ids
        self.switch.run("ip link add name bridge0 up type bridge")
        stack.callback(self._end_filters)

    def add_node(self, megabits: int) -> Host:
        """Start a Ray node with one core, behind a link of `megabits` a second."""
        self._ports += 1
        cores = sorted(os.sched_getaffinity(0))
        node = self._host(cores[len(self.nodes) % len(cores)])
        port = f"port{self._ports}"
        address = f"{SUBNET}.{self._ports}"
        self.nodes[port] = node
        self.switch.run(
            f"ip link add name {port} up master bridge0 type veth peer eth0 netns {node.init.pid}"
        )
        for line in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            node.run(f"ip {line}")
        # With one folder for all, each node would forward every node's logs to the driver.
        node.run("-t tmpfs ray", ("mount", "--target", self.environment["RAY_TMPDIR"]))
        self.limit(megabits)
        role = "--head --include-dashboard=false" if self._ports == 1 else f"--address={HEAD}"
        size = f"--num-cpus=1 --num-gpus=0 --object-store-memory={1 << 29}"
        node.run(
            f"start {role} {size} --node-ip-address={address}", (sys.executable, "-m", "ray.scripts.scripts")
        )
        return node

    def lose_node(self) -> None:
        """Kill the last node as a power cut would: its link goes first, so no connection is closed."""
        port = list(self.nodes)[-1]
        self.switch.run(f"ip link set {port} down")
        self._bytes_of_lost_nodes += self._bytes_from(port)
        self.nodes.pop(port).kill()

    def limit(self, megabits: int) -> None:
        """Limit every link to `megabits` a second in each direction.

        A burst is a millisecond's worth of bytes, and at least the largest packet.
        """
        bucket = f"root tbf rate {megabits}mbit burst {max(megabits * 125, 1 << 17)} latency 100ms"
        for port, node in self.nodes.items():
            self.switch.run(f"tc qdisc replace dev {port} {bucket}")
            node.run(f"tc qdisc replace dev eth0 {bucket}")

    def delay(self, milliseconds: float) -> None:
        """Delay every packet to or from each node but the head, with `wirefilter` between two taps.

        That needs no `netem` in the kernel.
        """
        self._end_filters()
        for port in list(self.nodes)[1:]:
            inner, outer, bridge = f"{port}in", f"{port}out", f"{port}bridge"
            if milliseconds and bridge not in self.switch.run("ip link show"):
                self.switch.run(f"ip link add name {bridge} up type bridge")
                for tap, master in ((inner, "bridge0"), (outer, bridge)):
                    self.switch.run(f"ip tuntap add {tap} mode tap")
                    self.switch.run(f"ip link set dev {tap} up master {master} txqueuelen 10000")
            if milliseconds:
                self._start_filter(inner, outer, milliseconds)
            self.switch.run(f"ip link set {port} master {bridge if milliseconds else 'bridge0'}")

    def delaying_cpu_seconds(self) -> float:
        """The CPU time that the programs of `delay` have taken so far."""
        return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in self._filters)

    def bytes_crossed(self) -> int:
        """The bytes that all nodes have sent, with headers and Ray's own traffic. Each counts once."""
        return self._bytes_of_lost_nodes + sum(map(self._bytes_from, self.nodes))

    def _bytes_from(self, port: str) -> int:
        counters = Path(f"/proc/{self.switch.init.pid}/net/dev").read_text()
        return int(counters.split(f"{port}:")[1].split()[0])

    def _start_filter(self, first_tap: str, second_tap: str, milliseconds: float) -> None:
        """Join two taps through `wirefilter`. With pipes in place of vde's switches, it would deadlock."""
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="w2v-")))

        def start(line: str) -> None:
            command = [*self.switch.enter, *line.split()]  # it runs until its input closes
            self._filters.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL))

        for tap in (first_tap, second_tap):
            start(f"vde_switch --hub --tap {tap} --sock {folder / tap}")
            while self._filters[-1].poll() is None and not (folder / tap / "ctl").exists():
                time.sleep(0.01)
        start(f"wirefilter -d {milliseconds} -v {folder / first_tap}:{folder / second_tap}")

    def _end_filters(self) -> None:
        for process in self._filters:
            process.kill()
            process.communicate()
        self._filters.clear()

    def _host(self, core: int | None) -> Host:
        host = Host(self.environment, core)
        self.stack.callback(host.kill)
        return host


def across_links(bench: Bench) -> Iterator[dict[str, Any]]:
    """Train on the head alone, on all nodes over each kind of link, and while a node is lost halfway."""
    bandwidths, delays = bench.options.megabits, bench.options.delay_ms
    if min(delays, default=-1) < 0:
        raise SettingsError(f"benchmark.delay_ms={list(delays)} must be one or more delays of at least 0")
    _check_isolated(("wirefilter", "vde_switch") if any(delays) else ())
    if min(bandwidths, default=0) < 1:
        raise SettingsError(f"benchmark.megabits={list(bandwidths)} must be one or more rates of at least 1")
    bench.corpus  # noqa: B018  # encoded beforehand, so that no run's bytes include that
    with ExitStack() as stack:
        servers, _ = stack.enter_context(private_environment())
        logs = stack.enter_context(tempfile.TemporaryDirectory(prefix="w2v-"))  # short, for Ray's sockets
        ray_variables = {"RAY_AUTH_MODE": "token", "RAY_TMPDIR": logs, "RAY_worker_niceness": "0"}
        variables = {
            k: v for k, v in (os.environ | servers | ray_variables).items() if k not in LOOPBACK_ONLY
        }
        network = Network(stack, variables)
        head = network.add_node(bandwidths[0])
        joining = [f"{name}={variables[name]}" for name in ("RAY_AUTH_TOKEN_PATH", *ray_variables)]
        launcher = [*head.enter, "env", *(f"--unset={name}" for name in LOOPBACK_ONLY), *joining]

        def train(folder: Path, *deadline: str, nodes: int = bench.options.nodes) -> dict[str, Any]:
            layout = {"train.workers": nodes, "train.threads": 1, "train.device": "cpu"}
            before, delaying_before = network.bytes_crossed(), network.delaying_cpu_seconds()
            changes = layout | {"ray.address": HEAD, "run.dir": folder}
            row = bench.train(changes, launcher=[*launcher, *deadline])
            return {
                "nodes": nodes,
                "link_bytes": network.bytes_crossed() - before,
                "delaying_cpu_seconds": network.delaying_cpu_seconds() - delaying_before,
                "round_tokens": w2v.load(folder).info["settings"]["train"]["round_tokens"],
            } | row

        # The head also runs the driver and Ray's servers. It is the slowest node, and sets the pace.
        yield {"run": "the head alone"} | train(bench.scratch / "alone", nodes=1)
        for _ in range(bench.options.nodes - 1):
            network.add_node(bandwidths[0])
        for index, (delay, megabits) in enumerate(product(delays, bandwidths)):
            network.limit(megabits)
            network.delay(delay)
            link = {"megabits": megabits, "delay_ms": delay}
            unbroken_folder = bench.scratch / f"whole-{index}"
            unbroken = train(unbroken_folder)
            yield {"run": f"{megabits} Mbit/s, {delay:g} ms"} | link | unbroken

        network.delay(0)
        broken_folder = bench.scratch / "broken"
        halfway = network.bytes_crossed() + unbroken["link_bytes"] // 2
        seconds = RECOVERY_SECONDS + 2 * unbroken["total_seconds"]
        pool = ThreadPoolExecutor(1)
        running = pool.submit(train, broken_folder, "timeout", "--verbose", "--signal=KILL", str(seconds))
        while not running.done() and network.bytes_crossed() < halfway:
            wait([running], 0.05)
        killed = not running.done()
        if killed:
            network.lose_node()
            network.add_node(megabits)
        row = {"run": f"{megabits} Mbit/s, a node lost", "killed": killed}
        try:
            row |= {"finished": True} | running.result()
            row["same_bits"] = w2v.load(broken_folder).W.tobytes() == w2v.load(unbroken_folder).W.tobytes()
        except W2VError as error:
            row |= {"finished": False, "error": str(error).splitlines()[-1]}
        yield row


def _check_isolated(more_tools: tuple[str, ...]) -> None:
    """Refuse to run on a real network, since Ray's servers listen on every interface and links are cut."""
    missing = [
        tool for tool in ("ip", "tc", "unshare", "nsenter", "taskset", *more_tools) if not shutil.which(tool)
    ]
    if missing or os.geteuid() != 0:
        lacks = ", ".join(missing) or "root"
        raise SettingsError(
            f"benchmark.kind=network needs root, iproute2, util-linux and for delays vde2. It lacks {lacks}."
        )
    up = [name for name, state in psutil.net_if_stats().items() if state.isup and name != "lo"]
    if up:
        raise SettingsError(
            f"benchmark.kind=network runs only where there is no route out, and {up[0]} is up. "
            "Put `unshare --net` before the command."
        )
