"""C gives the answer of a native 64-bit build, or unknown with the line and the cause."""

import ctypes
import subprocess

import pytest

import butfor
from tests.programs.subjects import answers, needs_x86_linux, question, verdicts, write

PRELUDE = """
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
typedef struct { int key, tag; } Pair;
typedef struct { int items[3]; } Three;
typedef struct { int total, flags, n, items[8]; } Ledger;
typedef struct { int key, *to; } Link;
typedef union { double real; long bits; unsigned char bytes[8]; } Pun;
struct Wide { unsigned long long bits : 40; };
static int first[3] = {1, 2, 3}, second[40] = {7, 7, 7}, calls;
static const int FIXED[2] = {4, 5};
static int next(void) { return ++calls; }
static int sub(int a, int b) { return a - b; }
static int at(const int *items, int i) { return items[i]; }
static int third(Three three, int i) { return at(three.items, i); }
static int bump(int *count) { return ++*count; }
static int flag(Ledger *ledger) { return ledger->flags |= 2; }
static int *local(int x) { int kept = x, *p = &kept; return p; }
static int *kept;
static void keep(int x) { int own[2] = {x, x}; kept = own + x % 2; }
static void give(Link *out, int x) { int own = x; Link link = {0, &own}; *out = link; }
static int reuse(int *old) { int own[2] = {7, 7}; return at(own, 0) + *old; }
static long near_the_stack(long n) { int own = 1; return at(&own, 0) + n; }
static Pair pair(void) { return (Pair){next(), 0}; }
static int gap(Pair a, Pair b) { return a.key - b.key; }
static int by_key(const void *a, const void *b) { return ((Pair *)a)->key - ((Pair *)b)->key; }
"""
# The body of `long f(int x)`, on one line, for x from 0 to 9.
NATIVE = {
    "size_t": "return (size_t)(x * 200000) * 4096 > 5000000000u;",
    "unsigned long": "return x * 10000 * 100000UL > 5e9;",
    "long beside unsigned": "long balance = x - 5; unsigned floor = 2; return balance < floor;",
    "platform": "\n#if defined(__x86_64__) && defined(__linux__)\nreturn x;\n#endif\nreturn -1;",
    "no webassembly": "\n#if defined(__wasm__) || defined(__wasi__)\nreturn -1;\n#endif\nreturn x;",
    "sizes": "return x + sizeof(void *) + 10 * sizeof(int_fast16_t) + 100 * (LONG_MAX >> 62);",
    "shift of a long": "return (1L << (x + 30)) > INT_MAX;",
    "ctype": "return isalpha('8' + x + x) + toupper('Z' + x) + (isspace)(x + 5);",
    "strcmp": 'char text[] = "a"; text[0] += x; return strcmp(text, "e");',
    "strtol": 'char s[] = "500000000?"; s[9] = 48 + x; return strtol(s, 0, 10) + atoi("7");',
    "snprintf": 'char text[32]; snprintf(text, 32, "%.2f %ld", 2.675, 1L << 40); return text[x];',
    "sscanf": 'int n; double d; sscanf("12 2.5", "%d %lf", &n, &d); return n * d + x + atof("9");',
    "libm": "return lround(exp(x) * 10) + (long)ldexp(x, 40) + (long)tgamma(5) + isinf(-HUGE_VAL);",
    "heap": "int *p = calloc(3, 4); p[x % 3] = x; p = realloc(p, 64); x = p[1]; free(p); return x;",
    "sized by input": "char *p = malloc(x + 1); p[x] = 3; x += p[x]; free(p); return x;",
    "walk": "int sum = 0; for (int *p = first + 2; p >= first; p--) sum += *p * x; return sum;",
    "in a loop": "for (int n = 1; n < 4; n++) { int v[n]; *v = x; x += at(v, 0); } return x;",
    "sorted": "Pair p[] = {{5, 1}, {2 * x, 2}, {9, 3}}; qsort(p, 3, 8, by_key); return p[0].tag;",
    "one effect": "calls = x; int y = next(); return sub(y, at(first, 1)) + (next() && next());",
    "fields": "Ledger l = {x}, *p = &l; p->items[p->n++] = p->total; return p->total + flag(p);",
    "update": "calls = 0; x += bump(&calls); x -= next(); return x;",
    "bytes of a float": "Pun p = {x / 3.0}; return p.bytes[6] + (p.bits >> 60);",
    "a NaN moved": "Pun p = {0.0 / (x - 3)}, q = p; return !isnan(q.real) + fmax(q.real, 2);",
    "a stale pointer, unused": "keep(x); return reuse(&x);",
    "numbers like addresses": "long n[40]; for (int i = 0; i < 40; i++) n[i] = 1048576 - 20 * i; "
    "near_the_stack(x); for (int i = 0; i < 40; i++) x += n[i] % 7; return x;",
    "narrow use of a wide field": "struct Wide w = {x}; return w.bits > 4;",
}  # fmt: skip
UNKNOWN = {
    "rand": ("return rand() % 2 + x;", "rand, whose numbers differ"),
    "folded long double": ("return (1.0L + 1e-20L > 1.0L) + x;", "long double"),
    "long double": ("long double y = x; y /= 3; return y * 3 == x;", "long double"),
    "its epsilon": ("return (LDBL_EPSILON < 1e-25) + x;", "long double"),
    "arguments": ("return sub(next(), next()) + x;", "order of its operands"),
    "operands": ("return calls * 2 + next() + x;", "order of its operands"),
    "through a pointer": ("return sub(bump(&x), x);", "order of its operands"),
    "in a condition": ("return sub(x < 99 ? next() : 0, calls);", "order of its operands"),
    "structs": ("return gap(pair(), pair()) + x;", "order of its operands"),
    "increments": ("return sub(x++, x++);", "order of its operands"),
    "index": ("second[calls] = next(); return second[0] + x;", "order of its operands"),
    "wide field": ("struct Wide w = {x + 256}; return (w.bits << 32) != 0;", "bit-field"),
    "address": ("return ((uintptr_t)&x >> 20) & 1;", "address as a number"),
    "ties": ("Pair p[] = {{x, 1}, {x, 2}}; qsort(p, 2, 8, by_key); return p[0].tag;", "tie"),
    "sign of NaN": ("double zero = 0; return !!signbit(zero / zero) + x;", "sign of a NaN"),
    "bytes of NaN": ("double z = 0; Pun p = {z / z}; return p.bytes[7] * 49 - 150;", "of a NaN"),
    "bits of NaN": (
        "double y = x * 0.0 / 0; long n; memcpy(&n, &y, 8); return n < 0 ? 12345 : 0;",
        "of a NaN",
    ),
    "errno": ("errno = 0; double y = log(-1.0 - x); return errno;", "errno"),
    "date": ("return __DATE__[0] + x;", "__DATE__"),
}
OUTSIDE = "a pointer goes outside its object"
UNDEFINED = {
    "past a global": ("const int *p = first; return p[x];", OUTSIDE, 3),
    "into the next global": ("int *p = first; return x > 2 ? p[x + 24] : 0;", OUTSIDE, 3),
    "far past, folded": ("return x > 2 ? *((int *)(void *)first + 30) : 0;", OUTSIDE, 3),
    "before a global": ("int *p = second + 2; return p[-x];", OUTSIDE, 3),
    "past a local": ("int own[3] = {0}, *p = own; p[x] = 1; return own[0];", OUTSIDE, 3),
    "past the heap": ("int *p = calloc(3, sizeof *p); return p[x];", OUTSIDE, 3),
    "past a literal": ('const char *p = "ab"; return p[x];', OUTSIDE, 3),
    "a copy too long": ("char to[2]; memcpy(to, second, x); return 0;", OUTSIDE, 3),
    "wider than its variable": ("char c = 1; return x > 2 ? *(int *)&c : 0;", "", 3),
    "after free": ("int *p = calloc(1, 4); if (x > 2) free(p); return *p;", "freed", 3),
    "freed twice": ("int *p = malloc(4); free(p); if (x > 2) free(p); return 0;", "frees", 3),
    "a constant": ("int *p = (int *)FIXED; if (x > 2) *p = 1; return 0;", "a constant", 3),
}
BODIES = NATIVE | {name: body for name, (body, *_) in (UNKNOWN | UNDEFINED).items()}
BODIES |= {
    "past a struct": "return third((Three){{1, 2, 3}}, x);",
    "after return": "return x > 2 ? *local(x) : 0;",
    "kept in a global": "kept = first; if (x > 2) keep(x); return reuse(kept);",
    "kept in a struct": "Link link = {0, first}; if (x > 2) give(&link, x); return reuse(link.to);",
    "never set": "int *p = malloc(8); p[0] = 1; return p[x > 2];",
}
FAULTY = [*UNDEFINED, "past a struct", "after return", "kept in a global", "kept in a struct"]
WHICH = {name: index for index, name in enumerate(BODIES)}
SOURCE = "\n".join(
    [
        PRELUDE.strip(),
        *(f"static long f{WHICH[name]}(int x) {{ {body} }}" for name, body in BODIES.items()),
        "long f(int which, int x) { switch (which) {",
        *(f"case {index}: return f{index}(x);" for index in WHICH.values()),
        "} return 0; }",
    ]
)


def line_of(name):
    return f"all.c:{SOURCE[: SOURCE.index(f'long f{WHICH[name]}(')].count(chr(10)) + 1}"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write(tmp_path_factory.mktemp("native"), "all.c", SOURCE)


@pytest.fixture(scope="module")
def asked(path):
    """For each body, a run at x = 3, whether a result can be 12345, and if need be a boundary."""
    kinds = (("did", "1", (), 3), ("might", "result == 12345", "x", 0), ("boundary", None, "x", 0))
    questions = [
        question(kind, outcome, vary, "0 <= x <= 9", facts={"which": which, "x": x}, name=name)
        for name, which in WHICH.items()
        for kind, outcome, vary, x in kinds[: 2 if name in FAULTY[1:-1] else 3]
    ]
    found = answers(path, {}, *questions)
    return {name: [one for one in found if one.name == name] for name in BODIES}


@pytest.fixture(scope="module")
def native(path):
    subprocess.run(["cc", "-w", "-shared", "-fPIC", path, "-o", f"{path}.so", "-lm"], check=True)
    function = ctypes.CDLL(f"{path}.so").f
    function.restype = ctypes.c_long
    return function


@needs_x86_linux
@pytest.mark.parametrize("name", NATIVE)
def test_the_answer_is_that_of_a_native_build(asked, native, name):
    logged, never, edges = asked[name]
    expected = [native(WHICH[name], x) for x in range(10)]
    assert logged.outputs == {"result": expected[3]}, logged.reason
    assert edges.answer == ("yes" if len(set(expected)) > 1 else "no"), edges.reason
    assert [r.decision for r in edges.regions for _ in range(r.low, r.high + 1)] == expected
    assert never.answer == "no"


@pytest.mark.parametrize("name", UNKNOWN)
def test_what_builds_may_differ_on_is_unknown_with_its_line(asked, name):
    for answer in asked[name]:
        assert answer.answer == "unknown"
        assert answer.reason.startswith(line_of(name)) and UNKNOWN[name][1] in answer.reason


@pytest.mark.parametrize("name", FAULTY)
def test_memory_outside_an_object_is_a_finding(asked, name):
    logged, never, *edges = asked[name]
    assert all(one.regions[-1].low == 3 and one.regions[-1].stops for one in edges)
    assert (logged.answer, never.answer) == ("unknown", "unknown")
    assert (never.findings[0].kind, never.findings[0].scenario["x"]) == ("undefined behavior", 3)
    if name in UNDEFINED:
        assert never.findings[0].place == line_of(name)
        assert UNDEFINED[name][1] in never.findings[0].reason


def test_a_search_shows_no_decision_where_every_run_is_undefined(path):
    asked = question("boundary", vary="x", assume="3 <= x <= 9")
    (found,) = answers(path, {"which": WHICH["kept in a global"], "x": 3}, asked)
    assert (found.answer, [bool(region.stops) for region in found.regions]) == ("unknown", [True])


def test_allocated_memory_is_not_taken_to_be_zero(asked):
    assert {(answer.answer, answer.reason) for answer in asked["never set"]} == {
        ("unknown", "the decision can depend on a variable that was never set")
    }


def test_a_case_can_choose_the_data_model_of_embedded_code(tmp_path):
    write(tmp_path, "m.c", "#include <string.h>\nint f(unsigned long n) { return n * 4096 < n; }")
    case = 'subject = "m.c"\nentry = "f"\n{}\n[facts]\nn = 1'
    asked = question("might", "result", "n", "n <= 2000000")
    wide, narrow = (
        butfor.ask(write(tmp_path, "case.toml", case.format(target)), asked).answers[0]
        for target in ("", 'target = "ilp32"')
    )
    assert (wide.answer, narrow.answer, narrow.scenario) == ("no", "yes", {"n": 2**20})


@pytest.mark.parametrize(
    ("test", "options", "answer"),
    [
        ("defined(__clang__)", {}, "unknown"),
        ("__GNUC__ >= 5", {}, "unknown"),
        ("defined(__GNUC__)", {}, "no"),
        ("defined(__arm__)", {"target": "ilp32"}, "unknown"),
    ],
)
def test_code_that_depends_on_the_compiler_gives_no_proof(tmp_path, test, options, answer):
    write(tmp_path, "limit.h", f"#if {test}\n#define LIMIT 5\n#else\n#define LIMIT 50\n#endif\n")
    path = write(tmp_path, "c.c", '#include "limit.h"\nint f(int x) { return x == LIMIT + 90; }')
    result = butfor.ask(path, question("might", "result", "x", "x < 9"), entry="f", **options)
    assert result.answers[0].answer == answer
    assert answer == "no" or result.answers[0].reason.startswith("limit.h:")
    assert any(name.endswith("limit.h") for name in result.cases[0].files)


def test_the_order_of_calls_into_another_file_is_open_too(tmp_path):
    main = write(tmp_path, "a.c", "int next(void);\nint f(void) { return next() - next(); }")
    other = write(tmp_path, "b.c", "static int n;\nint next(void) { return n++; }")
    assert verdicts([main, other], {}, question("did", "result == -1")) == ["unknown"]


def test_a_varied_string_may_be_longer_than_the_case_shows(tmp_path):
    source = '#include <string.h>\nint f(const char *state) { return !strcmp(state, "NY"); }'
    path, asked = write(tmp_path, "s.c", source), question("might", "result", "state")
    facts = ({}, {"state": ""}, {"state": "CA"})
    assert [verdicts(path, one, asked)[0] for one in facts] == ["unknown", "unknown", "yes"]


def test_cpp_has_64_bits_and_says_where_its_libraries_differ(tmp_path):
    path = write(
        tmp_path,
        "p.cpp",
        """
        #include <algorithm>
        #include <iostream>
        #include <map>
        #include <sstream>
        #include <string>
        #include <vector>
        struct Counter { int n = 0; int next() { return ++n; } int peek() const { return n; } };
        static Counter &shared() { static Counter only{Counter().next()}; return only; }
        static int taken(std::vector<int> &v) { int last = v.back(); v.pop_back(); return last; }
        long f(int which, int x) {
          std::vector<int> v{4, x, 6};
          Counter c;
          switch (which) {
            case 0: { std::map<std::string, int> m{{"a", 1}, {"b", 2}};
              return v.size() * x * 1000000000 + m["a"] + m["b"] + c.peek() + v[0]; }
            case 1: { std::ostringstream text; text << c.next() << c.next() << 1.5;
              return std::stoi(text.str().substr(0, 3)); }
            case 2: std::sort(v.begin(), v.end()); return v[1] + shared().n - shared().n;
            case 3: std::sort(v.begin(), v.end(), [](int a, int b) { return a % 2 < b % 2; });
              break;
            case 4: return std::max(c.next(), 2 * c.next());
            case 5: v.push_back(1); return v.capacity();
            case 6: v.pop_back(); return v[2];
            case 7: return taken(v) - taken(v);
            case 8: return std::count_if(v.begin(), v.end(), [&](int) { return c.next(); }) - c.n;
            case 9: std::cout << "x is " << x << std::endl; return x > 7;
          }
          return v[0];
        }
    """,
    )
    asked = [question("did", "1", facts={"which": which}) for which in range(9)]
    asked.append(question("would", "result == 0", "x", "x <= 7", facts={"which": 9}))
    *found, printed = answers(path, {"x": 6}, *asked)
    assert printed.answer == "yes"
    assert [one.outputs.get("result") for one in found[:3]] == [18_000_000_007, 121, 6]
    causes = ("tie", "order", "std::capacity", "bounds", "order", "order")
    for one, words in zip(found[3:], causes, strict=True):
        assert one.answer == "unknown" and words in one.reason
