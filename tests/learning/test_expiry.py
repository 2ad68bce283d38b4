from mailnb.learning import expiry
from mailnb.store.tables.ledger import Entry


def test_forgotten_uncounted_and_weak_labels_go_first(monkeypatch):
    monkeypatch.setattr(expiry, "KEPT_SHARE", 0)
    monkeypatch.setattr(expiry, "RECENT", 1)
    entries = [
        Entry(b"counted", "ham", strong=1, weight=1, size=1),
        Entry(b"counted weak", "ham", strong=0, weight=1, size=1),
        Entry(b"uncounted", "ham", strong=1, size=1),
        Entry(b"recent", "ham", strong=1, size=1),
        Entry(b"expired", "ham", strong=1),
        Entry(b"forgotten", None, size=1),
    ]
    assert [entry.identity for entry in expiry.expired(entries, 5)] == [
        *(b"forgotten", b"uncounted", b"counted weak", b"counted", b"recent")
    ]


def test_a_flood_of_one_class_does_not_push_out_the_other(monkeypatch):
    monkeypatch.setattr(expiry, "MAX_FEATURES", 500)
    entries = [Entry(b"", label, 1, size=1) for label in ["ham"] * 200 + ["spam"] * 1000]
    assert {entry.label for entry in expiry.expired(entries, 1200)} == {"spam"}
