import pytest

from mailnb.settings import Override, Settings
from mailnb.users import AddressError, Users


@pytest.mark.parametrize(
    ("settings", "address", "user"),
    [
        ({}, "<Alice+News@Example.ORG.>", "alice@example.org"),
        ({}, "Alice", "alice"),
        ({}, "+a+b@example.org", "+a@example.org"),
        ({}, '"alice"@example.org', "alice@example.org"),
        ({}, "JOSE\u0301@example.org", "josé@example.org"),
        ({"recipient_delimiter": "+-"}, "alice-news@example.org", "alice@example.org"),
        ({"recipient_delimiter": ""}, "alice+news@example.org", "alice+news@example.org"),
        ({"default_domain": "Example.org"}, "alice", "alice@example.org"),
        ({"aliases": {"Info@a.example": "b", "b": "c"}}, "info+x@a.example", "c"),
        ({"aliases": {"a": "b", "b": "a"}}, "b", "a"),
    ],
)
def test_resolving(settings, address, user):
    users = Users(Settings(**settings))
    assert users.resolve(address) == user
    assert users.resolve(user) == user


@pytest.mark.parametrize("address", ["", " ", "<>", "a\nb", "a\0", "a\udcff", "a" * 600])
def test_what_cannot_be_a_user(address):
    with pytest.raises(AddressError, match="cannot be a user"):
        Users(Settings()).resolve(address)


def test_the_most_particular_setting_wins():
    users = Users(
        Settings(
            threshold=6,
            local_domains=("a.example", "b.example"),
            domains={"A.example": Override(threshold=7, mode="tag")},
            users={"Alice@a.example": Override(threshold=8), "bob": Override(mode="off")},
        )
    )
    found = {
        address: (users.policy(address).threshold, users.policy(address).mode)
        for address in ("alice+x@a.example", "carol@a.example", "alice@b.example", "bob@b.example")
    }
    assert list(found.values()) == [(8, "tag"), (7, "tag"), (6, "flag"), (6, "off")]
    assert users.policy("alice@elsewhere.example").mode == "off"


@pytest.mark.parametrize("typed", ["bücher.example", "BÜCHER.example.", "xn--bcher-kva.example"])
@pytest.mark.parametrize("address", ["a@bücher.example", "a@XN--bcher-kva.example"])
def test_a_domain_is_the_same_in_either_spelling(typed, address):
    users = Users(Settings(local_domains=(typed,), domains={typed: Override(threshold=9.0)}))
    assert users.is_local(address)
    assert users.policy(address).threshold == 9.0
    assert users.resolve(address) == "a@xn--bcher-kva.example"
