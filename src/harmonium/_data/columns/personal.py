"""Columns and cells that name people or accounts, which a model must not store."""

import re
import unicodedata
from collections.abc import Sequence

from harmonium._data.columns.common_names import FAMILY_NAMES, GIVEN_NAMES
from harmonium._data.columns.spelling import are_truths
from harmonium._data.schema import Label

_LOOKED_AT = 500  # different cells
_LONGEST = 1000  # characters of a cell that are searched
_FEW = 11  # a customer column with no more values may say "new" and "returning"

_STREET = (
    r"street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|pl|close"
    r"|terrace|square|crescent|highway|hwy|parkway|circle|trail|gardens|apt|suite"
)
_SHAPES = {
    "e-mail addresses": r"[\w.+-]@[\w-]+\.[^\W\d]{2}",
    "web addresses": r"\b(https?|ftp)://\w|\bwww\.\w|\w\.(com|org|net)/\w",
    "IP addresses": r"(?<![\w.])[12]?\d\d(\.\d{1,3}){3}(?!\.?\w)"
    r"|\b[\da-f]{1,4}(:[\da-f]{1,4}){5,7}\b|\b[\da-f]{4}(:[\da-f]{1,4}){0,5}::[\da-f]",
    "UUIDs or hashes": r"\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b"
    r"|\b(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{24,}\b",
    "bank accounts or cards": r"\b[a-z]{2}\d\d ?[a-z\d]{4}( ?\d{4}){2}|\b\d{4}([ -]\d{4}){3}\b",
    "phone or identity numbers": r"(?<![\w.,+-])(\+(?!\d+\.\d+$)\d([ ()./-]{0,2}\d){8,14}"
    r"|\(?0\d([ ()/-]{0,2}\d){7,12}|0\d(\.\d\d){4}|\(\d{2,4}\) ?\d{3,5}[ -]?\d{4}"
    r"|(1-)?\d{3}[ .-]\d{2,4}[ .-]\d{4}|\d{3}-\d\d(?!00|99|50)\d\d$)(?![\d:]|[.,]\d)",
    "street addresses": r"(?!\d \w+ (drive|way)$)"  # 4 wheel drive
    rf"\b\d{{1,5}}[a-z]?,? (\w[\w'.-]* ){{1,3}}({_STREET})\b\.?(,|$| .*\d)"
    r"|(stra(ss|ß)e|str\.|weg|gasse|platz|allee|straat|laan|gatan|vägen|vej) \d"
    r"|\b\d+,? (rue|avenue|boulevard|chemin) \w|^(calle|avenida|rua|via|ul\.) \D{3,40} \d"
    r"|\bp\.? ?o\.? box \d",
    "account names": r"^@\w{3}|^[a-z]{2,15}\\[a-z][\w.-]{2,}$"
    r"|^(acct?|account|cust(omer)?|client|user|usr|member|patient|emp)"
    r"[ _#-]{0,2}\d{3,}$",
}
_PATTERNS = {what: re.compile(shape, re.IGNORECASE) for what, shape in _SHAPES.items()}
_CODE = re.compile(
    r"[a-z]{1,8}[_#/-]?(\d{1,4}[/-])?\d{5,}([/-]?[a-z\d]{1,4})?|[cup][_-]?\d{4}|0\d{5,}|\d{16,}"
    r"|(cu|c|u)[_-]\d{3,}|cu\d{3,}|(?=(.*[a-z]\d){2})[a-z\d]{8,}",
    re.IGNORECASE,
)
_TITLED = re.compile(r"\b(Mr|Mrs|Ms|Miss|Dr|Prof|Herr|Frau|Mme)\.? [A-Z]|^([A-Z]\. ?)+[A-Z][a-z]+$")

# Family names that their ending or their first sign gives away: Slavic ones, and Chinese.
_FORMED = re.compile(
    r"\b[А-ЯІЄ]\w+(ова?|ева?|ёва?|ина?|ский|ская|енко|чук)\b"
    r"|^[王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何林高罗羅郑鄭梁谢謝宋唐许許韩韓冯馮邓鄧曹彭曾]\w\w?$"
)
_LOGIN = re.compile(r"([a-z]{4,}(?:[._][a-z]+)?)\d{1,4}")

_ROLE = (
    r"(customer|client|patient|user|person|member|employee|student|owner|author|buyer|seller"
    r"|sender|recipient|payee|payer|guest|passenger|driver|doctor|physician|nurse|teacher|manager"
    r"|agent|rep|salesperson|assignee|reviewer|contact|(card|account|policy) ?holder|applicant"
    r"|operator|clerk|cashier|technician|staff|worker|borrower|subscriber|tutor|pupil|who"
    r"|donor|tenant|respondent|participant|account|acct|kunde|cliente)"
)
_PERSONAL_NAME = re.compile(
    rf"(.* )?((first|last|middle|given|family|full|maiden|nick|sur|fore|screen|f|l|{_ROLE}) ?name"
    r"|(vor|nach)name|pr[eé]nom|apellidos?|iban|ssn|login"
    r"|(e ?mail|ip|mac|street|home|postal|billing|shipping) ?address"
    r"|(account|acct|card|phone|passport|licen[cs]e|policy|security) ?(id|no|nr|num|number))( \d)?"
)
_CONTACT = r"e ?mail|(tele|cell ?)?phone|telefon|tel|mobile|fax|passport|account|acct|card"
_CONTACT_NAME = re.compile(rf"(.* )?({_CONTACT})( \d)?")
_ROLE_NAME = re.compile(
    rf"(.* )?({_ROLE}( code| ref| key)?|{_CONTACT}|address|addr|adresse|street|handle"
    r"|(\w+ed|sold|sent|paid|made|seen|ship|bill) (by|to)"
    r")( line)?( \d)?|name|nom|nombre"
)
_THING_NAME = re.compile(
    r"(.* )?(country|nationality|state|region|county|city|town|language|occupation|job|profession"
    r"|industry|product|item|sku|brand|model|category|type|species|gene|variant|snp|diagnosis"
    r"|drug|zip|postcode|postal|post)( (name|code|title|description|of \w+))?"
)


def words_of(name: str | None) -> str:
    """Return a column's name as small words, however they were joined."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name or ""))).lower()


def names_things(name: str | None) -> bool:
    """Return whether a column's name promises categories, however rare some are."""
    return bool(_THING_NAME.fullmatch(words_of(name)))


def shape_of(text: str) -> str | None:
    """Return the kind of address or account that a cell holds, if any."""
    text = text[:_LONGEST].strip()
    if len(text) < 4:
        return None
    return next((what for what, pattern in _PATTERNS.items() if pattern.search(text)), None)


def _are_people(texts: Sequence[str]) -> bool:
    """Go by the share of common names: towns and brands have a few, and people have many."""
    found, hits, lone = set(), 0, 0
    for text in texts:
        plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
        words = re.findall(r"[a-z]+", " ".join(reversed(plain.split(","))))  # Smith, Anna
        lone += len(words) == 1
        if _TITLED.search(text) or _FORMED.search(text):
            known = {text}
        elif 0 < len(words) <= 4 and not re.search(r"\d", text):
            known = ({words[0]} & GIVEN_NAMES) | ({words[-1]} & FAMILY_NAMES)
        else:
            continue
        found |= known
        hits += bool(known)
    return len(found) >= 3 and hits >= (0.5 if 2 * lone > len(texts) else 0.3) * len(texts)


def _by_cells(texts: Sequence[str], name: str | None) -> str | None:
    # In a sentence, an address makes the cell personal and leaves the column free text.
    shapes = [what for text in texts if len(text.split()) < 12 and (what := shape_of(text))]
    if 2 * len(shapes) >= len(texts):
        return max(_SHAPES, key=shapes.count)
    if names_things(name):
        return None
    if len(texts) > _FEW and sum(bool(_CODE.fullmatch(text)) for text in texts) > 0.8 * len(texts):
        return "account codes"
    # Numbered categories share a few stems, as in type1 and type2.
    if len({x[1] for x in map(_LOGIN.fullmatch, texts) if x}) > max(_FEW, len(texts) / 3):
        return "account names"
    return "people's names" if _are_people(texts) else None


def why_personal(cells: Sequence[Label], name: str | None) -> str | None:
    """Return why a column with these different cells names people or accounts, if it does."""
    texts = [str(cell)[:_LONGEST].strip() for cell in cells[:: len(cells) // _LOOKED_AT + 1]]
    if not texts or max(map(len, texts)) < 3 or are_truths(cells):
        return None
    if any(isinstance(cell, str) for cell in cells) and (what := _by_cells(texts, name)):
        return f"an identifier: {what}"
    words = words_of(name)
    named = _PERSONAL_NAME.fullmatch(words) or (len(cells) > _FEW and _ROLE_NAME.fullmatch(words))
    return "an identifier, by its name" if named else None


def numbers_accounts(name: str | None, least: float, most: float) -> bool:
    """Return whether whole numbers in this range are those of phones, cards or accounts."""
    words = words_of(name)
    if _PERSONAL_NAME.fullmatch(words):
        return least >= 100
    if least >= 10**10 and len(f"{least:.0f}") == len(f"{most:.0f}"):  # amounts differ in length
        return True
    if least >= 10**8 and _ROLE_NAME.fullmatch(words):
        return True
    return least >= 100_000 and bool(_CONTACT_NAME.fullmatch(words))
