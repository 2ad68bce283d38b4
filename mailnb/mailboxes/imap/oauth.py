"""OAuth2 tokens for IMAP: the first grant, refresh, and the private file that keeps them.

A ConsentError lasts until a person runs `mailnb login`. Any other OAuthError may pass by itself.
"""

import fcntl
import logging
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec
import requests
from oauthlib.common import add_params_to_uri
from oauthlib.oauth2 import MissingTokenError, OAuth2Error
from requests_oauthlib import OAuth2Session

from mailnb.errors import MailnbError
from mailnb.printable import printable
from mailnb.safe_file import open_private, replace_private
from mailnb.settings.oauth import OAuthSettings

TIMEOUT_SECONDS = 30
RENEW_EARLY_SECONDS = 300
MAX_FILE_BYTES = 64 << 10

_LAPSED = {"invalid_grant", "interaction_required", "consent_required", "login_required"}
_BAD_CLIENT = {"invalid_client", "unauthorized_client", "invalid_scope", "invalid_request"}

# At the debug level these libraries log every token.
for _library in ("requests_oauthlib", "oauthlib"):
    logging.getLogger(_library).setLevel(logging.WARNING)


class OAuthError(MailnbError):
    """No access token could be had."""


class ConsentError(OAuthError):
    """Consent was never given, or has lapsed."""


class _Tokens(msgspec.Struct):
    login: str
    access_token: str
    refresh_token: str
    expires_at: float


def access_token(settings: OAuthSettings, login: str, *, refresh: bool = False) -> str:
    """A token for XOAUTH2. `refresh` gets a new one even if the stored one looks good."""
    if not os.path.lexists(settings.token_file.parent):
        raise _never_signed_in(login)
    # Two processes that both spent one refresh token could get the whole grant revoked.
    with _locked(settings.token_file):
        if not (tokens := _stored(settings.token_file, login)):
            raise _never_signed_in(login)
        if refresh or tokens.expires_at < time.time() + RENEW_EARLY_SECONDS:
            with _asking(settings, login), OAuth2Session(settings.client_id) as session:
                answer = session.refresh_token(
                    settings.endpoints.token_url,
                    refresh_token=tokens.refresh_token,
                    client_id=settings.client_id,
                    **_token_request(settings),
                )
                tokens = _tokens_in(answer, login)
            _save(settings.token_file, tokens)
        return tokens.access_token


class Authorization:
    """One sign-in by authorization code with PKCE, redirected to loopback (RFC 8252 §7.3)."""

    def __init__(self, settings: OAuthSettings, login: str, port: int) -> None:
        self._settings = settings
        self._login = login
        # Fail now, not after the person has been through the provider's pages.
        self._request = _token_request(settings)
        with _locked(settings.token_file):
            _stored(settings.token_file, login)
        # Microsoft's portal registers only the name, and Google recommends the number.
        host = "localhost" if settings.provider == "microsoft" else "127.0.0.1"
        # The session is not told the scope, or it would refuse Microsoft's shorter answer.
        self._session = OAuth2Session(
            settings.client_id, redirect_uri=f"http://{host}:{port}", pkce="S256"
        )
        offline = {"access_type": "offline", "prompt": "consent"}
        self.url, self._state = self._session.authorization_url(
            add_params_to_uri(
                settings.endpoints.authorize_url, {"scope": settings.endpoints.scope}
            ),
            login_hint=login,
            **(offline if settings.provider == "google" else {}),
        )

    def is_answered_by(self, redirect: str) -> bool:
        return bool(_query(redirect).get("state") == self._state)

    def finish(self, redirect: str) -> None:
        """Trade the code in the address that the browser was sent to for tokens, and store them."""
        query = _query(redirect)
        if not self.is_answered_by(redirect) or "code" not in query:
            reason = query.get("error_description") or query.get("error") or "no code came back"
            raise ConsentError(
                f"Access was not given: {printable(reason)}. {_sign_in(self._login)}"
            )
        with _asking(self._settings, self._login), self._session:
            answer = self._session.fetch_token(
                self._settings.endpoints.token_url,
                code=query["code"],
                include_client_id=True,
                **self._request,
            )
            tokens = _tokens_in(answer, self._login)
        if not tokens.refresh_token:
            raise OAuthError(
                "The provider gave no refresh token, so access would end within hours. "
                "Add offline_access to oauth's `scope`, and sign in again."
            )
        with _locked(self._settings.token_file):
            _save(self._settings.token_file, tokens)


def _query(url: str) -> dict[str, str]:
    return dict(parse_qsl(url.strip().partition("?")[2].partition("#")[0]))


def _sign_in(login: str) -> str:
    return f"Run: mailnb login {shlex.quote(login)}"


def _never_signed_in(login: str) -> ConsentError:
    return ConsentError(f"{login} has not signed in yet. {_sign_in(login)}")


def _token_request(settings: OAuthSettings) -> dict[str, Any]:
    request: dict[str, Any] = {"timeout": TIMEOUT_SECONDS}
    if settings.provider == "microsoft":
        request["body"] = urlencode({"scope": settings.endpoints.scope})
    if path := settings.client_secret_file:
        try:
            request["client_secret"] = _read(path).decode("utf-8-sig", "replace").strip()
        except OSError as error:
            raise OAuthError(
                f"Cannot read {path}: {error.strerror}. Check `client_secret_file`."
            ) from error
        if request["client_secret"].startswith("{"):
            raise OAuthError(f'{path} is JSON. Keep only the value of "client_secret" in it.')
    return request


@contextmanager
def _asking(settings: OAuthSettings, login: str) -> Iterator[None]:
    host = urlsplit(settings.endpoints.token_url).hostname
    try:
        yield
    except requests.exceptions.SSLError as error:
        raise OAuthError(
            f"The certificate of {host} cannot be verified. Check `token_url` and the clock; "
            "for a private authority, set REQUESTS_CA_BUNDLE."
        ) from error
    except OSError as error:
        problem = "does not answer" if isinstance(error, requests.Timeout) else "cannot be reached"
        raise OAuthError(f"{host} {problem}. Check the network and `token_url`.") from error
    except (
        MissingTokenError,
        msgspec.ValidationError,
        ValueError,
        TypeError,
        AttributeError,
    ) as error:
        raise OAuthError(f"{host} gave no token. If this lasts, check `token_url`.") from error
    except OAuth2Error as error:
        said = printable(f"{error.error}: {error.description}".removesuffix(": "))
        if error.error in _LAPSED:
            raise ConsentError(
                f"Consent for {login} has lapsed or was withdrawn ({said}). "
                f"Nothing is learned or filtered until it is renewed. {_sign_in(login)}"
            ) from error
        remedy = "Check `client_id`, `client_secret_file` and `scope`."
        raise OAuthError(
            f"{host} refused ({said}). {remedy if error.error in _BAD_CLIENT else 'Try later.'}"
        ) from error


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Locks a file beside it, since the token file itself is replaced."""
    try:
        with os.fdopen(open_private(path.with_name(f".{path.name}.lock")), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise OAuthError(
            f"Cannot use {path}: {error.strerror}. `token_file` must be in a folder that "
            "belongs to the user who runs mailnb."
        ) from error


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES)


def _stored(path: Path, login: str) -> _Tokens | None:
    if not path.exists() or not (data := _read(path)):
        return None
    try:
        tokens = msgspec.json.decode(data, type=_Tokens)
    except msgspec.DecodeError as error:
        raise ConsentError(
            f"{path} is not a token file of mailnb's. Correct `token_file` or remove the file, "
            "then run `mailnb login`."
        ) from error
    if tokens.login.lower() != login.lower():
        raise ConsentError(
            f"{path} holds the tokens of {tokens.login}. Give {login} a `token_file` of its own."
        )
    return tokens


def _tokens_in(answer: dict[str, Any], login: str) -> _Tokens:
    # RFC 6749 §5.1: both of these are optional.
    unless_given = {"refresh_token": "", "expires_at": time.time() + 3600}
    return msgspec.convert({**unless_given, **answer, "login": login}, _Tokens)


def _save(path: Path, tokens: _Tokens) -> None:
    replace_private(path, msgspec.json.encode(tokens))
