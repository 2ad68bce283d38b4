"""How the body is built: its parts, its tags and its links."""

import re

from mailnb.features.words import as_tokens, form_of, utf8, words_of
from mailnb.mail.content import Content
from mailnb.mail.mime import Message

PARTS = 20
TAGS = 40
LINKS = 4
IMAGES = 2

_PATH_WORD = re.compile(rb"\w+")


def structure_tokens(message: Message, content: Content) -> list[bytes]:
    facts: list[str] = []
    previous = "top"
    for part in message.parts[:PARTS]:
        form = f"{part.kind} {part.charset} {part.encoding}"
        facts += (part.kind, form, f"{form} after {previous}")
        previous = part.kind
        if not part.kind.startswith("multipart/") and (name := part.filename.lower()):
            facts.append("file type: " + name.rpartition(".")[2][:20])
            facts += ["file name: " + word.decode() for word in words_of(name, 8)]
        if not part.kind.startswith(("text/", "multipart/")):
            facts.append(f"{part.kind} of under {1 << len(part.body).bit_length()} bytes")
            facts.append("file starts " + part.content(32)[:16].hex())
    if tags := content.tags[:TAGS]:
        facts.append(f"hidden characters: under {1 << content.hidden_chars.bit_length()}")
        previous = ""
        for tag, attributes in tags:
            facts += (f"<{tag}>", f"<{previous}><{tag}>", f"<{tag} {' '.join(attributes)[:80]}>")
            previous = tag
    links = dict.fromkeys(content.links[:LINKS] + content.images[:IMAGES])
    return as_tokens(set(facts)) + (_link_parts(list(links)) if links else [])


def _link_parts(links: list[str]) -> list[bytes]:
    urls = [utf8("".join(link[:200].lower().split())) for link in links]
    parts = [b"link like " + form[:24] for form in form_of(b"\n".join(urls)).split()]
    for url in urls:
        path = url.partition(b"//")[2].partition(b"/")[2]
        parts += [b"link path: " + word for word in _PATH_WORD.findall(path)[:5]]
    return parts
