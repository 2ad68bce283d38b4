"""The tables of the current format."""

from mailnb.store.tables.folder_tables import FOLDER_TABLES
from mailnb.store.tables.table import Table

FORMAT_VERSION = 1

# The site model's owner. No address resolves to it.
SITE = ""

# One row for each user with labels, and one for the site.
MODELS = Table(
    "models",
    {"owner": str, "summary": bytes, "changed_at": float},
    key=("owner",),
    indexes=(("changed_at",),),
)

# A model's counts are the sum of its segments, each named by the digest of its data.
SEGMENTS = Table(
    "segments",
    {"owner": str, "level": int, "digest": int, "data": bytes},
    key=("owner", "level"),
    large_rows=True,
)

# `label` is NULL once forgotten. `held` keeps weak labels off what a person forgot or undid.
# `weight` is how many times the message is in the counts; `size` is the room that its features
# take, and 0 once they have expired. `passive` marks mail that was merely kept, and `sender` is
# a hash of the From address.
LEDGER = Table(
    "ledger",
    {
        "owner": str,
        "identity": bytes,
        "label": str,
        "strong": int,
        "held": int,
        "weight": int,
        "size": int,
        "position": int,
        "passive": int,
        "sender": int,
    },
    key=("owner", "identity"),
    indexes=(("owner", "sender"),),
)

FEATURES = Table(
    "features",
    {"owner": str, "identity": bytes, "data": bytes},
    key=("owner", "identity"),
    large_rows=True,
)

# One row for each change of label, with what undoing it restores.
HISTORY = Table(
    "history",
    {
        "owner": str,
        "position": int,
        "identity": bytes,
        "at": float,
        "label": str,
        "strong": int,
        "previous_label": str,
        "previous_strong": int,
        "source": str,
        "folder": str,
        "sender": str,
        "subject": str,
        "message_id": str,
        "undone": int,
    },
    key=("owner", "position"),
)

TABLES = (MODELS, SEGMENTS, LEDGER, FEATURES, HISTORY, *FOLDER_TABLES)
