"""Reads Dovecot 2.3 or 2.4 with doveconf, and fits the files in filters/dovecot/ to it."""

import re
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cached_property
from itertools import count
from pathlib import Path

from mailnb.setup.edits import Addition, Compiled, Edit, File, Run, folders_for, read
from mailnb.setup.host import BY_HAND, Host, SetupError
from mailnb.setup.shipped import quoted, shipped

VERSIONS = ("2.3", "2.4")

# A setting's name, after those of the sections around it: ("service lmtp", "user").
Key = tuple[str, ...]

_EXTENSIONS = "+fileinto +mailbox +special-use +variables"
_INCLUDE = re.compile(r"(?m)^\s*!include(?:_try)?\s+(\S+)")


class Dovecot:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.folder = host.dovecot_file.parent
        if not host.dovecot_file.exists():
            raise SetupError(
                f"There is no {host.dovecot_file}, and setup knows only Postfix with Dovecot. "
                f"{BY_HAND} For one IMAP account, give --imap."
            )
        self.release = host.run("dovecot", "--version").split()[0]
        self.version = self.release[:3]
        if self.version not in VERSIONS:
            raise SetupError(f"Setup knows Dovecot 2.3 and 2.4, not {self.release}. {BY_HAND}")
        text = self._doveconf("lmtp", "-a")
        if self.version == "2.4":  # whose "all" leaves these out
            text += self._doveconf("lmtp", "base_dir", "libexec_dir", "service/lmtp")
        self._values = dict(parse(text))
        self.sockets = Path(self.get("base_dir"))
        self._check_parts()

    def get(self, *key: str) -> str:
        return self._values.get(key, "")

    def doveadm(self, *arguments: str) -> tuple[str, ...]:
        return ("doveadm", "-c", str(self._host.dovecot_file), *arguments)

    def _doveconf(self, protocol: str, *asked: str) -> str:
        options = ("-c", str(self._host.dovecot_file), "-f", f"protocol={protocol}")
        return self._host.run("doveconf", *options, *asked)

    def _check_parts(self) -> None:
        programs, modules = Path(self.get("libexec_dir")), Path(self.get("mail_plugin_dir"))
        parts = {
            "dovecot-imapd": (programs / "imap").exists(),
            "dovecot-lmtpd": (programs / "lmtp").exists(),
            "dovecot-sieve": any(modules.glob("lib*_sieve_plugin.so")),
        }
        if missing := [package for package, there in parts.items() if not there]:
            raise SetupError(f"Dovecot lacks a part. On Debian: apt install {' '.join(missing)}")
        for name in ("imap", "lmtp"):
            if name not in self.get("protocols").split() and self.get("protocols", name) != "yes":
                raise SetupError(f"Add {name} to Dovecot's `protocols`, and restart it.")
        if not self._host.succeeds(*self.doveadm("service", "status", "anvil")):
            raise SetupError("Dovecot is not running. Start it, and run setup again.")

    def logins(self) -> list[str]:
        """Empty if its user database cannot be listed."""
        try:
            return self._host.run(*self.doveadm("user", "*")).splitlines()
        except SetupError:
            return []

    def takes_lmtp_at(self, place: Path | int) -> bool:
        """`place` is a socket, or a port."""
        for key, value in self._values.items():
            if key[0] == "service lmtp" and len(key) == 3:
                kind, _, name = key[1].partition(" ")
                if kind == "inet_listener" and (key[2], value) == ("port", str(place)):
                    return True
                is_socket = kind == "unix_listener" and isinstance(place, Path)
                if is_socket and (self.sockets / name).resolve() == Path(str(place)).resolve():
                    return True
        return False

    @property
    def own_imap_port(self) -> int | None:
        """That of the listener which an earlier setup gave mailnb."""
        return int(self.get("service imap-login", "inet_listener mailnb", "port") or 0) or None

    @cached_property
    def _inbox(self) -> str:
        keys = (key for key, value in self._values.items() if value == "yes" and len(key) == 2)
        return next((k[0] for k in keys if k[0].startswith("namespace") and k[1] == "inbox"), "")

    @property
    def junk(self) -> str:
        """The name that the configuration gives the Junk folder, below the inbox's prefix."""
        for key, value in self._values.items():
            if key[0] == self._inbox and key[-1] == "special_use" and "\\Junk" in value:
                return key[1].removeprefix("mailbox ")
        return "Junk"

    @cached_property
    def expunged(self) -> str:
        """Where lazy_expunge puts deleted mail, if it is set. That may be for IMAP alone."""
        values = dict(parse(self._doveconf("imap", "-a")))
        name = values.get(("plugin", "lazy_expunge")) or values.get(("lazy_expunge_mailbox",), "")
        return name.rstrip("/.")

    def edits(self, password: str, imap_port: int, *, drop_domains: bool) -> list[Edit]:
        script = self.folder / "junk.sieve"
        if b"mailnb" not in (read(script) or b"mailnb"):
            script = self.folder / "mailnb-junk.sieve"  # the other is the site's own
        passwd = self.folder / "mailnb.passwd"
        owner = {"user = mailnb": f"user = {self._host.account}"}
        parts: dict[str, dict[str, object]] = {
            "listeners": {**owner, "10143": imap_port},
            "login": {**owner, "/etc/dovecot/mailnb.passwd": passwd},
            "sieve": self._sieve_changes(script),
        }
        if drop_domains or self._conf("system-users").exists():
            parts["system-users"] = {}
        reload = self.doveadm("reload")
        return [
            Run(undo=reload),
            File.planned(
                passwd, f"mailnb:{{PLAIN}}{password}\n", 0o640, self.get("default_internal_group")
            ),
            File.planned(script, self._script()),
            *folders_for(self._conf("sieve")),
            *(
                File.planned(self._conf(part), self._shipped(part, changes))
                for part, changes in parts.items()
            ),
            *self._include(),
            Compiled.of(script),
            Run(do=reload),
        ]

    def _conf(self, part: str) -> Path:
        return self.folder / f"conf.d/99-mailnb-{part}.conf"

    def _shipped(self, part: str, changes: dict[str, object]) -> str:
        return shipped(f"filters/dovecot/{self.version}/{self._conf(part).name}", changes)

    def _include(self) -> list[Addition]:
        text = self._host.dovecot_file.read_text(errors="replace")
        if any(
            fnmatch(str(self._conf("sieve")), str(self.folder / p)) for p in _INCLUDE.findall(text)
        ):
            return []
        return [Addition.to(self._host.dovecot_file, f"!include_try {self._conf('*')}\n")]

    def _script(self) -> str:
        maildir = (
            self.get("mail_driver") == "maildir" or self.get("mail_location")[:8] == "maildir:"
        )
        nested = "LAYOUT=fs" in self.get("mail_location")
        separator = self.get(self._inbox, "separator") or ("." if maildir and not nested else "/")
        changes = {
            '"top" ""': f'"top" {quoted(self.get(self._inbox, "prefix"))}',
            '"below" "/"': f'"below" {quoted(separator)}',
            '"new" "Junk"': f'"new" {quoted(self.junk)}',
        }
        return shipped("filters/dovecot/junk.sieve", changes)

    def _sieve_changes(self, script: Path) -> dict[str, object]:
        usual = "/etc/dovecot/junk.sieve"
        if self.version == "2.4":  # where scripts have names, and lists add up
            return {usual: script}
        slots = (f"sieve_before{number if number > 1 else ''}" for number in count(1))
        slot = next(name for name in slots if self.get("plugin", name) in ("", str(script)))
        extensions = [*self.get("plugin", "sieve_extensions").split(), *_EXTENSIONS.split()]
        return {
            f"sieve_before = {usual}": f"{slot} = {script}",
            _EXTENSIONS: " ".join(dict.fromkeys(extensions)),
        }


def parse(text: str) -> Iterator[tuple[Key, str]]:
    """The settings in doveconf's output."""
    sections: list[str] = []
    for line in map(str.strip, text.split("\n")):
        name, equals, value = line.partition(" =")
        if line.startswith("#"):
            continue
        if equals:
            yield (*sections, name), _unquoted(value.strip())
        elif line.endswith("{"):
            kind, _, name = line.removesuffix("{").strip().partition(" ")
            sections.append(f"{kind} {_unquoted(name)}".strip())
        elif line == "}":
            sections.pop()


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] == '"'
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if is_quoted else text
