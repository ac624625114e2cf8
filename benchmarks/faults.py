"""How often `locate` puts the faulty layer first, on networks trained with a seeded fault.

Every other network of each kind chooses the default formula. The rest are reported on. A fault is
kept only if at least 5% more of the tests fail with it, and a tie for first counts as a miss.
"""

import sys
from collections.abc import Sequence

import butfor
from benchmarks.nets import print_table
from benchmarks.seeded import DELTA, FAULTS, Seeded, seeded_models, split
from butfor._core.mutate.formulas import COMBINED, FORMULAS

NAMES = (COMBINED, *FORMULAS)
BASELINE = "always the last layer"


def _hits(seeded: Seeded) -> dict[str, bool]:
    """Tell for each formula whether the faulty layer is first by itself: a tie is a miss."""
    _, _, inputs, targets = split(seeded.data)
    delta = DELTA if seeded.data == "curve" else None
    hits = {BASELINE: seeded.layer == seeded.last}
    try:
        result = butfor.locate(seeded.file, inputs=inputs, targets=targets, delta=delta)
    except butfor.InputError as error:  # its training diverged
        print(f"Counted as a miss: {error}", file=sys.stderr)
        return hits | dict.fromkeys(NAMES, False)
    for formula in NAMES:
        scores = {layer.name: layer.scores[formula] for layer in result.layers}
        hits[formula] = scores.pop(seeded.layer) > max(scores.values())
    return hits


def _share(hits: Sequence[dict[str, bool]], formula: str) -> str:
    count = sum(each[formula] for each in hits)
    return f"{count}/{len(hits)} ({count / len(hits):.0%})"


def main() -> None:
    judged = [(each, _hits(each)) for each in seeded_models()]
    choosing, reported = judged[::2], judged[1::2]
    groups = {
        "Choosing half": [hits for _, hits in choosing],
        "Reported half": [hits for _, hits in reported],
        **{kind: [hits for each, hits in reported if each.kind == kind] for kind in FAULTS},
        "Not the last layer": [hits for each, hits in reported if each.layer != each.last],
    }
    rows = (
        [name, *(_share(hits, name) for hits in groups.values())] for name in (*NAMES, BASELINE)
    )
    print_table(["Formula", *groups], rows)
    best = max(NAMES, key=lambda name: sum(hits[name] for _, hits in choosing))
    print(f"\nBest on the choosing half: {best}.")


if __name__ == "__main__":
    main()
