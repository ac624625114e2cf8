"""Answers a why question: a minimal set of the logged facts that forces the decision."""

import json
from dataclasses import replace

from butfor._core.errors import abridge
from butfor._core.programs.scalar import Typed
from butfor._core.programs.subject import is_result
from butfor._core.query.encoding import Encoding
from butfor._core.query.query import Query
from butfor._core.query.search import Search, did
from butfor._core.results.ask import Answer
from butfor._core.runtime.budget import Budget
from butfor._core.space.expression import parse


def why(query: Query, budget: Budget) -> Answer:
    """Free the facts in groups, and keep each without which the decision could be another."""
    if query.outcome is None:
        run = Encoding(query).replay({}, budget.portion(0.5))
        if run.stops:
            reason = f"the logged run gives no decision: {run.stops[0]}"
            return Answer(answer="unknown", reason=reason)
        same = [_is_same(name, value) for name, value in run.outputs.items() if is_result(name)]
        query = replace(query, outcome=parse(" and ".join(same) or "0", query.origin))
    logged, doubt = did(Encoding(query), budget.portion(0.5))
    if logged.answer != "yes":
        reason = logged.reason or "the outcome is not true of the logged run"
        return logged.model_copy(update={"reason": reason})
    # What the subject never reads is free at no cost, so it goes first and needs no time.
    unread = [name for name in query.varied if name in query.subject.unread]
    others = [name for name in query.varied if name not in unread]
    free, needed, undecided = list[str](), list[str](), list[str]()
    groups = [group for group in (others, unread) if group]
    while groups:
        group = groups.pop()
        share = budget.portion(min(0.25, 2 / (len(query.varied) - len(free))))
        verdict = Search(Encoding(query, [*free, *group]), False, share, polish=False).answer()
        if verdict.answer == "yes":
            free += group
        elif len(group) > 1:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
        elif verdict.answer == "no" or verdict.findings:
            needed += group
        elif group[0] not in unread:
            undecided += group
            doubt = doubt or verdict.reason
    assert logged.scenario is not None
    forcing = {name: logged.scenario[name] for name in query.varied if name in needed}
    if undecided:
        doubt = f"whether {abridge(undecided, 8)} must be kept was not decided: {doubt}"
    elif free:
        doubt = None  # the formulas have vouched for the logged run too
    answer = "unknown" if doubt else "yes"
    return logged.model_copy(update={"answer": answer, "reason": doubt, "forcing": forcing})


def _is_same(name: str, value: Typed) -> str:
    plain = value.plain
    if plain is None or plain != plain:
        return f"missing({name})"
    return f"{name} == {json.dumps(plain) if isinstance(plain, str) else plain}"
