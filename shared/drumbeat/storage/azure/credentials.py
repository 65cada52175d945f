"""Signing in with an identity: a managed one on Azure, a developer's elsewhere."""

import asyncio
import inspect
import os
import re
import time
from typing import Any

from azure.core.credentials import AccessToken, TokenCredential
from azure.core.credentials_async import AsyncTokenCredential

from drumbeat import settings
from drumbeat.errors import ConfigurationError, Unavailable

Credential = TokenCredential | AsyncTokenCredential

# Seconds before a token expires. Between the two it is still used, while a new one is fetched.
_RENEW_BEFORE = 300
_USABLE_UNTIL = 30


def identity_for(connection: str) -> AsyncTokenCredential:
    from azure.identity import aio  # Slow to import, and a connection string needs none of it.

    part = {name: settings.setting(f"{connection}__{name}") for name in settings.IDENTITY_PARTS}
    if (part["credential"] or "managedidentity").lower() not in ("managedidentity", "workloadidentity"):
        raise ConfigurationError(f"Set {connection}__credential to managedidentity, or leave it out.")
    if part["tenantId"] and part["clientId"] and part["clientSecret"]:
        return aio.ClientSecretCredential(part["tenantId"], part["clientId"], part["clientSecret"])
    if not _has_managed_identity():
        # Off Azure, asking for a managed identity means probing a metadata address until it times out.
        return aio.DefaultAzureCredential(exclude_managed_identity_credential=True)
    if resource := part["managedIdentityResourceId"]:
        return aio.ManagedIdentityCredential(identity_config={"resource_id": resource})
    return aio.ManagedIdentityCredential(client_id=part["clientId"] or settings.setting("AZURE_CLIENT_ID"))


def _has_managed_identity() -> bool:
    """Functions, App Service and Container Apps announce one. A virtual machine must opt in."""
    chosen = settings.setting("AZURE_TOKEN_CREDENTIALS") or ""
    announced = os.environ.get("IDENTITY_ENDPOINT") or os.environ.get("MSI_ENDPOINT")
    return bool(announced) or chosen.lower() == "managedidentitycredential"


class SharedToken:
    """One token for every client. Each would fetch its own, and the Azure CLI takes a second over it."""

    def __init__(self, connection: str, given: Credential | None) -> None:
        self._connection = connection
        self._source: Credential = given or identity_for(connection)
        self._owned = given is None
        self._token = AccessToken("", 0)
        self._fetching: asyncio.Task[Unavailable | None] | None = None

    async def get_token(self, *scopes: str, **challenge: Any) -> AccessToken:
        left = self._token.expires_on - time.time()
        challenged = any(challenge.values())
        if (challenged or left < _RENEW_BEFORE) and (self._fetching is None or self._fetching.done()):
            # It outlives a request that gives up on it, since a developer's first sign-in can be slow.
            self._fetching = asyncio.create_task(self._renew(scopes, challenge))
        must_wait = challenged or left < _USABLE_UNTIL
        if self._fetching and must_wait and (failure := await asyncio.shield(self._fetching)):
            raise failure
        return self._token

    async def _renew(self, scopes: tuple[str, ...], challenge: dict[str, Any]) -> Unavailable | None:
        try:
            self._token = await self._fetch(scopes, challenge)
        except Unavailable as failure:
            return failure
        return None

    async def close(self) -> None:
        if self._owned and isinstance(self._source, AsyncTokenCredential):
            await self._source.close()

    async def _fetch(self, scopes: tuple[str, ...], challenge: dict[str, Any]) -> AccessToken:
        try:
            # A blocking credential must not hold up the loop, which also renews leases.
            token: Any = await asyncio.to_thread(self._source.get_token, *scopes, **challenge)
            fetched: AccessToken = await token if inspect.isawaitable(token) else token
        except Exception as error:
            # Its text may quote a secret, so only Entra's error codes are passed on.
            reason = ", ".join([type(error).__name__, *sorted(set(re.findall(r"AADSTS\d+", str(error))))])
            raise Unavailable(
                f"{type(self._source).__name__} got no token for {self._connection} ({reason}). "
                "On your own machine, run `az login`. On Azure, give the app a managed identity, "
                f"and name a user-assigned one in {self._connection}__clientId."
            ) from None
        return fetched
