"""Runs the milter hook-up in filters/sendmail/ in Debian's Sendmail, with a private Dovecot.

    .venv/bin/python -m contrib.benchmarks.hookups.sendmail FOLDER

Sendmail is unpacked into FOLDER, since its package conflicts with Postfix's. Needs root.
"""

import subprocess

from contrib.benchmarks.hookups.rig import Mta, check_deliveries, trained_mailnb, unpacked
from testbed.servers.dovecot import Dovecot
from testbed.servers.process import HOST, free_port, shipped


def sendmail(root, milter_port, lmtp_port):
    mta = Mta(free_port())
    macros = root / "usr/share/sendmail/cf"
    (mta.dir / "queue").mkdir(0o700)
    switch = mta.write("switch", "hosts files\naliases files\n")
    hosts = mta.write("hosts", f"{HOST} mx.example.org\n")
    source = f"""
define(`_CF_DIR_', `{macros}/')include(`{macros}/m4/cf.m4')
OSTYPE(`linux')
define(`QUEUE_DIR', `{mta.dir}/queue')
define(`confPID_FILE', `{mta.dir}/pid')
define(`confSERVICE_SWITCH_FILE', `{switch}')
define(`confHOSTS_FILE', `{hosts}')
define(`confDONT_PROBE_INTERFACES', `True')
define(`confTO_IDENT', `0')
define(`confQUEUE_LA', `999')define(`confREFUSE_LA', `999')
undefine(`ALIAS_FILE')undefine(`STATUS_FILE')
FEATURE(`no_default_msa')FEATURE(`nocanonify')FEATURE(`accept_unresolvable_domains')
FEATURE(`local_lmtp', `[IPC]', `TCP [{HOST}] {lmtp_port}')
MODIFY_MAILER_FLAGS(`LOCAL', `-w')
DAEMON_OPTIONS(`Name=MTA, Addr={HOST}, Port={mta.port}')
LOCAL_DOMAIN(`example.org')
define(`SMART_HOST', `local:nobody')
{shipped("sendmail/mailnb.mc", {"10027": milter_port})}
MAILER(`local')
"""
    configuration = subprocess.check_output([root / "usr/bin/m4"], input=source, text=True)
    # In a host name of its own: Sendmail waits a minute if the machine's has no dot.
    mta.arguments = [
        *("unshare", "--uts", "sh", "-c", 'hostname mx.example.org && exec "$@"', "sh"),
        root / "usr/libexec/sendmail/sendmail",
        *("-bD", "-C", mta.write("sendmail.cf", configuration)),
    ]
    return mta


def main():
    root = unpacked("sendmail-bin", "m4")
    with (
        Dovecot() as dovecot,
        trained_mailnb("milter") as mailnb,
        sendmail(root, mailnb.ports["milter"], dovecot.lmtp_port) as mta,
    ):
        check_deliveries(mta.port, dovecot, shared_copy=True)


if __name__ == "__main__":
    main()
