"""Questions read back: as expressions, for naming a conflict, and in plain words."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from butfor._core.programs.scalar import Plain
from butfor._core.programs.subject import RESULT
from butfor._core.results.ask import label_of
from butfor._core.results.case import Question
from butfor._core.space import expression as syntax
from butfor._core.space.expression import Apply, Constant, Name

MOST_NAMED = 6
_LEVELS = (
    "if", "or", "and", "not", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / // %",
    "neg ~", "**",
)  # fmt: skip
_BINDING = {name: level for level, names in enumerate(_LEVELS) for name in names.split()}
_PLAIN = {
    "==": "is", "!=": "is not", "<": "is below", "<=": "is at most", ">": "is above",
    ">=": "is at least",
}  # fmt: skip
_TURNED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def spelled(term: syntax.Term, binding: int = 0) -> str:
    """Write an expression again, with the brackets that it needs."""
    if isinstance(term, Constant):
        return (
            json.dumps(term.value, ensure_ascii=False)
            if isinstance(term.value, str)
            else str(term.value)
        )
    if isinstance(term, Name):
        return term.path
    if term.operator not in _BINDING:
        return f"{term.operator}({', '.join(map(spelled, term.operands))})"
    level = _BINDING[term.operator]
    parts = [spelled(operand, level + 1) for operand in term.operands]
    if term.operator == "if":
        text = f"{parts[1]} if {parts[0]} else {parts[2]}"
    elif len(parts) == 1:
        text = {"not": "not ", "neg": "-", "~": "~"}.get(term.operator, "") + parts[0]
    else:
        text = f" {term.operator} ".join(parts)
    return f"({text})" if level < binding else text


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    return (
        f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)
    )


@dataclass(frozen=True)
class Vocabulary:
    """What to call inputs and their values. The keys of `labels[name]` are values as text."""

    names: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    constants: Mapping[str, Plain] = field(default_factory=dict)

    def name(self, name: str) -> str:
        return self.names.get(name, "the result" if name == RESULT else name)

    def label(self, name: str, value: Plain) -> str | None:
        return label_of(self.labels.get(name, {}), value)

    def sentence(
        self,
        question: Question,
        facts: Mapping[str, Plain],
        varied: Sequence[str],
        assumed: Sequence[syntax.Term],
        outcome: syntax.Term | None,
    ) -> str:
        """Read a question back. `facts` are its own, which differ from the case's."""
        asked = self._asked(question, varied, assumed, outcome)
        shown = {name: "missing" if value is None else value for name, value in facts.items()}
        supposed = [f"{self.name(n)} is {self.label(n, v) or v}" for n, v in shown.items()]
        if len(supposed) > MOST_NAMED:
            supposed[MOST_NAMED:] = [f"{len(supposed) - MOST_NAMED:,} more facts are as given"]
        return (
            asked
            if not facts
            else f"Suppose that {listed(supposed)}. {re.sub('^As', 'Otherwise as', asked)}"
        )

    def _asked(
        self,
        question: Question,
        varied: Sequence[str],
        assumed: Sequence[syntax.Term],
        outcome: syntax.Term | None,
    ) -> str:
        named = [self.name(name) for name in varied[:MOST_NAMED]]
        inputs = listed(named + [f"{len(varied) - len(named):,} more"] * (len(varied) > len(named)))
        given = listed([self._clause(clause, len(assumed) > 1) for clause in assumed])
        claim = outcome and self._clause(outcome)
        if question.kind == "did":
            return f"As logged{given and ', given that ' + given}, is it true that {claim}?"
        if question.kind == "why":
            among = f", of {inputs}," if question.vary else ""
            goal = f"make it certain that {claim}" if claim else "force the logged result"
            return f"Which facts{among} {goal}{given and ', given that ' + given}?"
        if question.kind == "boundary":
            change = f"it change whether {claim}" if claim else "the result change"
            return f"At which values of {inputs} does {change}{given and ', while ' + given}?"
        other = " away from what was logged" if question.exclude_logged else ""
        start = f"Varying {inputs}{other}" if varied else "As logged"
        verb = "would it always be" if question.kind == "would" else "might it be"
        return f"{start}{given and ', where ' + given}, {verb} that {claim}?"

    def _clause(self, term: syntax.Term, nested: bool = False) -> str:
        match term:
            case Name(path):
                return f"{self.name(path)} is {self.label(path, True) or 'true'}"
            case Apply("not", (Name(path),)):
                return f"{self.name(path)} is {self.label(path, False) or 'false'}"
            case Apply("not", (inner,)):
                return f"it is not so that {self._clause(inner, True)}"
            case Apply(
                "and", (Apply("<=", (Constant() as low, x)), Apply("<=", (y, Constant() as high)))
            ) if x == y:
                return f"{self._thing(x)} is from {spelled(low)} to {spelled(high)}"
            case Apply("or", parts) if members := _members(parts):
                values = [self._thing(member, members[0]) for member in members[1:]]
                return f"{self._thing(members[0])} is {listed(values, 'or')}"
            case Apply("and" | "or" as name, parts):
                text = f" {name} ".join(self._clause(part, True) for part in parts)
                return f"({text})" if nested else text
            case Apply(name, (Constant() as left, Name() as right)) if name in _PLAIN:
                return self._clause(Apply(_TURNED[name], (right, left)))
            case Apply(name, (left, right)) if name in _PLAIN:
                return f"{self._thing(left)} {_PLAIN[name]} {self._thing(right, left)}"
        return spelled(term)

    def _thing(self, term: syntax.Term, owner: syntax.Term | None = None) -> str:
        if isinstance(term, Name) and isinstance(owner, Name) and term.path in self.constants:
            return self.label(owner.path, self.constants[term.path]) or term.path
        if isinstance(term, Constant):
            label = isinstance(owner, Name) and self.label(owner.path, term.value)
            return label or str(term.value)
        return self.name(term.path) if isinstance(term, Name) else spelled(term)


def _members(parts: Sequence[syntax.Term]) -> list[syntax.Term]:
    """Return x, a, b for the parts of `x in [a, b]`, and else nothing."""
    pairs = [part.operands for part in parts if isinstance(part, Apply) and part.operator == "=="]
    alike = len(pairs) == len(parts) and len({left for left, _ in pairs}) == 1
    return [pairs[0][0], *(right for _, right in pairs)] if alike else []
