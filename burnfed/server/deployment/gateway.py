"""All that the public port offers: enrolment, and the Fleet API for enrolled sites."""

from datetime import UTC, datetime

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from burnfed.server.deployment.fleet import CALLS, answer_call, caller_of
from burnfed.server.deployment.roster import Roster
from burnfed.server.deployment.superlink import SuperLink
from burnfed.shared.enrolment import ENROL_PATH, MAX_ENROLMENT_BYTES, STANDING_PATH, Credentials, Verdict
from burnfed.shared.errors import BurnfedError
from burnfed.shared.progress import log
from burnfed.shared.protocol.wire import MAX_BODY_BYTES, VERSION


def gateway(link: SuperLink, roster: Roster) -> Starlette:
    async def enrolment(http: Request) -> Response:
        body = await _body(http, MAX_ENROLMENT_BYTES)
        judge = roster.enrol if http.url.path == ENROL_PATH else roster.standing
        try:
            credentials = Credentials.model_validate_json(body)
            standing = judge(credentials)
        except BurnfedError:
            raise
        except ValueError as error:
            raise HTTPException(400) from error
        link.admit(roster.members())
        key = (credentials.public_key or "").encode()
        online = any(node.public_key == key and node.online for node in link.nodes.values())
        verdict = Verdict(standing=standing, online=online, version=VERSION, time=datetime.now(UTC))
        return Response(verdict.model_dump_json(), media_type="application/json")

    async def fleet(http: Request) -> Response:
        if (name := http.path_params["name"]) not in CALLS:
            raise HTTPException(404)
        link.admit(roster.members())
        node = caller_of(link, http)
        answer = await answer_call(link, node, name, http, await _body(http, MAX_BODY_BYTES))
        return Response(answer, media_type="application/protobuf")

    routes = {ENROL_PATH: enrolment, STANDING_PATH: enrolment, "/v1/fleet/{name}": fleet}
    return Starlette(
        routes=[Route(path, answer, methods=["POST"]) for path, answer in routes.items()],
        exception_handlers={BurnfedError: _unavailable},
    )


async def _body(http: Request, limit: int) -> bytes:
    if "content-length" not in http.headers:
        raise HTTPException(411)
    if int(http.headers["content-length"]) > limit:
        raise HTTPException(413)
    try:
        return await http.body()
    except ClientDisconnect as error:
        raise HTTPException(400) from error


async def _unavailable(http: Request, error: Exception) -> Response:
    log.error("%s", error)
    return Response(status_code=503)
