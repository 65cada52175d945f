"""The SDKs' errors as the ports' own. None of their text is passed on: it can hold a signed URL."""

import re

import aiohttp
from azure.core.exceptions import AzureError, HttpResponseError

from drumbeat.errors import Unavailable
from drumbeat.storage.azure.account import Account, Service
from drumbeat.storage.ports import Refused, Rejected, Transient

SDK_ERRORS = (AzureError, aiohttp.ClientError, OSError)

_CODE = re.compile(r'(?:"code"\s*:\s*"|<(?:m:)?code>)(\w+)', re.IGNORECASE)
_ROLES = {"queue": "Storage Queue Data Contributor", "table": "Storage Table Data Contributor"}
_ABSENT = ("TableNotFound", "QueueNotFound", "TableBeingDeleted", "QueueBeingDeleted")
_SIGNATURE_LIFE = 15 * 60


class Absent(Transient):
    """The table or queue does not exist, or is being deleted."""


def translate(error: Exception, account: Account, service: Service, skew: float) -> Exception:
    place = f"The {service} service at {account.endpoints[service]}"
    if not isinstance(error, HttpResponseError) or error.status_code is None:
        return _unreached(error, place, account, service)
    status, code = error.status_code, _code(error)
    answer = f"{place} answered {status} {code}".strip()
    if code in _ABSENT:
        return Absent(f"{answer}. After a deletion, Azure keeps the name blocked for about a minute.")
    # A 404 with no code is not the service's. A 204 is how it says that a queue exists already.
    if (code and status in (404, 409)) or status in (204, 412) or code == "PopReceiptMismatch":
        return Refused(f"{answer}.")
    if status in (401, 403) or code in ("InvalidAuthenticationInfo", "AccountIsDisabled"):
        return Unavailable(f"{answer}. {_access_advice(code, account, service, skew)}")
    if status in (400, 413, 414, 431):
        return Rejected(f"{answer}.")
    if status in (408, 429) or status >= 500:
        return Transient(f"{answer}. It is busy or failing: if this lasts, check the account's health and load.")
    return Transient(f"{answer}, which made no sense. Check the address in {account.setting}, and any proxy.")


def _code(error: HttpResponseError) -> str:
    if code := getattr(error, "error_code", None):
        return str(getattr(code, "value", code))
    found = _CODE.search(error.response.text()) if error.response else None
    return found[1] if found else ""


def _unreached(error: Exception, place: str, account: Account, service: Service) -> Transient:
    cause = getattr(error, "inner_exception", None) or error
    if isinstance(cause, aiohttp.ClientSSLError):
        return Transient(f"{place} failed its TLS check. To trust a private authority, set SSL_CERT_FILE.")
    what = "did not answer in time" if isinstance(cause, TimeoutError) else "could not be reached"
    advice = (
        "Is Azurite running? `drumbeat dev` starts it."
        if account.is_local(service)
        else f"Check the account's name in {account.setting}, its firewall, and any proxy."
    )
    return Transient(f"{place} {what} ({type(cause).__name__}). {advice}")


def _access_advice(code: str, account: Account, service: Service, skew: float) -> str:
    setting = account.setting
    firewall = ", and that the account's firewall lets this machine in" * (code == "AuthorizationFailure")
    if code == "AccountIsDisabled":
        return "The account is disabled: check its subscription."
    if code == "KeyBasedAuthenticationNotPermitted":
        return f"The account has shared keys turned off. Replace {setting} with {setting}__accountName."
    if account.key and abs(skew) > _SIGNATURE_LIFE:
        return f"This machine's clock is wrong by {abs(skew) / 60:.0f} minutes, which voids signatures. Set it."
    if account.key:
        return f"Check that the AccountKey in {setting} is one of the account's current keys{firewall}."
    if account.sas:
        return (
            f"Check that the SharedAccessSignature in {setting} is in date "
            f"and gives every permission on queues and tables{firewall}."
        )
    if code in ("AuthenticationFailed", "InvalidAuthenticationInfo"):
        return "It did not accept the identity's token. Sign in to the tenant that the account belongs to."
    return (
        f"Check that the identity has the role {_ROLES[service]} on the account{firewall}. "
        "A new role can take ten minutes to apply."
    )
