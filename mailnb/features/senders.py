"""Who a message is from: its author, its signers, and where its links lead."""

import re
from functools import lru_cache

from msgspec import Struct

from mailnb.addresses import registered_domain
from mailnb.features.hashing import View
from mailnb.features.proven import SIGNER
from mailnb.features.sent import Sent
from mailnb.features.words import as_tokens, form_of, utf8, words_of
from mailnb.mail.author import address_in
from mailnb.mail.content import Content
from mailnb.mail.mime import Message
from mailnb.mail.sender.authentication import Authentication
from mailnb.mail.text.folding import fold

MAX_SIGNATURES = 4
MAX_LINKS = 60
MAX_HOSTS = 15
NAME_CHARS = 200
NAME_WORDS = 10

# Anyone can have an address here, so the domain's signature and name say nothing of the author.
# The largest providers have their name under many countries' endings.
_FREE_MAIL_NAMES = frozenset(("gmail", "hotmail", "outlook", "yahoo", "gmx", "yandex", "aol"))
_FREE_MAIL = frozenset(
    """
    googlemail.com live.com live.co.uk live.ca live.de live.fr live.it live.nl msn.com ymail.com
    icloud.com me.com proton.me protonmail.com protonmail.ch web.de mail.com mail.ru mail.de
    rambler.ru inbox.ru inbox.lv bk.ru list.ru qq.com foxmail.com 163.com 126.com sina.com sina.cn
    naver.com daum.net hanmail.net rediffmail.com zohomail.com t-online.de freenet.de orange.fr
    laposte.net libero.it seznam.cz wp.pl onet.pl onet.eu uol.com.br bol.com.br onmicrosoft.com
    """.split()  # noqa: SIM905
)
_SELECTOR = re.compile(rb";\s*+s\s*+=\s*+([\w.-]{1,63})")
_LINK_HOST = re.compile(r"(?m)^[ \t]*+(?:https?:|(?=//|www\.))/*+(?:[^/@\n]*+@)?([\w.-]++)")


class Senders(Struct):
    """What is left of the message's claims once `as_proven` has taken out the false ones."""

    address: str
    name: str
    host: str
    domain: str
    signers: list[str]
    selectors: list[bytes]
    envelope: str
    reply_to: str
    link_hosts: list[str]
    link_domains: set[str]
    # The domain is among the signers; one of its hosts is on the route.
    signed: bool
    on_route: bool
    may_be_forged: bool
    # The list or forwarder by which it came, if it failed DMARC on that way; or "".
    relay: str = ""


def is_free_mail(domain: str) -> bool:
    return domain in _FREE_MAIL or domain.partition(".")[0] in _FREE_MAIL_NAMES


def read_senders(
    message: Message, sent: Sent, content: Content, authentication: Authentication
) -> Senders:
    author, reply_to = message.author, sent.values.get("reply-to")
    signers, selectors = [], []
    if "dkim-signature" in sent.values:
        signatures = [value[:2000] for name, value in message.fields if name == "dkim-signature"]
        tags = b";".join([b"", *signatures[:MAX_SIGNATURES]]).lower()
        signers = list(map(bytes.decode, SIGNER.findall(tags)[:MAX_SIGNATURES]))
        selectors = _SELECTOR.findall(tags)[:MAX_SIGNATURES]
    links = content.links[:MAX_LINKS] + content.images[:MAX_LINKS]
    hosts = _LINK_HOST.findall("\n".join([link[:120] for link in links]).lower())
    hosts = list(dict.fromkeys(hosts))[:MAX_HOSTS]
    domain = registered_domain(author.domain)
    return Senders(
        author.address,
        fold(author.name[:NAME_CHARS]),
        author.domain,
        domain,
        signers,
        selectors,
        sent.return_path or "",
        address_in(reply_to.decode(errors="replace")) if reply_to else "",
        hosts,
        set(map(registered_domain, hosts)),
        domain in map(registered_domain, signers),
        domain in [registered_domain(hop.reverse_name) for hop in sent.hops if hop.reverse_name],
        authentication.may_be_forged,
        authentication.failed_via or "",
    )


def sender_tokens(senders: Senders) -> dict[View, list[bytes]]:
    identity = []
    if senders.address:
        identity = [b"from " + utf8(senders.address), *_host_parts("from", senders.host)]
    vouchers = [part for signer in senders.signers for part in _host_parts("signed by", signer)]
    vouchers += [b"signed with key " + selector for selector in senders.selectors]
    local, _, host = senders.envelope.rpartition("@")
    if host:
        vouchers += _host_parts("sent by", host)
        vouchers.append(b"envelope like " + form_of(utf8(local))[:12])
    links = [part for host in senders.link_hosts for part in _host_parts("link to", host)]
    name = _name_parts(senders.name, senders.address)
    if senders.relay:
        # Anyone can pose as a list. So the author has one record for each way that their mail
        # comes, and only the relay's own domain vouches for it.
        way, relay = utf8(f" via {senders.relay}"), utf8(senders.relay)
        identity, name = [each + way for each in identity], [each + way for each in name]
        vouchers = [
            each if each.endswith((b" " + relay, b"." + relay)) else each + way for each in vouchers
        ]
    return {View.SENDER: identity, View.SIGNERS: vouchers, View.LINKS: links, View.NAME: name}


@lru_cache(maxsize=4096)
def _host_parts(role: str, host: str) -> list[bytes]:
    domain = registered_domain(host)
    ending, start = domain.partition(".")[2], host.removesuffix(domain)
    return as_tokens([f"{role} {part}" for part in (host, domain, f"*.{ending}", f"{start}*")])


def _name_parts(name: str, address: str) -> list[bytes]:
    local, _, host = address.rpartition("@")
    forms = form_of(utf8(f"{name}\n~{local}\n~{host}")).split(b"\n")
    return [
        *[b"name: " + word for word in words_of(name, NAME_WORDS)],
        *[b"address: " + word for word in words_of(local, NAME_WORDS)],
        *[b"%d like %s" % (place, form[:16]) for place, form in enumerate(forms)],
    ]
