"""What kind of mail a message is, going by nothing that was learned.

A model is taught fewer kinds of ham than arrive. The kind is stored as a feature, and the counts
then say how much ham of it there has been. So are the origin, which is the list, signer or address
that the message came by, and the author, who is told by From, its name and Reply-To.
"""

import re
from enum import IntEnum
from itertools import product, starmap
from typing import NamedTuple

from mailnb.addresses import registered_domain
from mailnb.features.hashing import Features, Tokens, View, in_view, numbered
from mailnb.features.senders import Senders, is_free_mail
from mailnb.features.sent import Sent
from mailnb.features.words import as_tokens, utf8
from mailnb.mail.content import Content

MANY_LINKS = 10

_NO_REPLY = re.compile(r"(?:no|not)[-_.]?reply")
# How relays and services name the author for whom they write.
_ON_BEHALF = re.compile(r"(?i)\w@\w|\b(?:via|through|on behalf of)\b")


class Standing(IntEnum):
    """How much the sender shows of who they are."""

    NONE = 0
    SOME = 1
    ESTABLISHED = 2
    # On a discussion list the header is the list's, and shows nothing of the author.
    LIST = 3


class Form(IntEnum):
    LETTER = 0
    NOTICE = 1
    NEWSLETTER = 2


class Kind(NamedTuple):
    standing: Standing
    form: Form


_TOKENS = {
    kind: f"kind: {kind.standing.name} {kind.form.name}".lower().encode()
    for kind in starmap(Kind, product(Standing, Form))
}
KIND_FEATURES = dict(
    zip(numbered(Tokens({View.KIND: list(_TOKENS.values())})).tolist(), _TOKENS, strict=True)
)


def kind_of(features: Features) -> Kind | None:
    """None for a message that release 0.1 stored."""
    return next(map(KIND_FEATURES.get, in_view(features, View.KIND).tolist()), None)


def newsletter_of(features: Features) -> int:
    """For an issue of a newsletter, the feature that says who signed or sent it. Otherwise 0."""
    kind = kind_of(features)
    if not kind or kind.form is not Form.NEWSLETTER:
        return 0
    return next(iter(in_view(features, View.ORIGIN).tolist()), 0)


def kind_tokens(sent: Sent, senders: Senders, content: Content) -> dict[View, list[bytes]]:
    values, domain = sent.values, senders.domain
    label = domain.partition(".")[0]
    own = bool(domain) and not is_free_mail(domain) and not senders.may_be_forged
    signers = set(map(registered_domain, senders.signers))
    signed = own and senders.signed
    in_name = own and len(label) > 1 and _squeezed(label) in _squeezed(senders.name.lower())
    in_text = own and len(label) > 2 and _names(content.text, label)
    linked = domain in senders.link_domains
    sent_by_it = registered_domain(senders.envelope.rpartition("@")[2]) == domain
    # Each is several times as common in wanted mail from strangers as in spam.
    signs = own * sum(
        (
            2 * (in_name or in_text),
            linked,
            len(signers) > 1,
            len(content.links) >= MANY_LINKS,
            "feedback-id" in values,
            "list-unsubscribe-post" in values,
            bool(_NO_REPLY.search(senders.address)),
        )
    )
    if _is_a_post(values):
        kind = Kind(Standing.LIST, Form.LETTER)
        name = (values.get("list-id") or values.get("to", b"")).rpartition(b"<")[2]
        origin = b"list " + name.lower()
    else:
        established = (signed and (in_name or in_text)) or (signers and signs >= 3)
        # Phishing names the domain that it forges, but seldom troubles to fake the rest.
        # Mail without a route was written here.
        traceable = bool(signers or senders.on_route or (sent_by_it and linked) or not sent.hops)
        standing = Standing(2 if established else int(signed or (signs >= 2 and traceable)))
        kind = Kind(standing, _form(sent, senders, content))
        # Without a signature, the name of a domain may be anybody's.
        origin = utf8(f"signed by {domain}" if signed else f"from {senders.address}")
    # A shop's newsletter and its receipts are two authors, whom a person may want differently.
    author = f"{senders.address} {senders.name} {senders.reply_to} {kind.form is Form.NEWSLETTER}"
    facts = [
        f"signed by its domain: {signed}",
        f"domain in the name: {in_name}",
        f"domain in the text: {in_text}",
        f"links to its domain: {linked}",
        f"sent by its domain: {sent_by_it}",
        f"from a subdomain: {senders.host != domain}",
        f"signed, named: {signed}, {in_name or in_text}",
        f"signed, in name, in text, linked: {signed}, {in_name}, {in_text}, {linked}",
        f"signs of standing: {min(signs, 5)}",
    ]
    return {
        View.STANDING: as_tokens(facts),
        View.ORIGIN: [origin] if senders.address else [],
        View.AUTHOR: [utf8(author)],
        View.KIND: [_TOKENS[kind]],
    }


def _is_a_post(values: dict[str, bytes]) -> bool:
    """Automatic notices say `Precedence: list` too, to be spared out-of-office replies."""
    named_list = values.get("precedence") == b"list" and "list-id" in values
    return named_list or b"mailto:" in values.get("list-post", b"")


def _form(sent: Sent, senders: Senders, content: Content) -> Form:
    # A relay's link for unsubscribing is on all that it passes on, whoever wrote it.
    is_relayed = _ON_BEHALF.search(senders.name) and senders.address not in senders.name.lower()
    if "list-unsubscribe" in sent.values and not is_relayed:
        return Form.NEWSLETTER
    return Form.NOTICE if content.tags and "in-reply-to" not in sent.values else Form.LETTER


def _squeezed(text: str) -> str:
    return text.replace(" ", "").replace("-", "").replace("'", "")


def _names(text: str, label: str) -> bool:
    """As a name, that is, and not only inside an address or a link."""
    *befores, _ = _squeezed(text.lower()).split(_squeezed(label) or label, 20)
    return any(not before.endswith(("@", "/", ".")) for before in befores)
