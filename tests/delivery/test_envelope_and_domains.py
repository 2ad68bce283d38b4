"""What the front ends know of a message besides its bytes."""

import pytest

from mailnb.delivery.pipe import sender_in
from testbed.fakes.peers import Hop, Talk, proxy_to
from testbed.mail import spam, trained_filter


def test_a_local_domain_is_the_same_in_either_spelling(tmp_path):
    trained_filter(tmp_path / "db", "a@bücher.example").close()
    settings = 'local_domains = ["bücher.example"]'
    with Hop() as hop, proxy_to(hop, settings, db=tmp_path / "db") as server, Talk(server) as talk:
        assert talk.send(b"X-Spam-Flag: NO\r\n" + spam(), "a@xn--bcher-kva.example") == [250]
    copy = hop.copy_for("a@xn--bcher-kva.example")
    assert copy.startswith(b"X-Spam: Yes\r\nX-Spam-Flag: YES\r\n")
    assert b"\nX-Original-Spam-Flag: NO" in copy


@pytest.mark.parametrize(
    ("line", "sender"),
    [
        (b"From carol@example.net  Mon Mar  3 08:29:21 2025\n", "carol@example.net"),
        (b"From MAILER-DAEMON  Mon Mar  3 08:29:21 2025\n", ""),
        (b"From - Mon Mar  3 08:29:21 2025\n", None),
        (b"From \n", None),
        (b"", None),
    ],
)
def test_a_delivery_agent_tells_the_sender_in_the_first_line(line, sender):
    assert sender_in(line) == sender
