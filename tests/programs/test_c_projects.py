"""C as projects have it: old, built with flags, and set up before it is called."""

import ctypes
import json
import subprocess
from itertools import product

import pytest

import butfor
from butfor._core.programs.c.compiler import Build
from butfor._core.programs.c.subject import CSubject
from butfor._core.programs.subject import Cause
from butfor._core.runtime.budget import Budget
from tests.programs.subjects import needs_x86_linux, question, write

OLD = """
#include "limits.h"
typedef int bool;
int table[3], restrict;

f(x, scale)
  int x; double scale;
{
  fill();
  return twice(x) + (int)pow(scale, 2) + table[1] + LIMIT + ((char)200 > 0) + (x + 2147483000 < 0);
}
void fill() { table[1] = BASE; }
twice(x) { return 2 * x; }
"""
PROJECT = """
#include <stdlib.h>
#include <string.h>
typedef struct Node { int cut; struct Node *low, *high; } Node;
typedef struct { int age, unused[45]; long double odd; void (*hook)(void); char log[4000];
                 double debt; char state[4]; } Person;
static int bonus;
extern struct { int level, more[99]; } settings;
static int configured(void) { return settings.more[50]; }
static Node *leaf(int cut) { Node *made = calloc(1, sizeof *made); made->cut = cut; return made; }
void build(Node *root) {
  root->cut = 50; root->low = leaf(1); root->high = malloc(sizeof(Node));
  root->high->cut = 2; root->high->low = 0;
}
void reset(void) { bonus = 7; }
long f(const Node *root, const Person *who, const char *plan, long amount) {
  while (root->low) root = who->age < root->cut ? root->low : root->high;
  if (who->age == 99) return root->high != 0;
  if (who->age == 97) return configured();
  if (who->age == 98) return who->debt > 3;
  return root->cut + bonus + 10 * !strcmp(plan, "gold plus") + 100 * (who->state[1] == 'Y')
    + 1000 * (amount > 3000000000);
}
"""


@needs_x86_linux
def test_old_c_with_the_flags_of_its_build_gives_the_native_answer(tmp_path):
    (tmp_path / "src").mkdir(), (tmp_path / "inc").mkdir()
    source = write(tmp_path, "src/old.c", OLD)
    write(tmp_path, "inc/limits.h", "#define LIMIT 40")
    flags = "-std=gnu89 -O0 -w -fPIC -funsigned-char -fwrapv -I../inc -DBASE=300"
    subprocess.run(f"cc {flags} -shared old.c -o old.so -lm".split(), cwd=source.parent, check=True)
    native = ctypes.CDLL(str(source.with_suffix(".so"))).f
    entry = {
        "directory": "/built/elsewhere/src",
        "file": "old.c",
        "command": f"cc {flags} -c old.c -o old.o",
    }
    write(tmp_path, "compile_commands.json", json.dumps([entry]))
    expected = [native(x, ctypes.c_double(3)) for x in range(645, 652)]
    for keys in (
        'compile_commands = "compile_commands.json"',
        'standard = "C89"\nflags = ["-funsigned-char -fwrapv", "-I inc", "-DBASE=300"]',
    ):
        case = write(tmp_path, "case.toml", f'subject = "src/old.c"\nentry = "f"\n{keys}')
        asked = question("boundary", vary="x", assume="645 <= x <= 651")
        (found,) = butfor.ask(case, asked, facts={"scale": 3}).answers
        assert [region.decision for region in found.regions] == expected, found.reason


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('flags = "-ffast-math"', "-ffast-math may change"),
        ('flags = "-fplugin=evil.so"', "cannot be followed"),
        ('flags = "-mthumb"', 'Add target = "ilp32"'),
        ('flags = "-march=native"', "may fuse"),
        ('standard = "newest"', "such as c89"),
        ('compile_commands = "a.c"', "is not a list of directories"),
        ('setup = "init(("', "setup does not compile"),
        ('setup = "inti"', "calls inti, which is outside"),
    ],
)
def test_a_build_that_cannot_be_followed_is_refused(tmp_path, keys, words):
    write(tmp_path, "a.c", "int f(int x) { return x; }")
    with pytest.raises(butfor.InputError, match=words):
        butfor.ask(write(tmp_path, "case.toml", f'subject = "a.c"\nentry = "f"\n{keys}'))


def test_a_run_that_is_cut_off_while_the_program_starts_is_only_late(tmp_path, monkeypatch):
    path = write(tmp_path, "late.c", "int f(void) { return 1; }")
    subject = CSubject(Build((path,), "f"), {}, Budget())
    monkeypatch.setattr("wasmtime.Store.set_epoch_deadline", lambda store, ticks: None)
    subject._instance = None  # a new one's deadline has passed, unless it is set
    assert [stop.cause for stop in subject.run({}, (), Budget()).stops] == [Cause.LIMIT]
    monkeypatch.undo()
    assert subject.run({}, (), Budget()).outputs["result"].plain == 1


def test_a_call_that_no_prototype_checks_must_have_the_right_types(tmp_path):
    path = write(
        tmp_path, "k.c", "int f(int x) { return half(x); }\nhalf(y) double y; { return y / 2; }"
    )
    (found,) = butfor.ask(path, question("did", "result == 2"), entry="f", facts={"x": 4}).answers
    assert (found.answer, found.reason) == (
        "unknown",
        "k.c:1: it calls half with arguments of the wrong types",
    )


@needs_x86_linux
def test_a_few_scenarios_through_hard_arithmetic_are_those_of_a_native_build(tmp_path):
    source = """
        double f(_Bool smoker, _Bool male, _Bool treated) {
          double alive = 1, hazard = 0.011 + 0.007 * smoker + 0.003 * male - 0.002 * treated;
          for (int year = 0; year < 21; year++) alive *= 1 - hazard * (1 + 0.04 * year * alive);
          return alive;
        }
    """
    path, flags = write(tmp_path, "risk.c", source), ["smoker", "male", "treated"]
    subprocess.run(["cc", "-shared", "-fPIC", path, "-o", f"{path}.so"], check=True)
    native = ctypes.CDLL(f"{path}.so").f
    native.restype = ctypes.c_double
    least = min(native(*row) for row in product((0, 1), repeat=3))
    asked = [question("would", f"result {test} {least}", flags) for test in (">=", ">")]
    always, not_quite = butfor.ask(path, asked, entry="f").answers
    assert (always.answer, not_quite.answer, not_quite.outputs) == ("yes", "no", {"result": least})


def test_a_setup_fills_what_the_entry_walks_and_unread_fields_need_no_fact(tmp_path):
    write(tmp_path, "p.c", PROJECT)
    keys = 'subject = "p.c"\nentry = "f"\nsetup = ["build(root)", "reset"]'
    facts = {"who.age": 30, "who.state": "CA", "plan": "basic", "amount": 5}
    result = butfor.ask(
        write(tmp_path, "case.toml", keys),
        [
            question("boundary", vary="who.age", assume="who.age < 90"),
            question("boundary", vary="amount"),
            question("boundary", vary="plan", assume='plan in ["basic", "gold", "gold plus"]'),
            question("might", "result > 100", "who.state", 'who.state in ["TX", "NY"]'),
            question("did", "result == 1", facts={"bonus": 0}),
            question("would", "result < 999", "plan"),
            question("did", "result", facts={"who.age": 97}),
            question("did", "result", facts={"who.age": 98}),
            question("did", "result", facts={"who.age": 99}),
        ],
        facts=facts,
    )
    age, amount, plan, state, fact, unlisted, undefined, unread, unset = result.answers
    assert [(x.high, x.decision) for x in age.regions] == [(49, 8), (89, 9)]
    assert (amount.boundaries, plan.boundaries) == ((3_000_000_001,), ("gold plus",))
    assert (state.scenario["who.state"], fact.answer) == ("NY", "yes")
    assert unlisted.answer == "unknown" and "assume plan in" in unlisted.reason
    assert "uses settings, which no file defines" in undefined.reason
    assert unread.reason == "the decision can depend on who.debt, which has no fact"
    assert unset.reason == "the decision can depend on a variable that was never set"
    assert butfor.verify(result).status == 0
