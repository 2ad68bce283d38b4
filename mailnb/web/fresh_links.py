"""Mails a link to whoever asks for their own.

The form only queues the address, so neither its answer nor its timing tells who has a mailbox.
"""

import queue
import threading
from contextlib import suppress

from mailnb.admin import links
from mailnb.admin.notices import address_of, send_limited
from mailnb.delivery.log import complain, fault
from mailnb.users import AddressError
from mailnb.web import notices
from mailnb.web.limits import LINK_FORMS_A_MINUTE
from mailnb.web.site import Site

HOURS = 24
TICK_SECONDS = 1


class FreshLinks:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._asked: queue.Queue[str] = queue.Queue(2 * LINK_FORMS_A_MINUTE)

    def ask(self, address: str) -> None:
        with suppress(queue.Full):
            self._asked.put_nowait(address)

    def run(self, stop: threading.Event) -> None:
        """It polls, since work that the form set off at once would show in the form's timing."""
        while not stop.wait(TICK_SECONDS):
            self.send_waiting()

    def send_waiting(self) -> None:
        while not self._asked.empty():
            try:
                with suppress(AddressError):
                    self._send(self._asked.get())
            except Exception as error:
                complain(f"a link to the page was not sent: {fault(error)}")

    def _send(self, address: str) -> None:
        settings = self._site.settings
        with self._site.open() as spam:
            user = spam.users.resolve(address)
            account = next(iter(self._site.accounts_of(user)), None)
            if account:
                user = account.user
            # The next hop may relay anywhere, so it is given only those who are surely users.
            elif not spam.users.is_local(user) or spam.model_for(user) != user:
                return
            link = links.new_link(spam.db, settings, user, HOURS)
            to, subject = address_of(spam, user), "Your link to the spam filter"
            raw = notices.compose(settings, to, "link", subject, link=link, hours=HOURS)
            send_limited(spam, user, account, "link", raw)
