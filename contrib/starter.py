"""Builds the starter model that is shipped as mailnb/model/starter.bin.

    python -m contrib.starter CORPORA

CORPORA is a folder with the corpora of docs/measurements.md. The same corpora and the same features
always give the same file, byte for byte.
"""

import argparse
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from contrib.benchmarks.scenarios.mail import Corpora, Message, only, spaced
from mailnb.addresses import registered_domain
from mailnb.features import Features
from mailnb.features.hashing import VIEW_SHIFT, View
from mailnb.mail.author import address_in
from mailnb.model import starter
from mailnb.model.model import Model
from mailnb.model.replay import Example, Replay
from mailnb.model.site import holders
from mailnb.model.starter import StarterSummary
from mailnb.verdict import LABELS
from testbed.samples.fingerprint import features_fingerprint

SOURCES = (
    *("spamassassin", "nvdimm", "jailhouse", "osst", "modern"),
    *("household", "strangers", "campaigns", "bounces"),
)
# Of each class, from each source.
MOST_MESSAGES = 5000
# The lists' ham is mostly patches, so people's conversation would look like spam without these.
# Their headers are Usenet's, and only their text is learned.
NEWSGROUP_POSTS = 3000
TEXT = (View.SUBJECT, View.TEXT_WORDS, View.WORD_PAIRS, View.TEXT_FORM, View.LANGUAGE)
# A feature is counted only if mail from so many registered domains has it.
MIN_SENDERS = 4
# These name one sender or one text, and say nothing about a stranger's mail.
PERSONAL = (View.ORIGIN, View.AUTHOR, View.OPENING)


def build(corpora: Corpora, without: Collection[str] = ()) -> Model:
    """Sources that are named in `without` are left out, so that it can be tested on them."""
    turns = sorted(
        ((rank + 0.5) / len(group), source, rank, message, is_a_post)
        for source, (group, is_a_post) in enumerate(_groups(corpora, without))
        for rank, message in enumerate(group)
    )
    examples, senders = [], defaultdict(list)
    for number, (*_, message, is_a_post) in enumerate(turns):
        features = message.lesson.features
        if is_a_post:
            features = features[_is_in(features, TEXT)]
        examples.append(Example(features, message.label))
        domain = registered_domain(address_in(message.lesson.sender).rpartition("@")[2])
        senders[domain].append(number)
    replay = Replay(examples)
    shared = holders(replay, list(senders.values())) >= MIN_SENDERS
    shared &= ~_is_in(replay.vocabulary, PERSONAL)
    # One sender's ham must not make a whole language look familiar.
    hams = [[n for n in own if examples[n].label == "ham"] for own in senders.values()]
    is_rare = _is_in(replay.vocabulary, [View.LANGUAGE]) & (holders(replay, hams) < MIN_SENDERS)
    replay.countable = np.array([shared, shared & ~is_rare])
    spam = sum(example.label == "spam" for example in examples)
    summary = StarterSummary(spam, len(examples) - spam, fingerprint=features_fingerprint())
    model = replay.run(range(len(examples)), summary)
    summary.replayed_at = 0.0  # a logarithm's last digit may differ between machines
    return model


def _groups(corpora: Corpora, without: Collection[str]) -> Iterator[tuple[list[Message], bool]]:
    for name in SOURCES:
        for label in LABELS if name not in without else ():
            messages = only(label, corpora[name])
            yield spaced(messages, min(len(messages), MOST_MESSAGES)), False
    yield spaced(corpora.newsgroups, NEWSGROUP_POSTS), True


def _is_in(features: Features, views: Collection[View]) -> np.ndarray:
    return np.isin(features >> VIEW_SHIFT, list(views))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora")
    parser.add_argument("--output", type=Path, default=starter.PATH)
    options = parser.parse_args()
    model = build(Corpora(options.corpora))
    # A running mailnb has the old file mapped, so it is replaced and not written over.
    (new := options.output.with_suffix(".new")).write_bytes(data := starter.starter_file(model))
    new.replace(options.output)
    print(f"{options.output}: {len(model.segments[0]):,} features, {len(data):,} bytes")


if __name__ == "__main__":
    main()
