"""Stock FedAvg in Flower's Ray simulation, with an actor on each core. It runs the job in a folder."""

import json
import os
from functools import cache
from pathlib import Path

import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

from peers import training
from peers.scoring import Curve, dice

client = ClientApp()


@cache
def _network(folder):
    return training.build(training.load_job(folder))


@client.train()
def train(message, context):
    config = message.content["config"]
    job, network = training.load_job(config["folder"]), _network(config["folder"])
    network.load_state_dict(message.content["arrays"].to_torch_state_dict())
    photos = training.train(network, job, context.node_config["partition-id"], config["server-round"])
    content = {"arrays": ArrayRecord(network.state_dict()), "metrics": MetricRecord({"num-examples": photos})}
    return Message(RecordDict(content), reply_to=message)


class _RaceOver(Exception):
    pass


class _CountingFedAvg(FedAvg):
    bytes_up = photos = 0

    def aggregate_train(self, server_round, replies):
        for reply in (replies := list(replies)):
            assert not reply.has_error(), reply.error.reason
            self.bytes_up += reply.content["arrays"].count_bytes()
            self.photos += reply.content["metrics"]["num-examples"]
        return super().aggregate_train(server_round, replies)


def _coordinate(grid, folder):
    job = training.load_job(str(folder))
    network, sites = training.starting_network(job), len(job.sites)
    strategy = _CountingFedAvg(fraction_evaluate=0, min_train_nodes=sites, min_available_nodes=sites)
    curve = Curve(Path(job.race["curve"])) if job.race else None

    def score(arrays):
        network.load_state_dict(arrays.to_torch_state_dict())
        found, labels = training.predictions(network, job), [label for _, label in job.test]
        return (
            dice(found, labels) if job.model == "unet" else sum(map(int.__eq__, found, labels)) / len(labels)
        )

    def after_round(number, arrays):
        if curve and number:
            point = curve.add(number, strategy.bytes_up, lambda: score(arrays))
            if point["dice"] >= job.race["dice"] or point["cpu_s"] >= job.race["cpu_s"]:
                raise _RaceOver

    config = ConfigRecord({"folder": str(folder)})
    try:
        result = strategy.start(
            grid, ArrayRecord(network.state_dict()), job.rounds, 1e6, config, evaluate_fn=after_round
        )
    except _RaceOver:
        return
    (folder / "result.json").write_text(
        json.dumps({"score": score(result.arrays), "photos": strategy.photos})
    )
    torch.save({"model": network.state_dict()}, folder / "model.pt")


def simulate():
    from flwr.simulation import run_simulation

    folder, server = Path.cwd(), ServerApp()
    server.main()(lambda grid, context: _coordinate(grid, folder))
    ray = {"num_cpus": len(os.sched_getaffinity(0)), "include_dashboard": False}
    backend = {"init_args": ray, "client_resources": {"num_cpus": 1, "num_gpus": 0}}
    run_simulation(server, client, len(training.load_job(str(folder)).sites), backend_config=backend)
