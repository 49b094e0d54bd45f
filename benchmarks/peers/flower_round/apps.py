"""Stock FedAvg with no training, at its cheapest: one flat array, and no torch for each message to import."""

import json
import time
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

client = ClientApp()
server = ServerApp()


@client.train()
def train(message, context):
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    # Sites differ, as real ones do. Flower's store would take equal chunks only once.
    changed = ArrayRecord([weights + np.float32(context.node_config["step"])])
    return Message(
        RecordDict({"arrays": changed, "metrics": MetricRecord({"num-examples": 1})}), reply_to=message
    )


@server.main()
def coordinate(grid, context):
    config, ends = context.run_config, []
    start = np.random.default_rng(0).standard_normal(config["values"], np.float32)
    result = FedAvg(fraction_evaluate=0, min_train_nodes=3, min_available_nodes=3).start(
        grid, ArrayRecord([start]), config["rounds"], evaluate_fn=lambda *_: ends.append(time.time())
    )
    rise = float((result.arrays.to_numpy_ndarrays()[0] - start).mean()) / config["rounds"]
    draft = Path(f"{config['out']}.draft")
    draft.write_text(json.dumps({"ends": ends[1:], "rise": rise}))
    draft.rename(config["out"])
