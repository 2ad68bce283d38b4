"""A private rspamd as a milter on loopback. It looks nothing up, and has two rules of its own."""

import shutil

from testbed.servers.process import HOST, Server, free_port, listening, require

# Mail with one of these in a header stands for mail from a host on a DNS list.
LISTED = b"X-Test-Listed: once\r\n"
LISTED_EVERYWHERE = b"X-Test-Listed: everywhere\r\n"

_RULES = """
for name, score in pairs({once = 6.5, everywhere = 14.0}) do
  rspamd_config:register_symbol{
    name = 'LISTED_' .. name:upper(),
    score = score,
    callback = function(task) return task:get_header('X-Test-Listed') == name end,
  }
end
"""


class Rspamd(Server):
    """Its limits are as it ships. `extended` adds the headers that give its score."""

    def __init__(self, *, extended=False):
        self._rspamd = require("rspamd", "rspamd", root=True)
        super().__init__()
        self.port, self.extended = free_port(), extended
        self._data = self.dir / "data"
        self._data.mkdir()
        shutil.chown(self._data, "nobody")

    def command(self):
        folders = [f"--var={name}={self._data}" for name in ("DBDIR", "RUNDIR", "LOGDIR")]
        config = self.write("rspamd.conf", self._configuration())
        return [self._rspamd, "-f", "-u", "nobody", "-g", "nogroup", "-c", config, *folders]

    def ready(self):
        return listening(self.port)

    def _configuration(self):
        # Of its modules only the one that writes headers is loaded, and none that uses DNS.
        return f"""
lua = "{self.write("rules.lua", _RULES)}";
modules {{ path = "$PLUGINSDIR/milter_headers.lua"; }}
milter_headers {{
  extended_spam_headers = {str(self.extended).lower()};
  skip_local = false;
}}
actions {{ add_header = 6; reject = 15; }}
worker "rspamd_proxy" {{
  bind_socket = "{HOST}:{self.port}";
  count = 1;
  milter = true;
  upstream "local" {{ default = true; self_scan = true; }}
}}
logging {{ type = "console"; level = "warning"; }}
options {{
  filters = "";
  disable_monitoring = true;
  disable_hyperscan = true;
  dns {{ nameserver = ["{HOST}:{free_port()}"]; }}
  url_tld = "{self.write("suffixes", "org")}";
  hs_cache_dir = "$DBDIR";
  tempdir = "$DBDIR";
  pidfile = "$RUNDIR/rspamd.pid";
}}
"""
