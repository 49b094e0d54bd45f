"""The Flower ClientApp, the same under every engine. Its node config names the site's folder as `home`."""

from pathlib import Path

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from burnfed.client.exit import Exit
from burnfed.client.home import Home
from burnfed.shared.protocol.wire import PAYLOAD_KEY, RECORD_KEY, payload_in

app = ClientApp()

_warm_exits: dict[Path, Exit] = {}


@app.query()
def answer(message: Message, context: Context) -> Message:
    home = Path(str(context.node_config["home"]))
    way_out = _warm_exits.setdefault(home, Exit(Home(home)))
    reply = way_out.reply_to(payload_in(message.content))
    return Message(RecordDict({RECORD_KEY: ConfigRecord({PAYLOAD_KEY: reply})}), reply_to=message)


def forget(home: Path) -> None:
    """Free what this process holds in memory for a site."""
    _warm_exits.pop(home, None)
