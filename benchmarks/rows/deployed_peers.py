"""Flower and NVFLARE as deployed. Each gives a function that runs rounds on some number of float32 values."""

import json
import socket
from contextlib import ExitStack, contextmanager

import yaml
from peers.scoring import read_lines

from rows.environments import BENCHMARKS, environment_of
from rows.processes import run, running
from tests.deployment.cluster import free_port, until

RISE = 2
"""Of the weights in each round: the three sites add 1, 2 and 3."""

_LONGEST_S = 900


@contextmanager
def flower_deployment(folder):
    env, port = environment_of("flower", folder), free_port()
    address, certificate = f"127.0.0.1:{port}", folder / "link.crt"
    self_signed = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=link"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout link.key -out link.crt"
    run(f"{self_signed} {files}".split(), folder / "openssl.log")
    (folder / "flwr").mkdir()
    (folder / "flwr" / "config.toml").write_text(
        f'[superlink.fed]\naddress = "{address}"\nroot-certificates = "{certificate}"\n'
    )
    superlink = ["flower-superlink", "--host", "127.0.0.1", "--port", port, "--ssl-keyfile", "link.key"]
    superlink += ["--ssl-ca-certfile", certificate, "--ssl-certfile", certificate]
    with ExitStack() as started:
        link, coordinator = started.enter_context(
            running([*superlink, "--disable-runtime-dependency-installation"], folder / "link.log", env)
        )
        _await_listener(link, port)
        for step in (1, 2, 3):
            node = ["flower-supernode", "--superlink", address, "--root-certificates", certificate]
            node += ["--host", "127.0.0.1", "--port", free_port(), "--node-config", f"step={step}"]
            home = {"FLWR_HOME": str(folder / f"node-{step}")}
            started.enter_context(running(node, folder / f"node-{step}.log", env | home))

        def job(values, rounds):
            out, log = folder / f"{values}.json", folder / "run.log"
            config = f'values={values} rounds={rounds} out="{out}"'
            coordinator.take_peak_mb()
            run(["flwr", "run", BENCHMARKS / "peers" / "flower_round", "fed", "-c", config], log, env)
            assert "Successfully started" in log.read_text(), log.read_text()
            until(out.exists, _LONGEST_S)
            return json.loads(out.read_bytes()) | {"peak_mb": coordinator.take_peak_mb()}

        yield job


@contextmanager
def nvflare_deployment(folder):
    env, port = environment_of("nvflare", folder), free_port()
    sites, admin = [f"site-{number}" for number in (1, 2, 3)], "admin@example.org"
    parties = [
        {"name": "localhost", "type": "server", "fed_learn_port": port},
        *({"name": site, "type": "client"} for site in sites),
        {"name": admin, "type": "admin", "role": "project_admin"},
    ]
    builders = ["workspace.Workspace", "static_file.StaticFile", "cert.Cert", "signature.Signature"]
    project = {
        "api_version": 3,
        "name": "round",
        "description": "",
        "participants": [party | {"org": "example"} for party in parties],
        "builders": [{"path": f"nvflare.lighter.impl.{builder}Builder"} for builder in builders],
    }
    (folder / "project.yml").write_text(yaml.safe_dump(project))
    run(["nvflare", "provision", "-p", "project.yml", "-w", "kits"], folder / "provision.log", env)
    kits = folder / "kits" / "round" / "prod_00"
    with ExitStack() as started:

        def start(name):
            # Without the watchdog of start.sh, which would leave this process's family.
            command = ["bash", kits / name / "startup" / "sub_start.sh", "--once"]
            return started.enter_context(running(command, folder / f"{name}.log", env))

        server, coordinator = start("localhost")
        _await_listener(server, port)
        for site in sites:
            start(site)
        until(lambda: all("Successfully registered" in (folder / f"{s}.log").read_text() for s in sites))

        def job(values, rounds):
            (work := folder / str(values)).mkdir()
            program = ["python", "-m", "peers.nvflare_job"]
            # A round ends when the last site has received the next one's weights.
            run([*program, "export", work, len(sites), rounds + 1, values], work / "export.log", env)
            coordinator.take_peak_mb()
            assert not run(
                [*program, "submit", work, kits / admin], work / "job.log", env, _LONGEST_S
            ).stopped
            entries = sorted(read_lines(work / "rounds.jsonl"), key=lambda entry: entry["received_at"])
            assert len(entries) == len(sites) * (rounds + 1)
            return {
                "ends": list({entry["round"]: entry["received_at"] for entry in entries}.values())[1:],
                "rise": (entries[-1]["last_weight"] - entries[0]["last_weight"]) / rounds,
                "peak_mb": coordinator.take_peak_mb(),
            }

        yield job


def _await_listener(process, port):
    def is_listening():
        assert process.poll() is None, "the server has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    until(is_listening)
