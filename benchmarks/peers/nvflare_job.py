"""Export or submit a tuned NVFLARE FedAvg job: tensors in torch's format, and fast polling.

python -m peers.nvflare_job export FOLDER SITES ROUNDS VALUES    with VALUES 0, it trains FOLDER's job
python -m peers.nvflare_job submit FOLDER ADMIN_KIT
"""

import json
import sys
from pathlib import Path


def export(folder, sites, rounds, values):
    from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
    from nvflare.client.config import ExchangeFormat

    flat = {"class_path": "peers.nvflare_models.Flat", "args": {"values": int(values)}}
    small = {"class_path": "peers.nvflare_models.Small", "args": {"folder": str(folder)}}
    FedAvgRecipe(
        name="job",
        model=flat if int(values) else small,
        min_clients=int(sites),
        num_rounds=int(rounds),
        train_script=str(Path(__file__).with_name("nvflare_site.py")),
        train_args=f"{'add' if int(values) else 'train'} {folder}",
        server_expected_format=ExchangeFormat.PYTORCH,
    ).export(str(folder))
    (file,) = folder.glob("job/*/config/config_fed_server.json")
    config = json.loads(file.read_bytes())
    config["server"] = {"task_request_interval": 0.1}
    config["workflows"][0]["args"]["task_check_period"] = 0.05
    file.write_text(json.dumps(config))


def submit(folder, kit):
    from nvflare.fuel.flare_api.flare_api import new_secure_session

    session = new_secure_session(Path(kit).name, kit, timeout=120)
    job = session.submit_job(str(folder / "job"))
    session.monitor_job(job, poll_interval=1)
    status = session.get_job_meta(job)["status"]
    session.close()
    assert status == "FINISHED:COMPLETED", status


if __name__ == "__main__":
    {"export": export, "submit": submit}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
