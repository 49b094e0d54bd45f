"""An NVFLARE site. It trains on the job in a folder, or only adds its own number to the weights."""

import json
import sys
import time
from pathlib import Path

import nvflare.client as flare

from peers import training


def main(work, folder):
    flare.init()
    number = int(flare.get_site_name().removeprefix("site-"))
    network = training.build(training.load_job(folder)) if work == "train" else None
    while flare.is_running():
        given = flare.receive()
        entry = {"round": given.current_round, "received_at": time.time()}
        if work == "train":
            network.load_state_dict(given.params)
            photos = training.train(network, training.load_job(folder), number - 1, given.current_round + 1)
            changed = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
        else:
            photos, changed = 1, {"weights": given.params["weights"] + number}
            entry["last_weight"] = float(given.params["weights"][-1])
        with Path(folder, "rounds.jsonl").open("a") as log:
            log.write(json.dumps(entry | {"photos": photos}) + "\n")
        flare.send(flare.FLModel(params=changed, meta={"NUM_STEPS_CURRENT_ROUND": photos}))


if __name__ == "__main__":
    main(*sys.argv[1:])
