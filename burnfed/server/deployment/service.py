"""The coordinator's process. All that it must remember is in its folder, so it may be killed at will."""

import asyncio
import logging
import socket
from contextlib import AbstractContextManager, nullcontext

import uvicorn
from uvicorn.loops.auto import auto_loop_factory

from burnfed.server.deployment.desk import Desk
from burnfed.server.deployment.folder import Coordinator, CoordinatorSettings
from burnfed.server.deployment.gateway import gateway
from burnfed.server.deployment.roster import Roster
from burnfed.server.deployment.superlink import GRACE_S, SuperLink
from burnfed.shared.enrolment import is_this_machine
from burnfed.shared.errors import BurnfedError, InputError
from burnfed.shared.progress import log
from burnfed.shared.running import running_in

_CHECK_CERTIFICATE_S = 3600
_KEEP_ALIVE_S = 30


def serve(coordinator: Coordinator, settings: CoordinatorSettings, grace_s: float = GRACE_S) -> None:
    """Run until the process is stopped. The first start creates the folder and the authority."""
    with running_in(coordinator.folder), _listen(settings) as listener:
        saved = coordinator.saved_settings()
        if not saved and not coordinator.certificates.authority_file.exists():
            coordinator.certificates.create_authority()
        coordinator.certificates.renew_if_due(settings.hosts)
        if settings != saved:
            coordinator.save_settings(settings)
        if saved and saved.port != settings.port:
            log.warning(
                "The port has changed: each site must run `burnfed join --coordinator %s`.", settings.address
            )
        if is_this_machine(settings.listens_on):
            log.warning("Other machines cannot connect. For them, give this machine's public name as --host.")
        # Flower logs every message, and at times what a site sent.
        logging.getLogger("flwr").setLevel(logging.CRITICAL)
        with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
            runner.run(_run(coordinator, listener, grace_s))


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """A graceful stop would only wait for the calls of idle sites."""
        return nullcontext()


async def _run(coordinator: Coordinator, listener: socket.socket, grace_s: float) -> None:
    link, roster, certificates = SuperLink(grace_s), Roster(coordinator), coordinator.certificates
    link.admit(roster.members())
    config = uvicorn.Config(
        gateway(link, roster),
        ssl_certfile=certificates.server_file,
        ssl_ciphers="ECDHE+AESGCM:ECDHE+CHACHA20",
        timeout_keep_alive=_KEEP_ALIVE_S,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        log_level="error",
    )
    config.load()

    def reload_certificate() -> None:
        certificates.renew_if_due(coordinator.settings().hosts)
        assert config.ssl is not None
        config.ssl.load_cert_chain(certificates.server_file)

    Desk(link, roster, reload_certificate).open(coordinator)
    log.info("The coordinator is listening. Sites reach it at %s.", coordinator.settings().address)
    serving = asyncio.create_task(_Server(config).serve([listener]))
    while not (await asyncio.wait([serving], timeout=_CHECK_CERTIFICATE_S))[0]:
        try:
            reload_certificate()
        except BurnfedError as error:
            log.error("The certificate was not renewed. %s", error)
    serving.result()


def _listen(settings: CoordinatorSettings) -> socket.socket:
    address = settings.listens_on
    everywhere = address == "::"
    try:
        listener = socket.create_server(
            (address, settings.port),
            family=socket.AF_INET6 if ":" in address else socket.AF_INET,
            dualstack_ipv6=everywhere,
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {address}, port {settings.port}: {error.strerror}. Change --port or --bind."
        ) from error
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
