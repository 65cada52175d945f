"""The bearer-token path, against Azurite over HTTPS. No test here asks a real authority for a token."""

import base64
import ipaddress
import json
import ssl
import time
import traceback
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from azure.core.credentials import AccessToken
from azure.identity import aio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from drumbeat.errors import ConfigurationError, Unavailable
from drumbeat.runner.azurite import Azurite
from drumbeat.storage.azure import open_storage
from drumbeat.storage.azure.credentials import identity_for
from drumbeat.storage.ports import Transient, Write

STORAGE = "AzureWebJobsStorage"


def token(audience="https://storage.azure.com"):
    now = int(time.time())
    claims = {"aud": audience, "iss": "https://sts.windows.net/t/", "iat": now - 60, "nbf": now - 60}
    parts = [{"alg": "HS256", "typ": "JWT"}, claims | {"exp": now + 3600}, "signature"]
    text = ".".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") for p in parts)
    return AccessToken(text, now + 3600)


class Blocking:
    def __init__(self, make=token):
        self.make = make
        self.asked = []

    def get_token(self, *scopes, **_):
        self.asked += scopes
        return self.make()


class Awaiting(Blocking):
    async def get_token(self, *scopes, **_):
        return super().get_token(*scopes)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A key and its self-signed certificate for 127.0.0.1, in one file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    text = serialization.Encoding.PEM
    path = tmp_path_factory.mktemp("tls") / "loopback.pem"
    path.write_bytes(
        key.private_bytes(text, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        + certificate.public_bytes(text)
    )
    return str(path)


@pytest.fixture(scope="module")
def secure_azurite(pem):
    with Azurite(data=None, extra_args=["--oauth", "basic", "--cert", pem, "--key", pem]) as running:
        yield running


@pytest.fixture
async def connect(secure_azurite, pem, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", pem)
    opened = []

    def connect(credential=None, address=None):
        for service in ("queue", "table"):
            monkeypatch.setenv(f"{STORAGE}__{service}ServiceUri", address or secure_azurite.endpoints[service])
        opened.append(open_storage(credential=credential))
        return opened[-1]

    yield connect
    for storage in opened:
        await storage.close()


@pytest.mark.parametrize("kind", [Blocking, Awaiting])
async def test_one_token_serves_every_table_and_queue(connect, kind):
    storage, name = connect(credential := kind()), kind.__name__.lower()
    await storage.table(name).write("p", [Write("insert", "a", {"n": 1}), Write("insert", "b")])
    await storage.queue(name).send("hello")
    assert (await storage.table(name).get("p", "a")).fields == {"n": 1}
    assert [message.text for message in await storage.queue(name).receive(1, 5)] == ["hello"]
    assert credential.asked == ["https://storage.azure.com/.default"]


async def test_a_token_near_its_end_is_renewed(connect):
    credential = Blocking(lambda: AccessToken(token().token, int(time.time()) + 10))
    queue = connect(credential).queue("renewed")
    await queue.count()
    await queue.count()
    assert len(credential.asked) == 2


async def test_a_managed_identity_is_asked_for_by_its_client_id(connect, monkeypatch):
    asked = []

    async def issue(request):
        asked.append((request.query["client_id"], request.query["resource"]))
        issued = token()
        return web.json_response({"access_token": issued.token, "expires_on": str(issued.expires_on), **request.query})

    async with RawTestServer(issue) as platform:
        monkeypatch.setenv("IDENTITY_ENDPOINT", str(platform.make_url("/token")))
        monkeypatch.setenv("IDENTITY_HEADER", "proof")
        monkeypatch.setenv(f"{STORAGE}__credential", "managedidentity")
        monkeypatch.setenv(f"{STORAGE}__clientId", "mine")
        queue = connect().queue("managed")
        await queue.send("a")
        assert await queue.count() == 1
    assert asked == [("mine", "https://storage.azure.com")]


async def test_a_laptop_has_no_managed_identity_in_its_chain(monkeypatch):
    monkeypatch.setenv(f"{STORAGE}__credential", "managedidentity")  # As copied down from the deployed app.
    async with identity_for(STORAGE) as chain:
        kinds = {type(credential) for credential in chain.credentials}
    assert aio.AzureCliCredential in kinds
    assert aio.ManagedIdentityCredential not in kinds


def test_an_unknown_kind_of_credential_is_refused(monkeypatch):
    monkeypatch.setenv(f"{STORAGE}__credential", "managed")
    with pytest.raises(ConfigurationError, match="managedidentity"):
        identity_for(STORAGE)


async def test_a_missing_role_is_named(connect, pem):
    """Azurite checks no roles, so this server gives Azure's answer."""

    async def deny(request):
        code = "AuthorizationPermissionMismatch"
        if "DataServiceVersion" not in request.headers:
            body = f"<Error><Code>{code}</Code><Message>No.</Message></Error>"
            return web.Response(status=403, text=body, content_type="application/xml")
        return web.json_response({"odata.error": {"code": code, "message": {"value": "No."}}}, status=403)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server = RawTestServer(deny)
    await server.start_server(ssl=context)
    async with server:
        storage = connect(Blocking(), str(server.make_url("/account")))
        with pytest.raises(Unavailable, match="role Storage Queue Data Contributor"):
            await storage.queue("abc").send("a")
        with pytest.raises(Unavailable, match="role Storage Table Data Contributor"):
            await storage.table("abc").write("p", [Write("insert", "a")])


async def test_a_bad_token_is_explained_and_not_shown(connect):
    wrong = token("https://elsewhere.invalid")
    with pytest.raises(Unavailable, match="did not accept the identity's token") as raised:
        await connect(Blocking(lambda: wrong)).table("abc").get("p", "a")
    assert wrong.token not in "".join(traceback.format_exception(raised.value))


async def test_a_failed_sign_in_is_explained_and_not_quoted(connect):
    secret = "hunter2"

    def fail():
        raise RuntimeError(f"AADSTS7000215: {secret} is wrong")

    with pytest.raises(Unavailable, match=r"AADSTS7000215.*az login") as raised:
        await connect(Blocking(fail)).queue("abc").count()
    assert secret not in "".join(traceback.format_exception(raised.value))


async def test_an_untrusted_certificate_is_refused(connect, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(Transient, match="SSL_CERT_FILE"):
        await connect(Blocking()).queue("abc").count()
