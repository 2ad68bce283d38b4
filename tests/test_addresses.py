from pathlib import Path

import pytest
from publicsuffixlist import PSLFILE, PublicSuffixList

from mailnb.addresses import plain_domain, registered_domain


@pytest.mark.parametrize(
    "typed",
    ["Bücher.example.", "bu\u0308cher.example", "ｂücher。example", "XN--BCHER-KVA.example"],
)
def test_a_domain_has_one_spelling(typed):
    assert plain_domain(typed) == "xn--bcher-kva.example"


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("mout.web.de", "web.de"),
        ("WWW.Shop.co.uk.", "shop.co.uk"),
        ("www.alice.github.io", "alice.github.io"),
        ("a.b.example.test", "example.test"),
        ("www.bücher.example", "xn--bcher-kva.example"),
        ("192.0.2.1", "192.0.2.1"),
        ("co.uk", "co.uk"),
        ("localhost", "localhost"),
        ("", ""),
        ("a..b.\udc80", "a..b.\udc80"),
        ("a.b.xn--\udc80", "b.xn--\udc80"),
        ("a.b.xn--\xff", "b.xn--\xff"),
        ("a.b.xn--99999", "b.xn--99999"),
    ],
)
def test_registered_domains(host, domain):
    assert registered_domain(host) == domain


def test_loading_by_top_level_domain_agrees_with_the_whole_list():
    whole = PublicSuffixList()
    lines = Path(PSLFILE).read_text(encoding="utf-8").splitlines()
    for rule in (line for line in lines if line and not line.startswith("//")):
        host = plain_domain("a.b." + rule.lstrip("!").replace("*", "c"))
        assert registered_domain(host) == whole.privatesuffix(host), rule
