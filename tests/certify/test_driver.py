"""Branch and bound keeps its budgets, and its work can be stopped and taken up again."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest

from butfor._core.certify import partition
from butfor._core.certify.rate import Refinement
from butfor._core.errors import InputError, UnsupportedError
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.checkpoint import Checkpoint
from butfor._core.runtime.executor import Workers, open_workers
from butfor._core.space.variants import Variants
from tests.certify.rates import certify, true_rate
from tests.certify.small_models import centered, integers, network, random_layers

SCHEMA = integers(sex=(0, 1), a=(-5, 5), b=(-5, 5), c=(-9, 9), d=(-3, 3))
VARIANTS = Variants.of(SCHEMA, "sex")


def model(seed=0):
    return centered(SCHEMA, random_layers(np.random.default_rng(seed), [5, 12, 8, 1]))


def test_a_budget_in_boxes_gives_one_result_for_any_workers():
    one, three = (certify(model(), VARIANTS, workers=count, max_boxes=500) for count in (1, 3))
    assert not one.finished
    assert (one.lower, one.upper, one.boxes) == (three.lower, three.upper, three.boxes)


def test_no_time_gives_bounds_that_say_nothing():
    bounds = certify(model(), VARIANTS, Budget(0))
    assert (bounds.lower, bounds.upper, bounds.fair, bounds.finished) == (0, 1, False, False)


def test_progress_and_an_interrupted_run_are_sound(monkeypatch):
    monkeypatch.setattr("butfor._core.certify.rate._PROGRESS_SECONDS", 0)
    budget, updates, rate = Budget(), [], true_rate(model(), VARIANTS)

    def watch(update):
        if update.upper is not None:
            updates.append(update)
            if update.done > 300:
                budget.cancel()

    bounds = certify(model(), VARIANTS, budget, workers=2, progress=watch)
    assert not bounds.finished
    assert all(each.lower <= rate <= each.upper for each in (*updates, bounds))


def test_it_can_stop_at_the_first_witness():
    bounds = certify(model(), VARIANTS, until_witness=True)
    (pair,) = bounds.witnesses
    assert not bounds.finished
    assert (pair.a[1:] == pair.b[1:]).all()
    assert len(set(model().decide(np.array([pair.a, pair.b])))) == 2


def test_a_full_queue_gives_up_boxes_and_keeps_their_bounds(monkeypatch):
    monkeypatch.setattr(partition, "MAX_QUEUE_BYTES", 1000)
    bounds = certify(model(), VARIANTS)
    assert bounds.lower < true_rate(model(), VARIANTS) < bounds.upper
    assert bounds.upper - bounds.lower > 1e-3


def test_a_resumed_run_goes_on_and_closes(tmp_path):
    first = certify(model(), VARIANTS, max_boxes=300, checkpoint=Checkpoint(tmp_path, chosen=True))
    kept = Checkpoint(tmp_path, resume=True)
    again = certify(model(), VARIANTS, max_boxes=0, checkpoint=kept)
    assert (again.lower, again.upper) == pytest.approx((first.lower, first.upper))
    assert (again.boxes, len(again.witnesses)) == (first.boxes, 1)
    last = certify(model(), VARIANTS, checkpoint=kept)
    assert last.lower <= true_rate(model(), VARIANTS) <= last.upper < last.lower + 1e-3


def test_a_checkpoint_taken_while_jobs_are_away_loses_no_box(tmp_path):
    class Early(Checkpoint):
        saves = 0

        @property
        def due(self):
            self.saves += 1
            return self.saves == 40

    certify(model(), VARIANTS, workers=2, checkpoint=Early(tmp_path))
    kept = Checkpoint(tmp_path, resume=True)
    last = certify(model(), VARIANTS, checkpoint=kept)
    assert kept.resumed
    assert last.lower <= true_rate(model(), VARIANTS) <= last.upper < last.lower + 1e-3


def test_a_checkpoint_of_another_question_is_ignored(tmp_path):
    certify(model(), VARIANTS, max_boxes=50, checkpoint=Checkpoint(tmp_path, chosen=True))
    for other, variants in ((model(1), VARIANTS), (model(), Variants.of(SCHEMA, "sex", "a > 0"))):
        kept = Checkpoint(tmp_path, resume=True)
        certify(other, variants, max_boxes=0, checkpoint=kept)
        assert not kept.resumed


def test_a_run_can_go_on_a_stretch_at_a_time():
    refinement = Refinement(model(), VARIANTS, Budget())
    with open_workers(1) as workers:
        early, late = (refinement.run(Budget(), workers, max_boxes=n) for n in (50, 800))
    assert early.lower < late.lower <= true_rate(model(), VARIANTS) <= late.upper < early.upper


def test_questions_without_an_answer_are_refused():
    with pytest.raises(InputError, match="Nobody in the domain meets"):
        certify(model(), Variants.of(SCHEMA, "sex", "a > 5"))
    wide = integers(income=(0, 10**6), a=(0, 1))
    with pytest.raises(UnsupportedError, match="'income' has too many values"):
        certify(network(wide, [([[1], [1]], [0])]), Variants.of(wide, "income"))


def test_jobs_that_never_come_back_lose_no_box_and_the_budget_is_kept():
    class Failing(ThreadPoolExecutor):
        sent = 0

        def submit(self, *job):
            self.sent += 1
            return super().submit(*job) if self.sent < 3 else Future()

    refinement, rate = Refinement(model(), VARIANTS, Budget()), true_rate(model(), VARIANTS)
    with Failing(1) as executor:
        early = refinement.run(Budget(0.3), Workers(executor, 1), max_boxes=10**3)
    assert not early.finished and early.lower <= rate <= early.upper < 1
    with open_workers(1) as workers:
        last = refinement.run(Budget(), workers)
    assert last.lower <= rate <= last.upper < last.lower + 1e-3
