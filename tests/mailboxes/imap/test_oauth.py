# ruff: noqa: F811
import logging
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from mailnb.mailboxes.imap.oauth import Authorization, ConsentError, OAuthError, access_token
from mailnb.settings.oauth import OAuthSettings
from testbed.fakes.oauth_provider import provider  # noqa: F401
from testbed.mail import ALICE, BOB
from testbed.servers.process import HOST, free_port


def test_a_good_token_is_reused_and_kept_privately(provider):
    provider.sign_in(ALICE)
    settings = provider.settings()
    assert provider.access_tokens == {access_token(settings, ALICE): ALICE}
    assert len(provider.requests) == 1
    assert stat.S_IMODE(settings.token_file.stat().st_mode) == 0o600
    assert stat.S_IMODE(settings.token_file.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("rotates", [True, False])
def test_tokens_near_their_end_are_refreshed_again_and_again(provider, rotates):
    provider.lifetime, provider.rotates = 60, rotates
    provider.sign_in(ALICE)
    tokens = [access_token(provider.settings(), ALICE) for _ in range(3)]
    assert tokens == list(provider.access_tokens)[1:]


def test_callers_at_once_spend_a_refresh_token_once(provider):
    provider.lifetime = 60
    provider.sign_in(ALICE)
    provider.lifetime = 3600
    with ThreadPoolExecutor(6) as pool:
        tokens = set(pool.map(lambda _: access_token(provider.settings(), ALICE), range(6)))
    assert (len(tokens), len(provider.requests)) == (1, 2)


def test_lapsed_consent_says_how_to_renew_it(provider):
    with pytest.raises(ConsentError, match=f"not signed in yet. Run: mailnb login {ALICE}"):
        access_token(provider.settings(), ALICE)
    provider.sign_in(ALICE)
    provider.refresh_tokens.clear()
    with pytest.raises(ConsentError, match=f"Expired or revoked.* mailnb login {ALICE}"):
        access_token(provider.settings(), ALICE, refresh=True)
    provider.sign_in(ALICE)
    assert access_token(provider.settings(), ALICE, refresh=True) in provider.access_tokens


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ((503, "<html>Down for repairs</html>"), "gave no token"),
        ((200, "[]"), "gave no token"),
        ((200, {"access_token": None}), "gave no token"),
        ((200, {"access_token": "a", "expires_in": "soon"}), "gave no token"),
        ((503, {"error": "temporarily_unavailable"}), "Try later"),
        ((401, {"error": "invalid_client", "error_description": "a\nb"}), r"a\\nb.*client_id"),
    ],
)
def test_a_providers_trouble_does_not_cost_the_grant(provider, fault, said):
    provider.sign_in(ALICE)
    provider.fault = fault
    with pytest.raises(OAuthError, match=said) as raised:
        access_token(provider.settings(), ALICE, refresh=True)
    assert not isinstance(raised.value, ConsentError)
    provider.fault = None
    assert access_token(provider.settings(), ALICE, refresh=True) in provider.access_tokens


def test_no_token_goes_to_a_server_that_cannot_be_verified(provider, monkeypatch):
    provider.sign_in(ALICE)
    down = provider.settings(token_url=f"https://{HOST}:{free_port()}/token")
    with pytest.raises(OAuthError, match="cannot be reached"):
        access_token(down, ALICE, refresh=True)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with pytest.raises(OAuthError, match="certificate"):
        access_token(provider.settings(), ALICE, refresh=True)
    assert len(provider.requests) == 1


def test_no_secret_reaches_a_debug_log(provider, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfhush-hush\r\n")
    settings = provider.settings(provider="google", client_secret_file=tmp_path / "secret")
    provider.sign_in(ALICE, settings)
    access_token(settings, ALICE, refresh=True)
    assert [request["client_secret"] for request in provider.requests] == ["hush-hush"] * 2
    assert "POST /token" in caplog.text
    for secret in ("hush-hush", *provider.access_tokens, *provider.refresh_tokens):
        assert secret not in caplog.text


def test_a_file_that_is_not_this_logins_is_neither_used_nor_replaced(provider, tmp_path):
    provider.sign_in(ALICE)
    for attempt in (lambda: access_token(provider.settings(), BOB), lambda: provider.sign_in(BOB)):
        with pytest.raises(ConsentError, match=f"holds the tokens of {ALICE}"):
            attempt()
    (tmp_path / "notes").write_text("Precious")
    with pytest.raises(ConsentError, match="not a token file"):
        provider.sign_in(ALICE, provider.settings(token_file=tmp_path / "notes"))
    assert (tmp_path / "notes").read_text() == "Precious"


def test_a_refusal_or_another_sign_ins_code_stores_nothing(provider):
    ours, other = (Authorization(provider.settings(), ALICE, 1) for _ in range(2))
    with pytest.raises(ConsentError, match="access_denied"):
        ours.finish(provider.consent(ours.url).replace("code=", "error=access_denied&x="))
    with pytest.raises(ConsentError, match="not given"):
        ours.finish(provider.consent(other.url))
    provider.fault = (200, {"access_token": "brief"})
    with pytest.raises(OAuthError, match="no refresh token"):
        ours.finish(provider.consent(ours.url))
    assert not provider.settings().token_file.exists()


@pytest.mark.parametrize(
    ("name", "start", "asked"),
    [
        (
            "google",
            "https://accounts.google.com/o/oauth2/v2/auth?",
            {
                "scope": "https://mail.google.com/",
                "access_type": "offline",
                "redirect_uri": "http://127.0.0.1:8400",
            },
        ),
        (
            "microsoft",
            "https://login.microsoftonline.com/example.org/oauth2/v2.0/authorize?",
            {
                "scope": "https://outlook.office.com/IMAP.AccessAsUser.All offline_access",
                "redirect_uri": "http://localhost:8400",
            },
        ),
    ],
)
def test_each_provider_is_asked_as_it_documents(tmp_path, name, start, asked):
    (tmp_path / "secret").write_text("hush")
    settings = OAuthSettings(name, "app", tmp_path / "t", tmp_path / "secret", "example.org")
    url = Authorization(settings, ALICE, 8400).url
    assert url.startswith(start)
    expected = asked | {"code_challenge_method": "S256", "response_type": "code"}
    assert expected.items() <= dict(parse_qsl(urlsplit(url).query)).items()


@pytest.mark.parametrize(
    ("name", "more", "missing"),
    [
        ("google", {}, "client_secret_file"),
        ("other", {}, "authorize_url"),
        ("microsoft", {"token_url": "http://login.example.org/"}, "https://"),
    ],
)
def test_unusable_settings_are_refused(name, more, missing):
    with pytest.raises(ValueError, match=missing):
        OAuthSettings(name, "app", Path("tokens"), **more)
