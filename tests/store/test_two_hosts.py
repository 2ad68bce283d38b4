"""Two servers on one PostgreSQL, with mail arriving and being moved while things fail."""

import itertools
import os
import smtplib
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from mailnb import SpamFilter
from mailnb.store.tables.leases import Leases
from testbed.contents import assert_counts_are_the_ledgers_sum
from testbed.mail import ham, message, spam, trained_filter
from testbed.servers.dovecot import Dovecot
from testbed.servers.mailnb import Mailnb
from testbed.servers.postgresql import PASSWORD, PostgreSQL
from testbed.servers.process import HOST, wait_for

USERS = [f"{name}@example.org" for name in ("alice", "bob", "carol", "dave")]


def offer(server, user, raw):
    """Whether the server took the message. Like any MTA, the caller tries again if not."""
    with suppress(OSError), smtplib.LMTP(HOST, server.ports["lmtp"], "mx", timeout=60) as client:
        try:
            client.sendmail("sender@example.com", [user], raw)
        except smtplib.SMTPResponseException as refusal:
            assert refusal.smtp_code < 500
            return False
        return True
    return False


class Traffic:
    """Delivers numbered mail through either server. Its readers move every third to Junk."""

    def __init__(self, servers, dovecot):
        self.servers, self.dovecot = servers, dovecot
        self.sent, self.moved = [], []
        self.done = threading.Event()

    def run(self):
        turns = itertools.cycle(self.servers)
        with ExitStack() as stack:
            readers = {user: stack.enter_context(self.dovecot.imap(user)) for user in USERS}
            while not self.done.wait(0.02):
                number = len(self.sent)
                user = USERS[number % len(USERS)]
                body = ham(number) if number % 3 else message(f"Word{number}", subject=number)
                raw = b"X-Number: <%d>\r\n" % number + body
                wait_for(lambda: offer(next(turns), user, raw), "a delivery")  # noqa: B023
                self.sent.append((user, raw))
                readers[user].select_folder("INBOX")
                found = readers[user].search(["HEADER", "X-Number", f"<{number}>"])
                if found and not number % 3:
                    readers[user].move(found, "Junk")
                    self.moved.append((user, raw))

    def wait_for_more(self, running):
        goal = len(self.sent) + 15
        wait_for(lambda: len(self.sent) >= goal or running.done(), "more mail", 120)
        return goal


def test_no_mail_and_no_label_is_lost_when_a_host_dies_and_the_database_restarts():
    with ExitStack() as stack:
        postgresql = stack.enter_context(PostgreSQL())
        dovecot = stack.enter_context(Dovecot(users=USERS))
        url = postgresql.new_database()
        store = stack.enter_context(trained_filter(url, *USERS))
        settings = f"""
            serve.workers = 1
            sync.interval = 0.3
            sync.lease_seconds = 2
            [sync.server]
            imap = "imap://{dovecot.master_user}@{HOST}:{dovecot.imap_port}"
            password_file = "{dovecot.master_password_file}"
            users = {USERS}
        """
        next_hop = f"lmtp://{HOST}:{dovecot.lmtp_port}"
        servers = [
            stack.enter_context(Mailnb("lmtp", next_hop=next_hop, settings=settings, db=url))
            for _ in range(2)
        ]
        traffic = Traffic(servers, dovecot)

        def all_learned():
            return all(store.label(user, raw) == "spam" for user, raw in list(traffic.moved))

        running = stack.enter_context(ThreadPoolExecutor()).submit(traffic.run)
        stack.callback(traffic.done.set)
        traffic.wait_for_more(running)
        leases = Leases(store.db, "onlooker")
        wait_for(lambda: len(leases.hosts()) == 2, "two hosts")
        # The death of a host that has no accounts would prove nothing.
        holder = wait_for(lambda: next(iter(leases.holders().values()), None), "a lease")
        session = os.getsid(int(holder.rpartition(":")[2]))
        survivor, doomed = sorted(servers, key=lambda server: server.process.pid == session)
        assert doomed.process.pid == session
        doomed.kill()
        traffic.wait_for_more(running)
        postgresql.kill()
        in_outage = traffic.wait_for_more(running) - 1
        postgresql.start()
        traffic.wait_for_more(running)
        traffic.done.set()
        running.result()

        assert len(traffic.moved) >= 5
        wait_for(all_learned, lambda: f"every move being learned:\n{survivor.log()}", 120)
        arrived = {
            user: [raw for box in ("INBOX", "Junk") for raw in dovecot.messages(user, box).values()]
            for user in USERS
        }
        copies = [[c for c in arrived[user] if c.endswith(raw)] for user, raw in traffic.sent]
        assert all(copies)
        assert b"X-Spam: Unsure\r\n" in copies[in_outage][0]
        assert b"X-Spam-Status" not in copies[in_outage][0]
        assert offer(survivor, USERS[0], b"X-Number: last\r\n" + spam())
        assert dovecot.find(USERS[0], b"X-Number: last")[0] == "Junk"
        assert PASSWORD not in doomed.log() + survivor.log()
        with SpamFilter(url) as fresh, fresh.db.snapshot():
            assert_counts_are_the_ledgers_sum(fresh)
