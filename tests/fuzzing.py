"""Damages a good file of each kind at random, and lists what gets anything but a clear refusal.

`python -m tests.fuzzing ROUNDS [KIND ...]` runs it, with a cap on memory and on time.
"""

import faulthandler
import io
import json
import random
import re
import sys
import traceback
import warnings
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import butfor
from butfor._core.api import lending
from butfor._core.checker.certificate import read_certificate
from butfor._core.checker.examination import examine
from butfor._core.loading.load import load, load_model
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers
from butfor._core.space.condition import Condition
from butfor._core.space.dataset import match
from butfor._core.space.schema_file import read_schema
from butfor._core.space.tables import read_table

MEMORY_BYTES = 4 * 2**30
SECONDS_FOR_A_FILE = 60

TOKENS = [
    *(b"0", b"-1", b"1e999", b"nan", b"0.5", b"9" * 12, b"9" * 5_000, b'""', b"[]", b"{}", b"null"),
    *(b"true", b'"', b",", b";", b"\n", b"(", b")", b"=", b"\xff", b"\xc2\xb2", b"[" * 2_000),
]
ODD_VALUES = [None, True, -1, 0, 2**40, 1e300, 0.5, "", "x", [], [[]], [0], ["x"], {}, {"a": 1}]


def damage(content, chance):
    if content.startswith(b"PK"):
        return damage_member(content, chance)
    if content.startswith(b'{\n  "') or (content.startswith(b'{"') and chance.random() < 0.7):
        return damage_json(content, chance)
    for _ in range(chance.choice([1, 1, 2, 4])):
        words = [m.span() for m in re.finditer(rb'"[^"\n]*"|[\w.+-]+', content[:30_000])]
        start, end = chance.choice(words or [(0, 0)])
        if chance.random() < 0.4:
            start = chance.randrange(len(content) + 1)
            end = start + chance.choice([0, 1, 1, 1, 8, 200, len(content)])
        other = content[slice(*chance.choice(words or [(0, 0)]))]
        same_length = chance.randbytes(len(content[start:end][:8])) + content[start + 8 : end]
        new = chance.choice([chance.choice(TOKENS), other, b"", same_length, same_length])
        content = content[:start] + (same_length if b"\0" in content[:99] else new) + content[end:]
    return content


def damage_json(content, chance):
    document = holder = json.loads(content)
    while True:
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.9):
            break
        holder = holder[key]
    if chance.random() < 0.2:
        del holder[key]
    else:
        holder[key] = chance.choice(ODD_VALUES)
    return json.dumps(document).encode()


def damage_member(content, chance):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed, "w") as new:
        chosen = chance.choices(old.infolist(), [each.file_size for each in old.infolist()])[0]
        for member in old.infolist():
            own = old.read(member)
            new.writestr(member.filename, damage(own, chance) if member is chosen else own)
    return packed.getvalue()


def targets(folder):
    """Return, for each kind, a function that makes a good file and one that reads a file."""
    lending.write_lender(folder, seed=0)
    frame = pd.read_csv(folder / lending.TABLE).head(60)
    frame.to_csv(folder / "few.csv", index=False)
    schema, inputs, labels = read_schema(folder / lending.SCHEMA), frame.iloc[:, 1:7], frame.loan

    def saved(name, save):
        return lambda: (save(folder / name), folder / name)[1]

    def table(path):
        butfor.schema(path)
        match(read_table(path, schema.names), schema)

    def model(path, **described):
        loaded = load_model(path, **(described or {"data": inputs}))
        loaded.model.decide(loaded.data.rows)
        loaded.model.replay(loaded.data.rows)

    def network(path):
        model(path, data=frame, schema=schema)

    def condition(path):
        text = path.read_bytes().decode(errors="replace")
        Condition.of(schema, text, "where").holds(match(read_table(frame), schema).rows)

    def report(path):
        files = {"data": folder / "few.csv", "schema": folder / lending.SCHEMA}
        result = butfor.audit(folder / lending.MODEL, protected="sex", boxes=10, **files)
        path.write_text(result.to_json(), "utf-8")

    def certificate(path):
        options = {"schema": schema, "where": "age < 70", "boxes": 20, "certificate": path}
        butfor.audit(folder / lending.MODEL, protected="sex", **options)

    def certified(path):
        subject = load(folder / lending.MODEL, protected="sex", schema=schema, where="age < 70")
        with open_workers(1) as workers:
            examine(read_certificate(path), subject.model, subject.variants, Budget(), workers)

    def keras_file(path):
        import keras

        keras.saving.load_model(folder / lending.MODEL).save(path)

    def xgboost_file(path):
        import xgboost

        xgboost.XGBClassifier(n_estimators=2).fit(inputs, labels == "denied").save_model(path)

    def lightgbm_file(path):
        import lightgbm

        booster = lightgbm.LGBMClassifier(n_estimators=2, min_child_samples=5, verbose=-1)
        booster.fit(inputs, labels).booster_.save_model(path)

    def catboost_file(path):
        from catboost import CatBoostClassifier

        texts, quiet = list(inputs.select_dtypes(exclude="number")), {"allow_writing_files": False}
        booster = CatBoostClassifier(3, depth=3, cat_features=texts, one_hot_max_size=0, **quiet)
        booster.fit(inputs, labels, verbose=0).save_model(path, path.suffix[1:])

    def forest():
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        return make_pipeline(StandardScaler(), RandomForestClassifier(2, random_state=0)).fit(
            inputs.to_numpy(), labels
        )

    def onnx_file(path):
        from skl2onnx import to_onnx

        path.write_bytes(to_onnx(forest(), inputs.to_numpy("float32")).SerializeToString())

    def skops_file(path):
        import skops.io

        skops.io.dump(forest(), path)

    text = "20 < age <= 60 and (sex == 'male' or housing in ['owns']) and abs(income / 2) > 5"
    return {
        "csv": (lambda: folder / "few.csv", table),
        "parquet": (saved("t.parquet", frame.to_parquet), table),
        "excel": (saved("t.xlsx", frame.head(8).to_excel), table),
        "schema": (lambda: folder / lending.SCHEMA, read_schema),
        "condition": (saved("c.txt", lambda path: path.write_text(text)), condition),
        "report": (saved("r.json", report), lambda path: str(butfor.verify(path, seconds=0.01))),
        "certificate": (saved("c.npz", certificate), certified),
        "h5": (lambda: folder / lending.MODEL, network),
        "keras": (saved("m.keras", keras_file), network),
        "xgboost": (saved("m.json", xgboost_file), model),
        "ubj": (saved("m.ubj", xgboost_file), model),
        "lightgbm": (saved("m.txt", lightgbm_file), model),
        "cbm": (saved("m.cbm", catboost_file), model),
        "catboost": (saved("c.json", catboost_file), model),
        "onnx": (saved("m.onnx", onnx_file), model),
        "skops": (saved("m.skops", skops_file), model),
    }


def fuzz(kind, good, read, rounds):
    """Yield each distinct fault, with the round that repeats it."""
    read(good)
    content, damaged, seen = good.read_bytes(), good.with_stem("damaged"), set()
    for number in range(rounds):
        damaged.write_bytes(damage(content, random.Random(f"{kind} {number}")))
        print(f"\r{kind} {number}", end="", file=sys.stderr)  # the last word, after a crash
        faulthandler.dump_traceback_later(SECONDS_FOR_A_FILE, exit=True)
        try:
            read(damaged)
        except butfor.ButforError:
            pass
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "butfor" in frame.filename][-1]
            if (place := f"{Path(last.filename).name}:{last.lineno}") not in seen:
                seen.add(place)
                yield f"{kind} {number}: {place}: {error!r:.200}"
    faulthandler.cancel_dump_traceback_later()


def main(rounds, *kinds):
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    warnings.simplefilter("ignore")
    faults = 0
    with TemporaryDirectory() as folder:
        known = targets(Path(folder))
        for kind in kinds or known:
            make, read = known[kind]
            for fault in fuzz(kind, make(), read, int(rounds)):
                print(fault, flush=True)
                faults += 1
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
