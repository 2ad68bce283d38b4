"""Gathers every view of a message. Never raises, and gives at most a few thousand features."""

from collections.abc import Iterator, Sequence

from mailnb.features.body import structure_tokens
from mailnb.features.consistency import consistency_tokens
from mailnb.features.hashing import Features, Tokens, View, distinct, named, numbered
from mailnb.features.header import header_form, header_words
from mailnb.features.kinds import kind_tokens
from mailnb.features.language import language_tokens
from mailnb.features.manner import manner_tokens
from mailnb.features.proven import as_proven
from mailnb.features.senders import read_senders, sender_tokens
from mailnb.features.sent import Sent, as_sent
from mailnb.features.words import form_of, utf8, words_of
from mailnb.mail.content import read_content
from mailnb.mail.headers import header_text
from mailnb.mail.mime import Message
from mailnb.mail.sender.authentication import Authentication, authenticate
from mailnb.mail.sender.trust import NO_TRUST
from mailnb.mail.text.folding import fold
from mailnb.mail.text.gateways import without_tags

SUBJECT_CHARS = 200
# The beginning of a text says what it is, and words that a sender adds at the end cannot sway it.
WORDING_CHARS = 2000
TEXT_WORDS = 200
PAIRED_WORDS = 130
OPENING_WORDS = 7
FORM_BYTES = 600
# So many messages go through each step together, and have their tokens in memory at once.
AT_ONCE = 25

_PAIRS = {
    View.SUBJECT: (View.SUBJECT, SUBJECT_CHARS),
    View.WORD_PAIRS: (View.TEXT_WORDS, PAIRED_WORDS),
    View.OPENING: (View.TEXT_WORDS, OPENING_WORDS),
}


def extract(message: Message, authentication: Authentication | None = None) -> Features:
    """Without `authentication`, nothing is proven."""
    [features] = extract_many([message], [authentication or authenticate(message, NO_TRUST)])
    return features


def extract_many(
    messages: Sequence[Message], authentications: Sequence[Authentication]
) -> Iterator[Features]:
    """As `extract` for each, and faster: a step's code stays in the processor's caches."""
    for start in range(0, len(messages), AT_ONCE):
        some = slice(start, start + AT_ONCE)
        tokens = _tokens(messages[some], authentications[some])
        yield from list(map(distinct, map(numbered, tokens)))


def describe(message: Message, authentication: Authentication | None = None) -> dict[int, str]:
    """The text that each feature stands for."""
    [tokens] = _tokens([message], [authentication or authenticate(message, NO_TRUST)])
    names = (name.decode(errors="backslashreplace") for name in named(tokens))
    return dict(zip(numbered(tokens).tolist(), names, strict=True))


def _tokens(messages: Sequence[Message], authentications: Sequence[Authentication]) -> list[Tokens]:
    """Every list in here has one item for each message."""
    messages = list(map(as_proven, messages, authentications))
    charsets = [message.charset for message in messages]
    sent = [as_sent(message.fields) for message in messages]
    contents = list(map(read_content, messages))
    subjects = list(map(_untag_subject, sent, charsets))
    senders = list(map(read_senders, messages, sent, contents, authentications))
    all_tokens = list(map(_of_wording, subjects, [each.text[:WORDING_CHARS] for each in contents]))
    for view, found in (
        (View.HEADER_WORDS, map(header_words, sent, charsets)),
        (View.HEADER_FORM, map(header_form, sent)),
        (View.CONSISTENCY, map(consistency_tokens, sent, senders, contents)),
        (View.STRUCTURE, map(structure_tokens, messages, contents)),
        (View.MANNER, map(manner_tokens, sent, senders, subjects, contents)),
    ):
        for tokens, words in zip(all_tokens, found, strict=True):
            tokens.words[view] = words
    for several in (map(sender_tokens, senders), map(kind_tokens, sent, senders, contents)):
        for tokens, views in zip(all_tokens, several, strict=True):
            tokens.words |= views
    return all_tokens


def _of_wording(subject: str, text: str) -> Tokens:
    of_subject, of_text = words_of(subject), words_of(text, TEXT_WORDS)
    words = {
        View.SUBJECT: of_subject,
        View.TEXT_WORDS: of_text,
        View.OPENING: of_text[:OPENING_WORDS][:-1],
        View.LANGUAGE: language_tokens(of_subject + of_text),
    }
    grams = {View.SUBJECT: utf8(f" {subject} "), View.TEXT_FORM: form_of(utf8(text))[:FORM_BYTES]}
    return Tokens(words, _PAIRS, grams)


def _untag_subject(sent: Sent, charset: str) -> str:
    """The subject as it is shown, without another filter's tag, which `sent` loses too."""
    if "subject" not in sent.values:
        return ""
    written = without_tags(sent.values["subject"].decode("latin-1")).encode("latin-1")
    shown = header_text(written, charset)  # a tag may also be inside an encoded word
    subject = without_tags(shown)
    sent.values["subject"] = written if subject == shown else utf8(subject)
    return fold(subject)[:SUBJECT_CHARS]
