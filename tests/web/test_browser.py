"""A person at Chromium, with the real server in front of real Dovecot."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from mailnb.demo.samples import sample
from testbed.browser import chromium, emulate
from testbed.mail import ALICE, ham, message, trained_filter
from testbed.screenshots import PAGES, demo, follow
from testbed.servers.dovecot import Dovecot
from testbed.servers.mailnb import Mailnb
from testbed.servers.process import HOST, free_port, send_mail, wait_for


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def shows(browser, text):
    wait_for(lambda: text in browser.page_source, lambda: f"{text!r} in {browser.page_source}")
    return browser.find_element(By.TAG_NAME, "main").text


def press_by_keyboard(browser, text):
    for _ in range(30):
        ActionChains(browser).send_keys(Keys.TAB).perform()
        if browser.switch_to.active_element.text == text:
            return ActionChains(browser).send_keys(Keys.ENTER).perform()
    raise AssertionError(f"Tab does not reach {text!r}")


def test_find_a_junked_message_read_why_and_rescue_it(browser):
    port = free_port()
    with Dovecot([ALICE]) as dovecot:
        settings = f"""
            [web]
            listen = "{port}"
            url = "http://{HOST}:{port}/spam"
            [[sync.accounts]]
            user = "{ALICE}"
            imap = "imap://{ALICE}@{HOST}:{dovecot.imap_port}"
            password_file = "{dovecot.password_file}"
        """
        hop = f"lmtp://{HOST}:{dovecot.lmtp_port}"
        server = Mailnb("smtp", next_hop=hop, settings=settings, ports={"web": port})
        offer, next_offer = (sample("wanted_offer", number, ALICE) for number in (0, 1))
        with trained_filter(server.db) as spam_filter:
            spam_filter.learn(ALICE, offer, "spam", strong=False)  # another filter's mistake
            assert spam_filter.score(ALICE, next_offer).is_spam
        with server:
            scripted = message(Subject="<script>document.title = 'ran'</script>")
            for raw in (ham(), scripted, offer):
                send_mail(server.ports["smtp"], raw, [ALICE])
            assert dovecot.find(ALICE, offer)[0] == "Junk"
            wait_for(lambda: "lantern" in server.run("log"), server.log)

            link = server.run("link", "--user", ALICE).strip()
            follow(browser, link)
            assert browser.current_url == f"http://{HOST}:{port}/spam/"
            assert "Lantern Cinema" in shows(browser, "Put in Junk")
            press_by_keyboard(browser, "All mail")
            assert "<script>document.title" in shows(browser, "Recent mail")
            assert browser.execute_script("return document.referrer") == ""
            browser.find_element(By.NAME, "q").send_keys("lantern", Keys.ENTER)
            shows(browser, 'value="lantern"')
            [found] = browser.find_elements(By.CSS_SELECTOR, "a.subject")
            found.click()

            assert "night ferry" in shows(browser, "The text that was read").lower()
            assert browser.find_element(By.CLASS_NAME, "sentence").text
            assert browser.find_elements(By.CSS_SELECTOR, ".text mark.spam")
            press_by_keyboard(browser, "Not spam")
            assert "Rescued" in shows(browser, "Moved to your inbox")
            assert dovecot.find(ALICE, offer)[0] == "INBOX"

            send_mail(server.ports["smtp"], next_offer, [ALICE])
            assert dovecot.find(ALICE, next_offer)[0] == "INBOX"
            assert browser.get_log("browser") == []  # nothing refused by the content policy
            assert link[-32:] not in server.log()
            history = browser.execute_cdp_cmd("Page.getNavigationHistory", {})["entries"]
            assert not any(link[-32:] in entry["url"] for entry in history)


def test_the_demo_shows_every_feature_and_fits_a_phone(browser):
    expected = {
        "": "Not spam",
        "mail": "Delivered, unsure",
        "learned": "moved to Junk",
        "senders": "Blocked",
        "admin/": "alcie@example.org",
        "admin/log": "by wave",
        "admin/waves": "Updated holiday plan",
        "admin/health": "Database",
    }
    with demo() as links:
        for link in links:
            follow(browser, link)
        emulate(browser, 320, 600)
        for page in PAGES:
            browser.get(f"{link.partition('enter')[0]}{page}")
            assert expected.get(page, "") in shows(browser, "</main>")
            assert browser.execute_script("return document.documentElement.scrollWidth") <= 320
        browser.get(f"{link.partition('enter')[0]}admin/waves")
        press_by_keyboard(browser, "Find unread copies")
        shows(browser, "Found 2 unread copies")
        press_by_keyboard(browser, "Move 2 copies to Junk")
        shows(browser, "Moved 2 copies")
