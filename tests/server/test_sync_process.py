from mailnb import SpamFilter
from mailnb.learning.lesson import Lesson
from mailnb.settings import Settings
from testbed.mail import ALICE, ham, new_spam, spam
from testbed.peers import Talk
from testbed.servers.mailnb import Mailnb
from testbed.servers.process import wait_for


def test_serve_learns_from_folders(tmp_path):
    settings = f'[sync]\ninterval = 1\nserver.maildir = "{tmp_path}/{{user}}"'
    for folder in ("cur", "new", ".Junk/cur", ".Junk/new"):
        (tmp_path / ALICE / folder).mkdir(parents=True)
    server = Mailnb("lmtp", next_hop=f"maildir:{tmp_path}", settings=settings)
    with server, Talk(server) as talk, SpamFilter(server.db) as spam_filter:
        assert talk.send(new_spam(), ALICE) == [250]
        [file] = (tmp_path / ALICE / "new").iterdir()
        file.rename(tmp_path / ALICE / ".Junk/cur" / f"{file.name}:2,S")
        wait_for(lambda: spam_filter.label(ALICE, new_spam()) == "spam", server.log)
        assert server.stop() == 0
        assert "warning" not in server.log()


def test_serve_builds_the_site_model_with_no_account_configured(tmp_path):
    db = tmp_path / "mail.db"
    with SpamFilter(db, Settings(site_model=False)) as spam_filter:
        for user in range(4):
            numbers = range(100 * user + 1, 100 * user + 31)
            lessons = [Lesson.of(ham(n), "ham") for n in numbers]
            lessons += [Lesson.of(spam(n), "spam") for n in numbers]
            spam_filter.learn_many(f"user{user}", lessons)
    with SpamFilter(db) as spam_filter:
        assert spam_filter.score("newcomer", spam()).unsure
        with Mailnb("spamd", db=db) as server:
            wait_for(lambda: not spam_filter.score("newcomer", spam()).unsure, server.log)
