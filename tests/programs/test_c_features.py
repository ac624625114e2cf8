"""C and C++ as people write them."""

import math

import pytest

from tests.programs.subjects import answers, question, verdicts, write


def test_several_files_share_headers_structs_enums_and_state(tmp_path):
    (tmp_path / "lib").mkdir()
    write(
        tmp_path,
        "lib/car.h",
        """
        #include <stdbool.h>
        typedef enum { STOP, GO } Move;
        typedef struct { float x, y; } Point;
        typedef struct { Point at; unsigned lane : 2; int tilt : 4; bool lit; } Car;
        extern int limit;
        float gap(const Car *cars, int count, Point me);
    """,
    )
    gap = write(
        tmp_path,
        "gap.c",
        """
        #include <math.h>
        #include "car.h"
        int limit = LIMIT, unused;
        float gap(const Car *cars, int count, Point me) {
          float least = INFINITY;
          for (const Car *c = cars; c < cars + count; c++)
            if (c->lane == 1 && c->tilt < 0) least = fminf(least, fabsf(c->at.x - me.x));
          return least;
        }
    """,
    )
    main = write(
        tmp_path,
        "main.c",
        """
        #include <stdio.h>
        #include "car.h"
        static Move drive(const Car *cars, int count, Point me, float *seen) {
          static int waited;
          *seen = gap(cars, count, me);
          printf("%f\\n", *seen);
          if (*seen < limit && ++waited < 100) return STOP;
          waited = 0;
          return GO;
        }
        int main(void) { return 0; }
    """,
    )
    case = write(
        tmp_path,
        "case.toml",
        f"""
        subject = ["{gap.name}", "{main.name}"]
        entry = "drive"
        include = ["lib"]
        define = ["LIMIT=3"]
        [facts]
        cars = [{{ at = {{ x = 9, y = 0 }}, lane = 1, tilt = -8, lit = true }},
                {{ at = {{ x = 1, y = 0 }}, lane = 2, tilt = -1, lit = false }}]
        count = 2
        me = {{ x = 0.5, y = 0 }}
        seen = 0
        waited = 7
        unused = 4
    """,
    )
    logged, lane, patience, edge, short = answers(
        case, None,
        question("did", "result == GO and seen == 8.5 and waited == 0 and before.waited == 7"),
        question("might", "result == STOP and waited == 8", "cars[1]"),
        question("would", "result == GO", ["cars", "waited"], "99 <= waited < 1000"),
        question("boundary", vary="limit"),
        question("would", "result == GO", "count", "0 <= count <= 3"),
        entry=None,
    )  # fmt: skip
    assert (logged.answer, patience.answer) == ("yes", "yes")
    assert (lane.changed, lane.scenario["cars[1].lane"]) == ({"cars[1].lane": 2}, 1)
    assert edge.boundaries == (9,)
    assert short.answer == "unknown"
    assert short.reason == "gap.c:7: it goes outside the items of cars that the case gives"


def test_classes_templates_and_containers(tmp_path):
    path = write(
        tmp_path,
        "loan.cpp",
        """
        #include <algorithm>
        #include <array>
        #include <memory>
        #include <numeric>
        #include <stdexcept>
        #include <vector>
        namespace bank {
        struct Rule { virtual ~Rule() = default; virtual int points(int x) const = 0; };
        struct Flat : Rule { int points(int) const override { return 1; } };
        struct Steep : Rule { int points(int x) const override { return 2 * x; } };
        template <class T> T bounded(T x, T most) { return std::clamp(x, T{}, most); }
        class Scorer {
          std::vector<int> cuts{10, 20};
          int calls = 0;
          virtual std::pair<int, bool> score(const std::vector<short> &debts,
                                             std::array<int, 2> band, bool steep) {
            if (band[0] < 0) throw std::invalid_argument("band");
            std::unique_ptr<Rule> rule;
            if (steep) rule = std::make_unique<Steep>(); else rule = std::make_unique<Flat>();
            std::vector<int> kept;
            for (short each : debts) if (each > 0) kept.push_back(bounded<int>(each, 9));
            int total = rule->points(std::accumulate(kept.begin(), kept.end(), 0));
            ++calls;
            return {total, total > cuts[band[1] & 1]};
          }
        };
        }
    """,
    )
    facts = {"debts": [3, -1, 4], "band": [0, 1], "steep": False}
    logged, most, nearest, thrown = answers(
        path, facts,
        question("did", "result.first == 1 and calls == 1 and cuts[1] == 20"),
        question("would", "result.first <= 54", ["debts", "steep"]),
        question("might", "result.second", ["debts", "steep"]),
        question("would", "result.first == 1", "band"),
        entry="bank::Scorer::score",
    )  # fmt: skip
    assert (logged.answer, most.answer, nearest.answer) == ("yes", "yes", "yes")
    assert len(nearest.changed) == 2
    assert (thrown.answer, thrown.reason) == ("unknown", "loan.cpp:17: it throws a C++ exception")


def test_a_table_is_read_at_an_index_made_of_varied_flags(tmp_path):
    rows = ", ".join(f"{{{i * 7 % 11}.5f, {5 if i != 693 else 99}}}" for i in range(1024))
    path = write(
        tmp_path,
        "q.c",
        f"""
        #include <stdbool.h>
        static const float Q[1024][2] = {{{rows}}};
        static float lead(const float *row) {{ return row[1] - row[0]; }}
        float f(const bool flags[10]) {{
          int state = 0;
          for (int i = 0; i < 10; i++) state |= flags[i] << i;
          return lead(&Q[0][0] + 2 * state);
        }}
    """,
    )
    (found,) = answers(path, {}, question("might", "result > 50", "flags"))
    assert sum(found.scenario[f"flags[{i}]"] << i for i in range(10)) == 693


def test_loops_and_recursion_end_where_the_assumptions_bound_them(tmp_path):
    path = write(
        tmp_path,
        "sums.c",
        """
        static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        int f(int n, int m) {
          int total = 0, counts[40] = {0};
          while (n-- > 0) total += 2;
          int *slot = counts + m;
          ++*slot;
          return total + fib(m) + 1000 * counts[7];
        }
    """,
    )
    bounded, related, exact, endless = answers(
        path, {"n": 0, "m": 0},
        question("would", "result == 2 * n", "n", "0 <= n <= 100"),
        question("would", "result <= 25", ["n", "m"], "0 <= m < n and n + m <= 9"),
        question("might", "result == 1013", "m", "0 <= m <= 9"),
        question("would", "result >= 0", "n", "0 <= n <= 200000"),
    )  # fmt: skip
    assert (bounded.answer, related.answer, exact.scenario["m"]) == ("yes", "yes", 7)
    assert endless.answer == "unknown"
    assert endless.reason == "sums.c:4: this loop can run more than 1,024 times"


def test_math_functions_are_bounded_for_proofs_and_exact_for_witnesses(tmp_path):
    path = write(
        tmp_path,
        "m.c",
        """
        #include <math.h>
        int f(double x, float h) {
          return (sin(x) > 0.6) + 2 * (80 / powf(h, 2) > 25) + 4 * (exp(x) < 0);
        }
    """,
    )
    never, turn, edge, tall = answers(
        path, {"x": 0.2, "h": 2},
        question("would", "result == 0", "x", "0.1 <= x <= 0.64"),
        question("might", "result >= 4", "x"),
        question("boundary", vary="x", assume="0 <= x <= 6.3"),
        question("might", "result == 2", "h"),
    )  # fmt: skip
    assert (never.answer, turn.answer) == ("yes", "no")
    assert edge.boundaries == pytest.approx([math.asin(0.6), math.pi - math.asin(0.6)], rel=1e-12)
    assert tall.scenario["h"] == math.floor(1000 * math.sqrt(80 / 25)) / 1000


def test_text_goes_in_and_comes_out(tmp_path):
    path = write(
        tmp_path,
        "t.c",
        """
        #include <string.h>
        const char *f(const char *job, int age, const int *cap) {
          if (cap && age > *cap) return NULL;
          return strcmp(job, "pilot") == 0 && age > 64 ? "retire" : "keep";
        }
    """,
    )
    assert verdicts(
        path, {"job": "pilot", "age": 30, "cap": "NULL"},
        question("did", "result == 'keep'"),
        question("would", "result == 'retire'", "age", "age >= 65"),
        question("might", "result == 'retire'", "age", facts={"job": "chef"}),
    ) == ["yes", "yes", "no"]  # fmt: skip


FAULTY = """
    #include <assert.h>
    #include <stdlib.h>
    int sensor(int);
    static const int T[3] = {1, 2, 3};
    int f(int mode, int x) {
      int unset;
      switch (mode) {
        case 0: return x + 1;
        case 1: return 10 / x;
        case 2: return T[x];
        case 3: assert(x != 5); return 1;
        case 4: if (x > 9) return sensor(x); return 1;
        case 5: if (x < 7) unset = 1; return unset;
        case 6: while (x > 3) {} return 1;
        case 7: for (unsigned long long i = 0; x > 3; i++) {} return 1;
        default: exit(1);
      }
    }
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return write(tmp_path_factory.mktemp("faulty"), "f.c", FAULTY)


@pytest.mark.parametrize(
    ("mode", "x", "line", "words"),
    [(0, 2**31 - 1, 8, "overflow"), (1, 0, 9, "divi"), (2, 3, 10, "out of bounds")],
)
def test_undefined_behavior_is_a_finding_and_stands_in_the_way_of_a_proof(
    faulty, mode, x, line, words
):
    assumed = f"{max(0, x - 9)} <= x <= {min(x + 9, 2**31 - 1)}" if mode < 2 else "x >= 0"
    (found,) = answers(
        faulty, {"mode": mode, "x": 2}, question("would", "result >= 0", "x", assumed)
    )
    (finding,) = found.findings
    assert (found.answer, finding.kind, finding.place) == (
        "unknown",
        "undefined behavior",
        f"f.c:{line}",
    )
    assert finding.scenario["x"] == x
    assert words in finding.reason


def test_a_crash_is_a_finding_and_gives_no_outcome(faulty):
    always, ever, logged = answers(
        faulty, {"mode": 3, "x": 0},
        question("would", "result == 1", "x"),
        question("might", "result != 1", "x"),
        question("did", "result == 1", facts={"mode": 8}),
    )  # fmt: skip
    assert (always.answer, always.scenario["x"], ever.answer, logged.answer) == (
        "no",
        5,
        "no",
        "no",
    )
    assert [(each.place, each.reason) for each in (*ever.findings, *logged.findings)] == [
        ("f.c:11", "an assertion fails"),
        ("f.c:16", "it exits"),
    ]


@pytest.mark.parametrize(
    ("mode", "reason"),
    [
        (4, "f.c:12: it calls sensor, which is outside the subject's files"),
        (5, "the decision can depend on a variable that was never set"),
        (6, "f.c:14: this loop never ends"),
        (7, "f.c:15: this loop was still running when the time ran out"),
    ],
)
def test_what_cannot_be_followed_gives_unknown_unless_it_is_out_of_reach(faulty, mode, reason):
    facts, seconds = {"mode": mode, "x": 20}, 1 if mode == 7 else None
    (safe,) = answers(faulty, facts, question("would", "result < 2", "x", "x <= 3"))
    (unknown,) = answers(
        faulty, facts, question("would", "result < 2", "x", "0 < x <= 20"), seconds=seconds
    )
    (logged,) = answers(faulty, facts, question("did", "result == 1"), seconds=seconds)
    assert safe.answer == "yes"
    assert (unknown.answer, unknown.reason) == (logged.answer, logged.reason) == ("unknown", reason)


def test_each_trap_of_a_check_that_has_several_is_undefined_behavior(tmp_path):
    source = """
        typedef struct { int a, b; } P;
        static P T[2];
        int f(int x) {
          P *p = x ? T : 0;
          return p[x].b;
        }
    """
    (found,) = answers(
        write(tmp_path, "p.c", source), {}, question("would", "result == 0", "x", "0 <= x <= 1")
    )
    assert found.answer == "unknown"
    assert [(each.kind, each.place, each.scenario) for each in found.findings] == [
        ("undefined behavior", "p.c:5", {"x": 0})
    ]
    assert "null" in found.findings[0].reason


def test_a_nan_of_any_sign_is_read_as_nan(tmp_path):
    path = write(
        tmp_path, "n.c", "#include <math.h>\nfloat last = -NAN;\nfloat f(float x) { return -x; }"
    )
    (found,) = answers(path, {"x": math.nan}, question("did", "isnan(result) and isnan(last)"))
    assert found.answer == "yes"
    assert math.isnan(found.outputs["result"])
