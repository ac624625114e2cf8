"""Answers a why question: a minimal set of the logged facts that forces the decision."""

import json
from collections.abc import Sequence
from dataclasses import replace

from butfor._core.programs.scalar import Typed
from butfor._core.programs.subject import is_result
from butfor._core.query.answer import Answer
from butfor._core.query.search import Search, did, logged_run
from butfor._core.query.setting import Inquiry, Setting
from butfor._core.runtime.budget import Budget
from butfor._core.space.expression import parse


def why(inquiry: Inquiry, candidates: Sequence[str], budget: Budget) -> Answer:
    """Free the facts in groups, and keep each without which the decision could be another."""
    if inquiry.outcome is None:
        run = logged_run(Setting(inquiry, ()), {}, budget.portion(0.5))
        if run.stops:
            return Answer(
                answer="unknown", reason=f"the logged run gives no decision: {run.stops[0]}"
            )
        same = [_is_same(name, value) for name, value in run.outputs.items() if is_result(name)]
        inquiry = replace(inquiry, outcome=parse(" and ".join(same) or "0", inquiry.origin))
    logged = did(Setting(inquiry, ()), budget.portion(0.5))
    if logged.answer != "yes":
        reason = logged.reason or "the outcome is not true of the logged run"
        return logged.model_copy(update={"reason": reason})
    free: list[str] = []
    doubtful: list[str] = []
    groups = [list(candidates)] if candidates else []
    while groups:
        group = groups.pop()
        share = budget.portion(min(0.25, 2 / (len(candidates) - len(free))))
        verdict = Search(Setting(inquiry, [*free, *group]), False, share, polish=False).answer()
        if verdict.answer == "yes":
            free += group
        elif len(group) > 1:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
        elif verdict.answer == "unknown" and not verdict.findings:
            doubtful += group
    assert logged.scenario is not None
    notes = [f"Whether these are needed was not decided: {', '.join(doubtful)}."] * bool(doubtful)
    forcing = {name: logged.scenario[name] for name in candidates if name not in free}
    return logged.model_copy(update={"forcing": forcing, "notes": tuple(notes)})


def _is_same(name: str, value: Typed) -> str:
    plain = value.plain
    if plain is None or plain != plain:
        return f"missing({name})"
    return f"{name} == {json.dumps(plain) if isinstance(plain, str) else plain}"
