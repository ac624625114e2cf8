import signal

import pytest

from butfor import InputError
from butfor._core.runtime import budget as budgets
from butfor._core.runtime.budget import Budget, interruptible
from butfor._core.runtime.executor import open_workers
from butfor._core.runtime.files import check_output, read_bytes, replacing
from butfor._core.runtime.pacing import in_order, paced


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(budgets, "time", fake := Clock())
    return fake


def test_paused_time_does_not_count_for_a_budget_or_its_portions(clock):
    budget = Budget(10)
    half = budget.portion(0.5)
    with budget.paused():
        clock.now += 30
    clock.now += 2
    assert (budget.remaining, half.remaining) == (8, 3)


def test_the_first_interrupt_ends_the_budget_and_the_second_raises():
    budget = Budget()
    endless = budget.limited()
    with interruptible(budget):
        signal.raise_signal(signal.SIGINT)
        assert budget.spent and endless.spent
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("seconds_each", [1e-6, 1e-3, 0.2])
def test_batches_keep_a_budget_however_slow_the_work(clock, seconds_each):
    done = 0
    for batch in paced(10**9, 10**6, Budget(10)):
        assert batch.start == done
        done = batch.stop
        clock.now += (batch.stop - batch.start) * seconds_each
    assert 10 <= clock.now <= 10 + seconds_each * 1.01


def test_jobs_come_back_in_order():
    with open_workers(3) as workers:
        assert list(in_order(pow, [(n, 2) for n in range(9)], workers)) == [n * n for n in range(9)]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (target := tmp_path / "report.json").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(target) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_output_may_not_be_an_input(tmp_path):
    with pytest.raises(InputError, match="is also an input"):
        check_output(tmp_path / "a.csv", [str(tmp_path / "." / "a.csv")])


def test_a_file_past_its_limit_is_refused(tmp_path):
    (tmp_path / "big").write_bytes(bytes(2**20 + 1))
    with pytest.raises(InputError, match="larger than the limit of 1 MB"):
        read_bytes(tmp_path / "big", 2**20)
