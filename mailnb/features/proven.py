"""Takes out of a message the claims that were checked and found false, before any view reads it.

Spam with a made-up signature then has the features of the same spam without one.
"""

import re
from operator import itemgetter

from msgspec.structs import replace
from xxhash import xxh32_hexdigest

from mailnb.addresses import plain_domain, registered_domain
from mailnb.features.words import utf8
from mailnb.mail.author import Author
from mailnb.mail.headers import Fields
from mailnb.mail.mime import Message
from mailnb.mail.sender.authentication import Authentication, aligned
from mailnb.mail.sender.results import FIELD, is_in_own_name

# For a signature with ";" put in front: a pattern with a fixed start is found many times faster.
SIGNER = re.compile(rb";\s*+d\s*+=\s*+([\w.-]{1,253})")

_SIGNATURES = ("dkim-signature", "domainkey-signature")
_NAMING_THE_SENDER = ("from", "sender", "return-path", "reply-to")


def as_proven(message: Message, authentication: Authentication) -> Message:
    """mailnb's own report goes too, or all mail would look new on the day that it was turned on."""
    if FIELD not in map(itemgetter(0), message.fields):  # then nothing was checked
        return message
    signers = authentication.signers
    fields = [
        (name, value)
        for name, value in message.fields
        if not (name == FIELD and is_in_own_name(value))
        and (signers is None or name not in _SIGNATURES or _signer(value) in signers)
    ]
    if authentication.failed_via == "":
        return replace(message, fields=_disowned(fields, message.author), _author=None)
    return message if len(fields) == len(message.fields) else replace(message, fields=fields)


def _signer(signature: bytes) -> str | None:
    """None for a field that names several, since a view might read another than the one checked."""
    found = SIGNER.findall(b";" + signature.lower())
    return plain_domain(found[0].decode()) if len(found) == 1 else None


def _disowned(fields: Fields, author: Author) -> Fields:
    """The forged address gives way to a stand-in, which earns a record of its own."""
    names = (author.address, registered_domain(author.domain))
    stand_in = utf8("<forged-{}@forged-{}.invalid>".format(*map(xxh32_hexdigest, map(utf8, names))))

    def is_forged(name: str, value: bytes) -> bool:
        host = value[-300:].rpartition(b"@")[2].partition(b">")[0].decode(errors="replace")
        return name == "from" or aligned(host.strip(), author.domain)

    return [
        (name, stand_in if name in _NAMING_THE_SENDER and is_forged(name, value) else value)
        for name, value in fields
    ]
