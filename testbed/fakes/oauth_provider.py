"""An OAuth2 provider on loopback, over TLS, that behaves as Microsoft's is documented to.

It insists on PKCE, leaves offline_access out of the scope it returns, and rotates refresh tokens.
More strictly than Microsoft, it takes each refresh token only once.
"""

import base64
import hashlib
import json
import secrets
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
import trustme

from mailnb.mailboxes.imap.oauth import Authorization
from mailnb.settings.oauth import OAuthSettings
from testbed.servers.process import HOST


class Provider(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__((HOST, 0), _Handler)
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(HOST).configure_cert(context)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.folder = folder
        self.ca_file = folder / "provider-ca.pem"
        authority.cert_pem.write_to_path(self.ca_file)
        self.url = f"https://{HOST}:{self.server_port}"
        self.codes, self.access_tokens, self.refresh_tokens = {}, {}, {}
        self.requests = []
        self.lifetime, self.rotates = 3600, True
        self.fault = None  # (status, body) in place of any token

    def settings(self, **changes):
        usual = {
            "provider": "microsoft",
            "client_id": "an-app",
            "token_file": self.folder / "tokens" / "alice.json",
            "authorize_url": f"{self.url}/authorize",
            "token_url": f"{self.url}/token",
        }
        return OAuthSettings(**usual | changes)

    def toml(self):
        """The same as `settings`, as an inline table."""
        names = ("provider", "client_id", "token_file", "authorize_url", "token_url")
        pairs = (f'{name} = "{getattr(self.settings(), name)}"' for name in names)
        return f"{{ {', '.join(pairs)} }}"

    def consent(self, url, login=None):
        """Where the browser is sent once the person has agreed."""
        asked = dict(parse_qsl(urlsplit(url).query))
        code = secrets.token_urlsafe()
        self.codes[code] = {**asked, "login": login or asked["login_hint"]}
        return f"{asked['redirect_uri']}/?{urlencode({'code': code, 'state': asked['state']})}"

    def sign_in(self, login, settings=None):
        authorization = Authorization(settings or self.settings(), login, 1)
        authorization.finish(self.consent(authorization.url))

    def dovecot_configuration(self, dovecot):
        introspection = dovecot.write(
            "oauth2.conf",
            f"introspection_mode = post\nintrospection_url = {self.url}/introspect\n"
            f"tls_ca_cert_file = {dovecot.write('provider-ca.pem', self.ca_file.read_text())}\n"
            "username_attribute = login\nactive_attribute = active\nactive_value = true\n",
        )
        return (
            "auth_mechanisms = plain xoauth2\n"
            f"passdb {{\n driver = oauth2\n mechanisms = xoauth2\n args = {introspection}\n}}\n"
        )

    def answer(self, path, form):
        if path == "/introspect":
            login = self.access_tokens.get(form["token"])
            return 200, {"active": bool(login), "login": login or "nobody"}
        self.requests.append(form)
        if self.fault:
            return self.fault
        if form.get("client_id") != "an-app":
            return 401, {"error": "invalid_client"}
        first = form["grant_type"] == "authorization_code"
        login = self._redeem(form) if first else self.refresh_tokens.get(form["refresh_token"])
        if not login:
            return 400, {"error": "invalid_grant", "error_description": "Expired or revoked"}
        tokens = {"access_token": secrets.token_urlsafe()}
        self.access_tokens[tokens["access_token"]] = login
        if first or self.rotates:
            self.refresh_tokens.pop(form.get("refresh_token"), None)
            tokens["refresh_token"] = secrets.token_urlsafe()
            self.refresh_tokens[tokens["refresh_token"]] = login
        return 200, {**tokens, "token_type": "Bearer", "expires_in": self.lifetime, "scope": "imap"}

    def _redeem(self, form):
        asked = self.codes.pop(form["code"], {})
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        proof = base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
        matches = (asked.get("code_challenge"), asked.get("redirect_uri"))
        return matches == (proof, form["redirect_uri"]) and asked["login"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        status, answer = self.server.answer(self.path, form)
        body = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(tmp_path, monkeypatch):
    with Provider(tmp_path) as server:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(server.ca_file))
        monkeypatch.setenv("no_proxy", f"{HOST},localhost")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
