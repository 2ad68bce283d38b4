"""One logged-in IMAP connection: imapclient, with the few commands that it gets wrong redone.

Every failure becomes a MailboxError that names its remedy. No secret reaches a message or a log.
"""

import imaplib
import ipaddress
import selectors
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import LoginError as Refused

from mailnb.mailboxes.mailbox import MAX_MESSAGE_BYTES, LoginError, MailboxError, Stop
from mailnb.printable import printable
from mailnb.settings.sync import ImapAddress

# A server that keeps saying "still here" is given this many timeouts to finish one command.
PATIENCE = 10
_NEWS = ("EXISTS", "EXPUNGE", "FETCH")


@dataclass(frozen=True, repr=False)
class Credentials:
    login: str
    # The password, or with `oauth` an access token. True asks for a fresh token.
    secret: Callable[[bool], str]
    oauth: bool = False
    master: str | None = None
    master_separator: str = "*"


class _Bounded(imaplib.IMAP4):
    """A socket's timeout alone lets a server talk for ever."""

    _patience = _deadline = 0.0

    def open(self, host: str = "", port: int = 143, timeout: float | None = None) -> None:
        self._patience = PATIENCE * (timeout or 0)
        self._deadline = time.monotonic() + self._patience
        super().open(host, port, timeout)
        # imaplib writes some commands in two pieces, and the second would wait 40 ms for an ACK.
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data: Any) -> None:
        self._deadline = time.monotonic() + self._patience
        super().send(data)

    def readline(self) -> bytes:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return super().readline()

    def read(self, size: int) -> bytes:
        if size > MAX_MESSAGE_BYTES + 1:
            raise self.abort(f"it sent {size} bytes, more than was asked for")
        return super().read(size)


class _BoundedTls(_Bounded, imaplib.IMAP4_SSL):  # type: ignore[misc]
    pass


class Client(IMAPClient):  # type: ignore[misc]
    def __init__(self, address: ImapAddress, ca_file: Path | None, timeout: float) -> None:
        context = _tls_context(ca_file) if address.tls else None
        super().__init__(
            address.host, address.port, ssl=address.tls, ssl_context=context, timeout=timeout
        )
        self.normalise_times = False
        self.folder_encode = False
        self.keeps_modseq = False
        self._imap.debug = 0  # at imapclient's level, the reply to AUTHENTICATE is logged

    def _create_IMAP4(self) -> imaplib.IMAP4:
        timeout = self._timeout.connect
        if self.ssl:
            return _BoundedTls(self.host, self.port, ssl_context=self.ssl_context, timeout=timeout)
        return _Bounded(self.host, self.port, timeout)

    def fetch_unparsed(self, messages: str, items: str, *, by_uid: bool = True) -> list[Any]:
        """imapclient's own `fetch` takes no range, and parses ten times slower than we need."""
        self._imap.untagged_responses.pop("FETCH", None)
        command = ("UID", "FETCH") if by_uid else ("FETCH",)
        status, text = self._imap._simple_command(*command, messages, items)
        self._checkok("fetch", status, text)
        return list(self._imap.untagged_responses.pop("FETCH", []))

    def expunged(self) -> int:
        """How many messages the server has said are gone since the folder was selected."""
        return len(self._imap.untagged_responses.get("EXPUNGE", ()))

    def search_header(self, name: str, value: bytes) -> list[int]:
        self._imap.literal = value  # so that no byte of it is read as part of the command
        found = self._command_and_check("search", "HEADER", name, uid=True, unpack=True)
        return [int(uid) for uid in (found or b"").partition(b"(")[0].split()]

    def has_news(self) -> bool:
        """Whether the server told of a change to the selected folder since this was last asked."""
        told = any(name in self._imap.untagged_responses for name in _NEWS)
        self._imap.untagged_responses.clear()
        return told

    def idle_for(self, seconds: float, stop: Stop) -> None:
        """Until the server speaks. Unlike `idle_check`, this raises once the server has gone."""
        if not self.has_capability("IDLE"):
            stop.wait(seconds)
            self._imap.noop()
            return
        tag = self._imap._command("IDLE")
        while self._imap._get_response() is not None:
            if self._imap.tagged_commands[tag]:
                raise self._imap.error("IDLE was refused")
        deadline = time.monotonic() + seconds
        with selectors.DefaultSelector() as selector:
            selector.register(self.socket(), selectors.EVENT_READ)
            while (left := deadline - time.monotonic()) > 0 and not stop.is_set():
                if selector.select(min(left, 0.25)):
                    break
        self._imap.send(b"DONE\r\n")
        self._imap._command_complete("IDLE", tag)

    def hang_up(self) -> None:
        """LOGOUT without waiting for the answer. Never CLOSE, which expunges."""
        with suppress(OSError, imaplib.IMAP4.error):
            self.socket().settimeout(1)
            self._imap._command("LOGOUT")
        with suppress(OSError):
            self.shutdown()


def log_in(
    address: ImapAddress, credentials: Credentials, ca_file: Path | None, timeout: float
) -> Client:
    secret = credentials.secret(False)
    with explained(address, timeout):
        client = Client(address, ca_file, timeout)
    try:
        with explained(address, timeout):
            if not address.tls and not _is_loopback(address.host):
                if not client.has_capability("STARTTLS"):
                    raise LoginError(
                        f"{address.host} offers no STARTTLS, so the password was not sent. "
                        "Use imaps://."
                    )
                client.starttls(_tls_context(ca_file))
            elif not address.tls and ca_file and client.has_capability("STARTTLS"):
                client.starttls(_tls_context(ca_file))
            try:
                _authenticate(client, address, credentials, secret)
            except LoginError:
                if not credentials.oauth:
                    raise
                _authenticate(client, address, credentials, credentials.secret(True))
    except BaseException:
        client.hang_up()
        raise
    return client


def _authenticate(
    client: Client, address: ImapAddress, credentials: Credentials, secret: str
) -> None:
    login, master = credentials.login, credentials.master
    try:
        if credentials.oauth:
            # A refusal comes as a challenge, which must be answered with an empty line.
            answers = iter([f"user={login}\1auth=Bearer {secret}\1\1"])
            client.sasl_login("XOAUTH2", lambda _: next(answers, ""))
        elif client.has_capability("AUTH=PLAIN"):  # RFC 4616: any characters, and a master user
            client.plain_login(master or login, secret, login if master else None)
        else:
            name = f"{login}{credentials.master_separator}{master}" if master else login
            client.login(client._imap._quote(name), secret)
    except UnicodeError:
        raise LoginError(f"{address.host} takes only ASCII logins and passwords.") from None
    except Refused as error:
        if isinstance(error.__context__, imaplib.IMAP4.abort):
            raise error.__context__ from None
        said = printable(str(error).replace(secret, "…"))
        if "[UNAVAILABLE]" in said:  # RFC 5530 §3: no fault of the password
            raise MailboxError(f"{address.host} cannot log anyone in just now: {said}") from None
        if credentials.oauth:
            remedy = f"Run: mailnb login {login}"
        elif master:
            remedy = f"Check the password of the master user {master}, and that {login} exists."
        else:
            remedy = "Check the login and the password."
        raise LoginError(f"{address.host} refused the login {login} ({said}). {remedy}") from None


@contextmanager
def explained(address: ImapAddress, timeout: float) -> Iterator[None]:
    server = f"{address.host}:{address.port}"
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise MailboxError(
            f"The certificate of {server} cannot be trusted ({error.verify_message}). Use the "
            "host name that it was issued for; for a private authority, give `ca_file`."
        ) from error
    except ssl.SSLError as error:
        raise MailboxError(
            f"TLS with {server} failed ({error.reason}). Port 993 usually takes imaps://, "
            "and 143 imap://."
        ) from error
    except TimeoutError as error:
        raise MailboxError(
            f"{server} did not answer within {timeout:g} s. Check the server and the port, or "
            "raise `timeout` in [sync]."
        ) from error
    except (imaplib.IMAP4.abort, ConnectionResetError, BrokenPipeError) as error:
        raise MailboxError(
            f"{server} dropped the connection ({printable(str(error))}). If this goes on, check "
            "that it is an IMAP server, and see its log."
        ) from error
    except OSError as error:
        raise MailboxError(
            f"Cannot reach {server}: {error.strerror}. Check the address, and that the server "
            "is running."
        ) from error
    except (imaplib.IMAP4.error, ValueError, LookupError, TypeError) as error:
        raise MailboxError(
            f"{server} gave an answer that cannot be used ({printable(str(error))}). Check that "
            "it is an IMAP server, and see its log."
        ) from error


@lru_cache(maxsize=32)  # loading the system's authorities costs more than a whole quiet pass
def _tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise MailboxError(
            f"Cannot read certificates from {ca_file}: {error.strerror}. `ca_file` must be PEM."
        ) from error


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
