"""English pronouns by their role, so that a swap keeps a sentence correct."""

import re
from typing import Literal

Sex = Literal["female", "male"]
Role = Literal["subject", "object", "determiner", "possessive", "reflexive"]

ROLES: tuple[Role, ...] = ("subject", "object", "determiner", "possessive", "reflexive")
FORMS: dict[Sex, tuple[str, ...]] = {
    "female": ("she", "her", "her", "hers", "herself"),
    "male": ("he", "him", "his", "his", "himself"),
}
SEX_OF: dict[str, Sex] = {form: sex for sex, forms in FORMS.items() for form in forms}
PRONOUN = re.compile(rf"(?<![\w@.-])(?:{'|'.join(SEX_OF)})(?![\w@]|-\w)", re.IGNORECASE)

# Words that cannot begin a noun phrase after "her" or "his".
_NO_NOUN = re.compile(
    r"an?|the|this|that|these|those|some|any|no|another|each|both|all|my|your|our|their|his|her"
    r"|its|to|for|as|and|or|but|nor|so|in|on|at|with|without|by|from|of|into|onto|over|under|about"
    r"|after|before|during|since|until|through|up|down|out|off|away|around|among|against|like|than"
    r"|if|because|when|while|where|whether|why|how|what|who|which|though|although|unless|despite"
    r"|is|was|are|were|be|been|has|had|have|would|could|should|does|did|do|again|too|also|not"
    r"|yesterday|today|tomorrow|now|then|soon|here|there|twice|once|often|anyway|instead|alone"
    r"|enough|myself|i|you|we|they|he|she|it|something|anything|nothing|everything|via|across"
)
_ADVERB = re.compile(r"\w+ly|well|back|home|much|more|less|most|later|first|early|very much")
_NOUN_IN_LY = re.compile(r"family|reply|supply|assembly|ally|belly|rally|anomaly|monopoly")
_A_TIME = re.compile(r"(last|next|every) (week|month|year|day|night|spring|summer|fall|\w+day)\b")
# A verb before the pronoun, and what may follow it then without being its noun.
_AFTER_A_VERB = (
    (r"lets?|letting", r"\w+"),
    (
        r"ma[dk]es?|making|help(s|ed|ing)?|saw|see|seen|watch(ed)?|hear(d)?",
        r"go|lead|grow|learn|become|feel|finish|manage|build|find|get|take|make|run|win|succeed"
        r"|develop|improve|understand|handle|solve|leave|speak|write|stand|complete|achieve",
    ),
    (
        r"g[ai]ve[ns]?|giving|offer(s|ed)?|sen[dt]s?|grant(s|ed)?|pa(y|ys|id)|den(y|ies|ied)"
        r"|award(s|ed)?|wish(es|ed)?|owe[sd]?|len[dt]s?|t(ell|old)|taught|earn(s|ed)|promised?",
        r"feedback|advice|access|credit|permission|money|time|responsibility|luck|success|praise"
        r"|leave|tenure|one|two|three|several|many|more|less|\d+",
    ),
    (
        r"f(in|oun)ds?|consider(s|ed)?|ma[dk]es?|ke(ep|pt)s?|th(ink|ought)|deem(s|ed)?|rated?",
        r"(very |highly |most |more |well )?(\w+(able|ible|ful|less|ous|ive|ied)|busy|ready|happy"
        r"|competent|diligent|excellent|honest|fit|ideal|easy|informed)\b"
        r"(?! (?!and|to|for|in|at)\w)",
    ),
)
_NEXT = re.compile(r"[ \t]*\n?[ \t]*[\"“‘(\[{*_$£€#]*(\w[\w-]*)")


def role_at(text: str, start: int, end: int) -> Role:
    """Return the role of the pronoun that stands there."""
    word = text[start:end].lower()
    if word not in ("her", "his"):
        return ROLES[FORMS[SEX_OF[word]].index(word)]
    if _has_noun(text[max(0, start - 20) : start].lower(), text[end : end + 80].lower()):
        return "determiner"
    return "object" if word == "her" else "possessive"


def pronoun(sex: Sex, role: Role) -> str:
    return FORMS[sex][ROLES.index(role)]


def _has_noun(before: str, after: str) -> bool:
    if not (found := _NEXT.match(after)) or _NO_NOUN.fullmatch(found[1]):
        return False
    rest = after[found.start(1) :]
    verb = (re.findall(r"(\w+)\s+$", before) or [""])[0]
    for verbs, follower in _AFTER_A_VERB:
        if re.fullmatch(verbs, verb) and re.match(rf"({follower})\b", rest):
            return False
    adverb = _ADVERB.match(rest)
    if adverb and not rest[adverb.end() :][:1].isalnum() and not _NOUN_IN_LY.fullmatch(adverb[0]):
        # "her highly rated work", but "recommend her highly"; "at her home", but "sent her home"
        is_noun = adverb[0] in ("home", "back", "first") and _NO_NOUN.fullmatch(verb)
        return (
            bool(is_noun) or rest[adverb.end() :][:1] == "-" or _has_noun("", rest[adverb.end() :])
        )
    return not _A_TIME.match(rest) or bool(_NO_NOUN.fullmatch(verb))
