"""The dev server has no TLS, so a proxy in front of it does that part, and reads the headers."""

import asyncio
import os
import ssl
from contextlib import suppress

import fleet_app
import hpack
import pytest
import trustme
from command_line import kvist
from programs import free_port

from kvist.threads import background_loop

KEY = "dummy-api-key"
HEADERS_FRAME = 1


@pytest.fixture
def guarded(temporal, folder):
    """An address that wants a client certificate, and the headers that it has been sent."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    client, seen = authority.issue_cert("worker.test"), set()
    authority.cert_pem.write_to_path("ca.pem")
    client.cert_chain_pems[0].write_to_path("client.pem")
    client.private_key_pem.write_to_path("client.key")

    async def forward(reader, writer):
        decoder = hpack.Decoder()
        writer.write(await reader.readexactly(24))
        while head := await reader.readexactly(9):
            body = await reader.readexactly(int.from_bytes(head[:3]))
            seen.update(decoder.decode(body) if head[3] == HEADERS_FRAME else ())
            writer.write(head + body)

    async def back(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*temporal.split(":"))
        with suppress(OSError, EOFError):
            await asyncio.gather(forward(reader, far_writer), back(far_reader, writer))
        writer.close()
        far_writer.close()

    loop, port = background_loop("tls"), free_port()
    starting = asyncio.start_server(serve, "127.0.0.1", port, ssl=context)
    server = asyncio.run_coroutine_threadsafe(starting, loop).result()
    yield f"127.0.0.1:{port}", seen
    loop.call_soon_threadsafe(server.close)


def test_tls_with_a_client_certificate_and_an_api_key(env, hire, guarded):
    address, seen = guarded
    variables = {
        "TEMPORAL_API_KEY": KEY,
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": "ca.pem",
        "TEMPORAL_TLS_CLIENT_CERT_PATH": "client.pem",
        "TEMPORAL_TLS_CLIENT_KEY_PATH": "client.key",
    }
    hire(address=address, env=os.environ | variables)
    (session := env.session()).detach()
    assert session.turn("say through").output == "through"
    assert ("authorization", f"Bearer {KEY}") in seen


@pytest.mark.parametrize(
    ("place", "variables", "cause"),
    [
        ("guarded", {"TEMPORAL_API_KEY": KEY}, "UnknownIssuer"),
        ("guarded", {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": "no.pem"}, "no.pem"),
        ("plain", {"TEMPORAL_NAMESPACE": "misspelt"}, "misspelt"),
        ("closed", {}, "refused"),
        ("url", {}, "takes HOST:PORT"),
    ],
)
def test_a_worker_that_cannot_connect_says_why(
    postgres_url, temporal, guarded, place, variables, cause
):
    addresses = {"guarded": guarded[0], "plain": temporal, "closed": f"127.0.0.1:{free_port()}"}
    address = addresses.get(place, f"https://user:{KEY}@{temporal}")
    words = "--app", fleet_app.__file__, "--store", postgres_url, "--temporal", address
    ran = kvist("worker", *words, env=variables)
    assert (ran.status, cause in ran.err, KEY in ran.err) == (2, True, False), ran.err
    assert len(ran.err.splitlines()) == 1, ran.err
