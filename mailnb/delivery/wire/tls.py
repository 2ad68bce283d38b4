"""TLS for the listeners and towards the next hop. Verification cannot be switched off."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from mailnb.errors import SettingsError
from mailnb.settings.serve import ListenerTls, NextHopTls


def listener_context(tls: ListenerTls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with _reading("serve.tls", tls.certificate, tls.key, tls.client_ca):
        context.load_cert_chain(tls.certificate, tls.key, password="")
        if tls.client_ca:
            context.load_verify_locations(tls.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    return context


def next_hop_context(tls: NextHopTls) -> ssl.SSLContext:
    with _reading("serve.next_hop_tls", tls.ca, tls.certificate, tls.key):
        context = ssl.create_default_context(cafile=tls.ca)
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.key, password="")
    return context


@contextmanager
def _reading(table: str, *files: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        names = ", ".join(str(file) for file in files if file)
        raise SettingsError(
            f"Cannot use the files of [{table}] ({names}): {error.strerror}. They must be "
            "readable PEM files, and the key must have no passphrase."
        ) from error
