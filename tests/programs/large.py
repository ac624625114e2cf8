"""Programs with very many paths: a run of ifs, and a decision tree written in several ways."""

from random import Random

FEATURES = 8


def thirty_ifs():
    tests = "".join(f"  if (x[{i}] > {i}) score += {i % 3 + 1};\n" for i in range(30))
    return f"int f(const int x[30]) {{\n  int score = 0;\n{tests}  return score;\n}}\n"


def tree(size):
    """Return nodes (left, right, feature, threshold, class). The last alone has the class 2."""
    random, nodes, leaves = Random(size), [None], [(0, [(0.0, 100.0)] * FEATURES)]
    while len(nodes) < size:
        at, box = leaves.pop(random.randrange(len(leaves)))
        feature = random.randrange(FEATURES)
        low, high = box[feature]
        cut = low + (high - low) * random.uniform(0.2, 0.8)
        nodes[at] = (len(nodes), len(nodes) + 1, feature, cut, 0)
        for part in ((low, cut), (cut, high)):
            leaves.append((len(nodes), [*box[:feature], part, *box[feature + 1 :]]))
            nodes.append((-1, -1, 0, 0.0, random.randrange(2)))
    return [*nodes[:-1], (-1, -1, 0, 0.0, 2)]


def classify(nodes, x):
    left, right, feature, cut, label = nodes[0]
    while left >= 0:
        left, right, feature, cut, label = nodes[left if x[feature] <= cut else right]
    return label


_WALKS = {
    "loop": """int f(const double x[8]) {
  int at = 0;
  while (T[at].left >= 0) at = x[T[at].feature] <= T[at].cut ? T[at].left : T[at].right;
  return T[at].label;
}""",
    "recursion": """static int walk(int at, const double *x) {
  if (T[at].left < 0) return T[at].label;
  if (x[T[at].feature] <= T[at].cut) return walk(T[at].left, x);
  return walk(T[at].right, x);
}
int f(const double x[8]) { return walk(0, x); }""",
    "one recursive call": """static int walk(const Node *n, const double *x) {
  return n->left < 0 ? n->label : walk(T + (x[n->feature] <= n->cut ? n->left : n->right), x);
}
int f(const double x[8]) { return walk(T, x); }""",
}
STYLES = (*_WALKS, "nested ifs")


def tree_source(nodes, style):
    def branch(at):
        left, right, feature, cut, label = nodes[at]
        if left < 0:
            return f"return {label};\n"
        return f"if (x[{feature}] <= {cut}) {{\n{branch(left)}}} else {{\n{branch(right)}}}\n"

    if style not in _WALKS:
        return f"int f(const double x[8]) {{\n{branch(0)}}}\n"
    rows = "".join(f"{{{', '.join(map(str, node))}}},\n" for node in nodes)
    record = "typedef struct { int left, right, feature; double cut; int label; } Node;"
    return f"{record}\nstatic const Node T[] = {{\n{rows}}};\n{_WALKS[style]}\n"
