"""What a folder is for: the union of the settings, SPECIAL-USE and the usual names."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

from mailnb.settings.sync import SyncSettings

FolderPath = tuple[str, ...]


class Role(StrEnum):
    ORDINARY = "ordinary"
    JUNK = "junk"
    TRASH = "trash"
    SENT = "sent"
    DRAFTS = "drafts"
    IGNORED = "ignored"


# RFC 6154 §2 and RFC 8457. The last three are views of mail that lives in other folders.
SPECIAL_USE = {
    "\\junk": Role.JUNK,
    "\\spam": Role.JUNK,
    "\\trash": Role.TRASH,
    "\\sent": Role.SENT,
    "\\drafts": Role.DRAFTS,
    "\\all": Role.IGNORED,
    "\\flagged": Role.IGNORED,
    "\\important": Role.IGNORED,
}

_USUAL_NAMES = {
    Role.JUNK: """junk, spam, junk mail, junk e-mail, bulk, bulk mail, spambox, spam mail,
        spamverdacht, unerwünscht, courrier indésirable, indésirables, pourriel, pourriels,
        correo no deseado, no deseado, correo basura, posta indesiderata, indesiderata,
        lixo eletrônico, lixo eletrónico, e-mail de lixo, ongewenste e-mail, ongewenst,
        skräppost, uønsket e-post, uønsket mail, søppelpost, roskaposti, wiadomości-śmieci,
        niechciane, nevyžádaná pošta, levélszemét, gereksiz e-posta, önemsiz e-posta, istenmeyen,
        спам, нежелательная почта, небажана пошта, ανεπιθύμητα, דואר זבל, 垃圾邮件, 垃圾郵件,
        迷惑メール, 스팸, 스팸함, 스팸편지함, 정크 메일""",
    Role.TRASH: """trash, bin, deleted, deleted items, deleted messages, wastebasket, papierkorb,
        gelöscht, gelöschte elemente, gelöschte objekte, corbeille, éléments supprimés, papelera,
        elementos eliminados, cestino, posta eliminata, lixeira, lixo, itens excluídos,
        itens eliminados, prullenbak, prullenmand, verwijderde items, papperskorg, papperskorgen,
        borttagna objekt, borttaget, papirkurv, slettede elementer, slettet post, roskakori,
        poistetut, kosz, elementy usunięte, koš, odstraněná pošta, kuka, törölt elemek, çöp kutusu,
        silinmiş öğeler, корзина, удаленные, кошик, видалені, διαγραμμένα, פריטים שנמחקו, 已删除,
        已删除邮件, 已删除项目, 废件箱, 废纸篓, 垃圾桶, 刪除的郵件, ゴミ箱, ごみ箱,
        削除済みアイテム, 휴지통, 지운 편지함""",
    Role.SENT: """sent, sent items, sent mail, sent messages, outbox, gesendet, gesendete elemente,
        gesendete objekte, postausgang, envoyés, éléments envoyés, messages envoyés, enviados,
        enviadas, elementos enviados, itens enviados, inviata, inviati, posta inviata, verzonden,
        verzonden items, skickat, skickade objekt, sendt, sendt post, sendte elementer, lähetetyt,
        wysłane, elementy wysłane, odeslaná pošta, odeslané, elküldött elemek, gönderilmiş öğeler,
        отправленные, надіслані, απεσταλμένα, פריטים שנשלחו, 已发送, 已发送邮件, 已发邮件,
        寄件備份, 送信済み, 送信済みアイテム, 送信済みトレイ, 보낸 편지함""",
    Role.DRAFTS: """drafts, draft, templates, entwürfe, brouillons, borradores, bozze, rascunhos,
        concepten, utkast, kladder, luonnokset, kopie robocze, wersje robocze, szkice, koncepty,
        piszkozatok, taslaklar, черновики, чернетки, πρόχειρα, טיוטות, 草稿, 草稿箱, 下書き,
        임시 보관함""",
    Role.IGNORED: "all mail, virtual, shared, shared folders, other users, public folders",
}
# Further down, as in "Lists/Bulk", these are more often a person's own name for wanted mail.
_ONLY_AT_THE_TOP = ("bulk", "bulkmail")
_GMAIL_ROOTS = ("gmail", "googlemail")


def _plain(name: str) -> str:
    """Without case, accents, spaces or punctuation: clients differ in all of them."""
    folded = unicodedata.normalize("NFKD", name.casefold())
    return "".join(filter(str.isalnum, folded)) or name


_ROLE_OF_NAME = {
    _plain(name): role for role, names in _USUAL_NAMES.items() for name in names.split(",")
}


def role_of(
    path: Sequence[str], settings: SyncSettings, marked: Mapping[FolderPath, Role] | None = None
) -> Role:
    """`path` is the name split at the hierarchy delimiter; `marked` is what the server says."""
    for depth in range(len(path), 0, -1):
        parent = tuple(path[:depth])
        if role := _configured(parent, settings) or (marked or {}).get(parent):
            return role
    names = _below_inbox(path)
    if names and names[0] in _GMAIL_ROOTS:
        return _ROLE_OF_NAME.get(names[1], Role.IGNORED) if names[1:] else Role.IGNORED
    if names and names[0] in _ROLE_OF_NAME:
        return _ROLE_OF_NAME[names[0]]
    nested = (_ROLE_OF_NAME.get(name) for name in names if name not in _ONLY_AT_THE_TOP)
    return next((role for role in nested if role and role is not Role.IGNORED), Role.ORDINARY)


def is_named(path: Sequence[str], names: Iterable[str]) -> bool:
    """A setting may use either / or . between levels, and may leave INBOX out."""

    def levels(name: str) -> list[str]:
        return _below_inbox(name.replace(".", "/").split("/"))

    return any(levels(name) == levels("/".join(path)) for name in names)


def _configured(path: FolderPath, settings: SyncSettings) -> Role | None:
    named = {
        Role.IGNORED: settings.ignore,
        Role.JUNK: settings.junk,
        Role.TRASH: settings.trash,
        Role.SENT: settings.sent,
        Role.DRAFTS: settings.drafts,
    }
    return next((role for role, names in named.items() if is_named(path, names)), None)


def _below_inbox(path: Sequence[str]) -> list[str]:
    names = [_plain(name) for name in path]
    return names[1:] if names[:1] == ["inbox"] and len(names) > 1 else names
