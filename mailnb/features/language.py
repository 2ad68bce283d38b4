"""Which language a text is in, as far as its script and its commonest words tell."""

import unicodedata
from collections import Counter
from functools import lru_cache

# Only so many words are asked, or padding at the end could choose the language.
FIRST_WORDS = 80
# A language in the Latin script is named only on so many different words of its own.
FEWEST_MARKERS = 2

# Frequent in their own language, and rare in the others and in links.
_COMMON_WORDS = {
    "English": "the and you your with this that for have from are not our has was be it will",
    "German": "und der das ist nicht sie mit für auf ein eine ich wir ihre ihr zu von sich bei",
    "Dutch": "het een niet voor met zijn wij uw ook naar je dat ik aan wordt bij",
    "French": "les des est vous pour une dans pas votre nous avec sur du au vos et",
    "Spanish": "los las y del con una su usted sus más pero gracias el hola muy",
    "Portuguese": "não você uma são seu sua é ao em os mais obrigado olá nós",
    "Italian": "che di per il della è sono gli questo anche alla nel grazie tuo",
    "Scandinavian": "och og är att ikke inte på för til till jag jeg det av har",
    "Finnish": "että ovat olet tämä myös kanssa voit sinun kiitos mutta ole",
    "Polish": "nie się jest że dla jak oraz czy przez został twoje aby",
    "Czech": "jsem jsme nebo vám že také jako být váš vaše děkujeme jsou",
    "Hungarian": "és az hogy egy ön vagy csak már hanem köszönjük",
    "Romanian": "și şi în pentru să cu este sunt vă dumneavoastră",
    "Turkish": "bir için bu ile olarak daha çok veya değil sayın",
    "Indonesian": "yang untuk dengan anda ini tidak dari kami akan saya",
    "Vietnamese": "và của không được các cho với bạn này những",
}
_LANGUAGE_OF = {
    word.encode(): language for language, words in _COMMON_WORDS.items() for word in words.split()
}
_MARKERS = frozenset(_LANGUAGE_OF)
# UTF-8 for Greek, and for every script after it, starts with this byte or a higher one.
_AFTER_LATIN = b"\xcd"
_JAPANESE = ("HIRAGANA", "KATAKANA")


def language_tokens(words: list[bytes]) -> list[bytes]:
    """No token where it cannot be told."""
    language = _commonest(words[:FIRST_WORDS])
    return [language.encode()] if language else []


def _commonest(words: list[bytes]) -> str:
    if words and max(words) >= _AFTER_LATIN:
        scripts = Counter(_script(word[:4]) for word in words if word >= _AFTER_LATIN)
        del scripts[""]
        if 3 * scripts.total() > len(words):
            # Japanese is written with Chinese characters too.
            is_japanese = 5 * sum(scripts[kana] for kana in _JAPANESE) > scripts["CJK"]
            return "Japanese" if is_japanese else max(scripts, key=scripts.__getitem__)
    found = [_LANGUAGE_OF[word] for word in _MARKERS.intersection(words)]
    language = max(sorted(set(found)), key=found.count, default="")
    return language if found.count(language) >= FEWEST_MARKERS else ""


@lru_cache(maxsize=20_000)
def _script(start: bytes) -> str:
    """Unicode names a letter after its script. Latin, and what is no letter, have none here."""
    letter = start.decode(errors="ignore")[:1]
    script = unicodedata.name(letter, "").partition(" ")[0] if letter.isalpha() else ""
    return "" if script in ("LATIN", "FULLWIDTH", "MATHEMATICAL") else script
