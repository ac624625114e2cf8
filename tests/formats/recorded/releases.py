"""Records releases.tar.xz: small models as many releases of each library save them, with what
those releases predict for the rows of `applicants()`.

In an environment with the release to record, pandas and scikit-learn (Python 3.8 or later), run
`python -m tests.formats.recorded.releases LIBRARY` from the project's folder. LIBRARY is xgboost,
lightgbm, catboost, sklearn or keras. Only that release's folder in the archive is replaced.
"""

import importlib
import json
import shutil
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

ARCHIVE = Path(__file__).with_suffix(".tar.xz")
ROWS_RECORDED = 60
JOBS = ["clerk", "driver", "nurse", "owner"]


def applicants(kind="numbers"):
    """Return a table of one kind, and each row's merit. RandomState repeats in every NumPy."""
    rng, count = np.random.RandomState(0), 400
    table = pd.DataFrame(
        {
            "income": rng.randint(0, 20, count),
            "sex": rng.randint(0, 2, count),
            "grade": rng.randint(1, 4, count),
            "job": rng.randint(0, 4, count),
        }
    )
    merit = table.income / 8 + table.sex + (table.grade == 2) + table.job % 2 + rng.rand(count)
    if kind == "gaps":
        table["income"] = table.income.where(rng.rand(count) > 0.15)
    if kind in ("texts", "categories", "ordered"):
        table["job"] = np.array(JOBS, object)[table.job]
    if kind in ("categories", "ordered"):
        table["job"] = pd.Categorical(table.job, JOBS, ordered=kind == "ordered")
        table["grade"] = pd.Categorical(table.grade, [1, 2, 3])
    return table, merit.to_numpy()


def labels(merit, classes):
    """Return one of so many classes, of unequal sizes, or for 0 a positive number."""
    cuts = {0: None, 2: [2.8], 3: [2.4, 3.6]}[classes]
    return merit if cuts is None else np.digitize(merit, cuts)


def release_of(module):
    return tuple(int(part) for part in module.__version__.split(".")[:2])


def answers(estimator, table):
    rows = table[:ROWS_RECORDED]
    score = getattr(estimator, "predict_proba", None) or estimator.predict
    return score(rows), estimator.predict(rows) if hasattr(estimator, "classes_") else None


def record_xgboost(xgboost, folder):
    release, small = release_of(xgboost), {"n_estimators": 4, "max_depth": 2, "n_jobs": 1}
    classifier, regressor = xgboost.XGBClassifier, xgboost.XGBRegressor
    dart = {"booster": "dart", "rate_drop": 0.5, "one_drop": 1, "random_state": 0}
    models = {
        "binary": (classifier(**small), "gaps", 2),
        "dart": (classifier(**small, **dart), "numbers", 2),
        "three": (classifier(**small), "numbers", 3),
        "linear": (classifier(booster="gblinear", n_estimators=4, n_jobs=1), "gaps", 2),
        "forest": (xgboost.XGBRFClassifier(**small), "numbers", 2),
        "zero missing": (classifier(missing=0, **small), "numbers", 2),
        "stopped": (classifier(**{**small, "n_estimators": 9}), "numbers", 2),
        "poisson": (regressor(objective="count:poisson", **small), "numbers", 0),
        "regression": (regressor(objective="reg:squarederror", **small), "gaps", 0),
        "raw": (regressor(objective="binary:logitraw", base_score=0.3, **small), "numbers", 2),
    }
    if release < (1, 6):
        models["worded"] = (classifier(**small), "numbers", 2)
    else:
        coded = {"enable_categorical": True, "tree_method": "hist"}
        models["categories"] = (classifier(**small, **coded), "categories", 2)
    for name, (model, kind, classes) in models.items():
        table, merit = applicants(kind)
        wanted, options = labels(merit, classes), {}
        if name == "worded":
            wanted = np.array(["bad", "good"])[wanted]
        if name == "stopped":  # on the wrong labels, so that the first round is the best
            options = {"eval_set": [(table, 1 - wanted)], "verbose": False}
            if release < (1, 6):
                options["early_stopping_rounds"] = 3
            else:
                model.set_params(early_stopping_rounds=3)
        model.fit(table, wanted, **options)
        suffix = ".ubj" if release >= (1, 6) and name in ("dart", "three") else ".json"
        model.save_model(str(folder / (name + suffix)))
        yield name + suffix, kind, answers(model, table)
        if name == "dart" and release >= (2, 1):
            import joblib

            joblib.dump(model, folder / "dart.joblib", compress=3)
            yield "dart.joblib", kind, answers(model, table)


def record_catboost(catboost, folder):
    small = {"depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
    texts = {"cat_features": ["sex", "grade", "job"], "max_ctr_complexity": 3}
    models = {
        "texts": (catboost.CatBoostClassifier(8, **small, **texts), "texts", 2),
        "three": (catboost.CatBoostClassifier(4, grow_policy="Depthwise", **small), "gaps", 3),
        "regression": (catboost.CatBoostRegressor(4, nan_mode="Max", **small), "gaps", 0),
    }
    for name, (model, kind, classes) in models.items():
        table, merit = applicants(kind)
        model.fit(table, labels(merit, classes))
        scores, decisions = answers(model, table)
        for suffix in ("cbm", "json"):
            model.save_model(str(folder / f"{name}.{suffix}"), suffix)
            yield f"{name}.{suffix}", kind, (scores, np.ravel(decisions) if classes else None)


def record_lightgbm(lightgbm, folder):
    small = {"num_leaves": 5, "min_data_per_group": 5, "verbose": -1, "num_threads": 1}
    forest = {"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1, "feature_fraction": 0.9}
    models = {
        "binary": ({"objective": "binary", "sigmoid": 0.7}, "gaps", 2),
        "categories": ({"objective": "binary"}, "categories", 2),
        "ordered": ({"objective": "binary"}, "ordered", 2),
        "three": ({"objective": "multiclass", "num_class": 3}, "numbers", 3),
        "forest": ({"objective": "binary", **forest}, "numbers", 2),
        "entropy": ({"objective": "xentropy"}, "numbers", 2),
        "poisson": ({"objective": "poisson", "zero_as_missing": True}, "gaps", 0),
    }
    for name, (options, kind, classes) in models.items():
        table, merit = applicants(kind)
        declared = ["sex", "grade"] if name == "ordered" else "auto"
        rows = lightgbm.Dataset(table, labels(merit, classes), categorical_feature=declared)
        booster = lightgbm.train({**small, **options}, rows, 3)
        booster.save_model(str(folder / f"{name}.txt"))
        yield f"{name}.txt", kind, (booster.predict(table[:ROWS_RECORDED]), None)


def record_sklearn(sklearn, folder):
    import joblib
    from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing, tree
    from sklearn.neural_network import MLPClassifier

    if release_of(sklearn) < (1, 0):
        importlib.import_module("sklearn.experimental.enable_hist_gradient_boosting")
    small, logistic = {"n_estimators": 3, "random_state": 0}, linear_model.LogisticRegression
    forest = ensemble.RandomForestClassifier(max_depth=3, **small)
    scaled = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    prepare = compose.ColumnTransformer(
        [("numbers", scaled, ["income"]), ("texts", preprocessing.OneHotEncoder(), ["job"])],
        remainder="passthrough",
    )
    histogram = ensemble.HistGradientBoostingClassifier
    models = {
        "logistic": (logistic(), "numbers", 2),
        "three": (logistic(), "numbers", 3),
        "network": (MLPClassifier((3,), solver="lbfgs", random_state=0), "numbers", 2),
        "tree": (tree.DecisionTreeClassifier(max_depth=3, random_state=0), "numbers", 3),
        "forest": (forest, "numbers", 2),
        "regression": (ensemble.RandomForestRegressor(max_depth=2, **small), "numbers", 0),
        "boosting": (ensemble.GradientBoostingClassifier(max_depth=2, **small), "numbers", 2),
        "histogram": (histogram(max_iter=3, max_depth=2), "gaps", 2),
        "adaptive": (ensemble.AdaBoostClassifier(**small), "numbers", 2),
        "pipeline": (pipeline.make_pipeline(prepare, logistic()), "texts", 2),
    }
    if release_of(sklearn) >= (0, 24):
        coded = histogram(max_iter=3, max_depth=3, categorical_features=[2, 3])
        models["histogram of categories"] = (coded, "numbers", 2)
    if release_of(sklearn) < (1, 8):
        models["one against all"] = (logistic(multi_class="ovr"), "numbers", 3)
        models["multinomial"] = (logistic(multi_class="multinomial"), "numbers", 2)
    for name, (model, kind, classes) in models.items():
        table, merit = applicants(kind)
        joblib.dump(model.fit(table, labels(merit, classes)), folder / f"{name}.joblib")
        yield f"{name}.joblib", kind, answers(model, table)
        if name in ("forest", "logistic") and importlib.util.find_spec("skops"):
            importlib.import_module("skops.io").dump(model, folder / f"{name}.skops")
            yield f"{name}.skops", kind, answers(model, table)


def record_keras(keras, folder):
    layers, rng = keras.layers, np.random.RandomState(0)

    def stack(*steps):
        return keras.Sequential([keras.Input((4,)), *steps, layers.Dense(1, "sigmoid")])

    def plain():
        return stack(layers.Dense(3, "tanh"), layers.BatchNormalization(), layers.LeakyReLU())

    def frozen():
        inner = [layers.Dense(4, "tanh"), layers.BatchNormalization(), layers.Dense(4, "tanh")]
        nested = keras.Sequential([keras.Input((4,)), *inner])
        nested.trainable = False
        inner[-1].trainable = True
        return stack(nested)

    def frozen_within():
        return stack(keras.Sequential([keras.Input((4,)), *frozen().layers[:1], layers.Dense(4)]))

    def adapted():
        model = stack(layers.Dense(4, "tanh"))
        model.layers[0].enable_lora(2)
        return model

    def renormalized():
        return stack(layers.BatchNormalization(renorm=True))

    rows = applicants()[0][:ROWS_RECORDED].to_numpy("float32")
    for make in (plain, frozen, frozen_within, adapted, renormalized):
        try:
            model = make()
        except (AttributeError, TypeError, ValueError):  # this release lacks it
            continue
        model.set_weights([rng.uniform(0.1, 0.5, own.shape) for own in model.get_weights()])
        for weights in model.weights:
            if "kernel" in weights.name:
                weights.assign(rng.normal(0, 0.3, weights.shape))
        for suffix in (".h5", ".keras"):
            try:
                model.save(str(folder / (make.__name__ + suffix)))
            except ValueError:  # Keras 3.0 gives two weights one name in an .h5 file
                (folder / (make.__name__ + suffix)).unlink()
                continue
            yield make.__name__ + suffix, "numbers", (model.predict_on_batch(rows), None)


def main(library):
    warnings.simplefilter("ignore")
    module = importlib.import_module(library)
    with tempfile.TemporaryDirectory() as scratch:
        if ARCHIVE.exists():
            shutil.unpack_archive(ARCHIVE, scratch)
        folder = Path(scratch, f"{library}-{module.__version__}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        expected = {
            name: {
                "table": kind,
                "scores": np.asarray(scores, float).reshape(ROWS_RECORDED, -1).round(6).tolist(),
                "decisions": None if decisions is None else np.asarray(decisions).tolist(),
            }
            for name, kind, (scores, decisions) in globals()[f"record_{library}"](module, folder)
        }
        (folder / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for path in sorted(Path(scratch).glob("*/*")):
                entry = tarfile.TarInfo(path.relative_to(scratch).as_posix())
                entry.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(entry, file)


if __name__ == "__main__":
    main(sys.argv[1])
