import random
import runpy
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import precision_recall_fscore_support
from sklearn.naive_bayes import MultinomialNB

EXAMPLES = Path(__file__).parents[1] / "contrib/examples"
buys_computer, newsgroups = (
    SimpleNamespace(**runpy.run_path(str(EXAMPLES / name)))
    for name in ("buys_computer.py", "newsgroups.py")
)

TOPICS = {
    "rec.boats": "Keel rudder sail harbour tide knot crew wind",
    "sci.stars": "orbit Comet lens nebula tide light sky wind",
    "talk.food": "crème brûlée oven salt crew light knife soup",
}


def run(example, *arguments):
    command = [sys.executable, example.__file__, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("news")
    chance = random.Random(1)
    everything = " ".join(TOPICS.values()).split()
    for part in ("train", "test"):
        for size, (group, topic) in enumerate(TOPICS.items()):
            folder = root / f"20news-bydate-{part}" / group
            folder.mkdir(parents=True)
            (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
            for number in range(16 + 4 * size):
                words = chance.choices(topic.split(), k=3) + chance.choices(everything, k=9)
                text = f"I don't {' '.join(words)}, only_{part} x"
                (folder / str(number)).write_text(text, "latin-1")
    return root


def test_the_textbook_customer_buys():
    assert run(buys_computer).stdout.splitlines()[1:] == [
        "P(yes, customer) = 0.02822",
        "P(no, customer) = 0.00686",
        "Buys a computer: yes, at 0.8045",
    ]


def test_smoothing_gives_the_unseen_a_chance():
    assert "P(no, customer) = 0.00000" in run(buys_computer, "--age", "30-40").stdout
    smoothed = 5 / 14 * 1 / 8 * 3 / 8 * 2 / 7 * 3 / 7
    assert f"= {smoothed:.5f}" in run(buys_computer, "--age", "30-40", "--alpha", 1).stdout


def test_newsgroups_predicts_and_reports_what_scikit_learn_does(corpus):
    train, test = newsgroups.split_by_date(newsgroups.read_posts(corpus))
    bags = CountVectorizer()
    peer = MultinomialNB(alpha=1)
    peer.fit(bags.fit_transform(post.text for post in train), [post.group for post in train])
    expected = peer.predict(bags.transform(post.text for post in test)).tolist()
    assert newsgroups.classify(train, test) == expected

    figures = precision_recall_fscore_support([post.group for post in test], expected)
    assert min(figures[0]) < 1
    assert [line.split() for line in newsgroups.report(test, expected).splitlines()[1:-1]] == [
        [group, f"{precision:.3f}", f"{recall:.3f}", str(posts)]
        for group, precision, recall, _, posts in zip(TOPICS, *figures, strict=True)
    ]


def test_an_archive_gives_what_its_folder_does(corpus, tmp_path):
    with tarfile.open(tmp_path / "news.tar.gz", "w:gz") as archive:
        archive.add(corpus, "news")
    output = run(newsgroups, corpus).stdout
    assert "By date: learning 60 posts, testing 60" in output
    assert "75/25 with seed 0: learning 90 posts, testing 30" in output
    assert run(newsgroups, tmp_path / "news.tar.gz").stdout == output


def test_the_random_split_follows_its_seed_and_loses_nothing(corpus):
    posts = newsgroups.read_posts(corpus)
    train, test = newsgroups.split_at_random(posts, 1)
    assert sorted(train + test) == posts
    assert newsgroups.split_at_random(posts, 2)[1] != test


@pytest.mark.parametrize(
    ("name", "cause"), [("gone", "No such file"), ("text", "not a whole tar"), (".", "no train")]
)
def test_newsgroups_names_what_is_wrong_with_its_source(tmp_path, name, cause):
    (tmp_path / "text").write_text("Not an archive")
    result = run(newsgroups, tmp_path / name)
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
