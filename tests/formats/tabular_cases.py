"""Models of scikit-learn, XGBoost and LightGBM for the common loader suite."""

import imblearn.pipeline
import joblib
import lightgbm
import numpy as np
import pandas as pd
import skops.io
import xgboost
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE, RandomOverSampler
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, model_selection, neural_network, preprocessing, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

from tests.formats.applicants import NUMBERS, TEXTS, people, target, usual
from tests.formats.case import Case

SMALL = {"n_estimators": 8, "max_depth": 4, "random_state": 0}
XGB = {**SMALL, "n_jobs": 1}
LGBM = {**XGB, "verbose": -1, "min_data_per_group": 5, "cat_smooth": 1, "max_cat_to_onehot": 2}
HIST = {"max_iter": 8, "max_depth": 4}


def like(training):
    """Return what gives a frame the columns and categories that a model was trained on."""
    categories = training.select_dtypes("category").dtypes.to_dict()
    return lambda frame: frame[list(training)].astype(categories)


def fitted(estimator, classes=2, *, save=None, array=False, names=None, rounding=None, **kind):
    def build(folder):
        table, labels = people(**kind), target(classes)
        arrange = (lambda frame: frame.to_numpy(float)) if array else like(table)
        estimator.fit(arrange(table), labels if names is None else np.array(names)[labels])
        methods = ("predict_proba", "decision_function", "predict")
        score = next(getattr(estimator, name) for name in methods if hasattr(estimator, name))
        if classes > 2 and "SGD" in repr(estimator):
            score = estimator.decision_function
        single = "XGB" in repr(estimator) or "float32" in repr(estimator)
        return Case(
            save(estimator, folder) if save else estimator,
            lambda frame: score(arrange(frame)),
            (lambda frame: estimator.predict(arrange(frame))) if classes else None,
            data=table,
            rounding=rounding or (2e-6 if single else 1e-9),
            trust=save is as_pickle,
        )

    return build


def as_skops(estimator, folder):
    skops.io.dump(estimator, folder / "model.skops")
    return folder / "model.skops"


def as_pickle(estimator, folder):
    joblib.dump(estimator, folder / "model.joblib", compress=3)
    return folder / "model.joblib"


def as_json(estimator, folder, name="model.json"):
    estimator.save_model(folder / name)
    return folder / name


def as_ubj(estimator, folder):
    return as_json(estimator, folder, "model.ubj")


def as_text(estimator, folder):
    estimator.booster_.save_model(folder / "model.txt")
    return folder / "model.txt"


def stopped_early(save):
    def build(folder):
        table, labels = people(coded=True), target()
        model = XGBClassifier(n_estimators=40, learning_rate=1.5, early_stopping_rounds=5, n_jobs=1)
        model.fit(table[:999], labels[:999], eval_set=[(table[999:], labels[999:])], verbose=False)
        assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
        source = save(model, folder) if save else model
        return Case(source, model.predict_proba, model.predict, data=table, rounding=2e-6)

    return build


def xgboost_booster(folder):
    table = people(gaps=True, categories=True)

    def matrix(frame, **more):
        return xgboost.DMatrix(like(table)(frame), enable_categorical=True, **more)

    booster = xgboost.train({"objective": "binary:logistic"}, matrix(table, label=target()), 5)

    def scores(frame):
        return booster.predict(matrix(frame))

    return Case(booster, scores, lambda frame: 1 * (scores(frame) > 0.5), table, rounding=2e-6)


def lightgbm_booster(folder):
    """It has an ordered category, which is split as a number, and a number that is a category."""
    table = people(gaps=True, categories=True)
    table["job"] = pd.Categorical(table.job, table.job.cat.categories[::-1], ordered=True)
    table["sex"] = table.sex.cat.as_ordered()
    rows = lightgbm.Dataset(table, target(), categorical_feature=["age"])
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1, "min_data_per_group": 5}, rows, 5
    )

    def scores(frame):
        return booster.predict(like(table)(frame))

    return Case(booster, scores, lambda frame: 1 * (scores(frame) > 0.5), table)


def ordered_and_whole_categories(folder):
    table = people(categories=True).astype({"loan amount": "category"})
    table["job"] = pd.Categorical(table.job, table.job.cat.categories[::-1], ordered=True)
    model, arrange = LGBMClassifier(**LGBM).fit(table, target()), like(table)
    return Case(
        model,
        lambda frame: model.predict_proba(arrange(frame)),
        lambda frame: model.predict(arrange(frame)),
        table,
    )


def every_transformer(last):
    pre = preprocessing
    filled = SimpleImputer(strategy="constant", fill_value="none", add_indicator=False)
    rare = pre.OneHotEncoder(min_frequency=0.1, drop="first", sparse_output=False)
    bins = pre.KBinsDiscretizer(4, strategy="uniform", encode="onehot-dense")
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), pre.RobustScaler()), ["income"]),
        (make_pipeline(filled, rare), TEXTS),
        (make_union(bins, pre.MinMaxScaler((0.2, 0.8), clip=True)), ["age"]),
        (pre.KBinsDiscretizer(3, strategy="uniform", encode="ordinal"), ["age"]),
        (make_pipeline(pre.OrdinalEncoder(), pre.MaxAbsScaler()), ["sex", "loan amount"]),
        (pre.TargetEncoder(), ["job"]),
    )
    steps.set_params(transformer_weights={"targetencoder": 3.0})
    return make_pipeline(steps, "passthrough", SelectKBest(k=14), last)


def ordinal(last, **options):
    encoder = preprocessing.OrdinalEncoder(**options)
    return make_pipeline(make_column_transformer((encoder, TEXTS), remainder="passthrough"), last)


def categories_passed_on(last):
    scaled = (preprocessing.StandardScaler(), NUMBERS)
    steps = make_column_transformer(scaled, remainder="passthrough")
    return make_pipeline(steps.set_output(transform="pandas"), last)


def logistic():
    return linear_model.LogisticRegression()


def forest():
    return ensemble.RandomForestClassifier(10, min_samples_leaf=3, random_state=0)


def network(kind, **options):
    return kind(
        hidden_layer_sizes=(6, 4), max_iter=15, learning_rate_init=0.05, random_state=0, **options
    )


def warped(last):
    pre = preprocessing
    steps = make_column_transformer(
        (pre.FunctionTransformer(np.log1p), ["loan amount", "age"]),
        (make_pipeline(pre.PowerTransformer(), SimpleImputer()), ["income", "loan amount"]),
        (pre.PowerTransformer("box-cox", standardize=False), ["age"]),
        (pre.QuantileTransformer(n_quantiles=30), ["loan amount", "age"]),
        (
            make_pipeline(SimpleImputer(), pre.QuantileTransformer(output_distribution="normal")),
            ["income", "age"],
        ),
        (pre.OneHotEncoder(sparse_output=False), TEXTS),
    )
    return make_pipeline(steps, pre.StandardScaler(), last)


def resampled(last):
    sampler, prepare = RandomOverSampler(random_state=0), usual(last)[0]
    return imblearn.pipeline.make_pipeline(sampler, prepare, SMOTE(random_state=0), last)


def categorical_xgboost():
    return XGBClassifier(enable_categorical=True, **XGB)


def calibrated(estimator, method="sigmoid", **options):
    return CalibratedClassifierCV(estimator, method=method, cv=2, **options)


def vote(**options):
    members = [usual(logistic()), categorical_xgboost(), usual(forest()), LGBMClassifier(**LGBM)]
    return ensemble.VotingClassifier(list(zip("abcd", members, strict=True)), **options)


def hard_vote(folder):
    table, weights = people(**RAW), [1, 2, 2, 1]
    model, arrange = vote(weights=weights).fit(table, target()), like(table)

    def votes(frame):
        cast = np.array([member.predict(arrange(frame)) for member in model.estimators_])
        return np.column_stack([weights @ (cast == own) for own in (0, 1)])

    return Case(model, votes, lambda frame: model.predict(arrange(frame)), data=table)


def fixed(estimator, threshold, **options):
    return model_selection.FixedThresholdClassifier(estimator, threshold=threshold, **options)


WORDS = ["bad", "good"]
RAW = {"gaps": True, "categories": True}
CASES = {
    "logistic": fitted(usual(logistic()), names=WORDS, gaps=True),
    "logistic, 3 classes, sparse": fitted(usual(logistic(), sparse=True), 3),
    "logistic, array": fitted(logistic(), array=True, coded=True),
    "every transformer": fitted(every_transformer(logistic()), gaps=True, save=as_skops),
    "linear SVC": fitted(usual(LinearSVC())),
    "SGD, 3 classes": fitted(usual(linear_model.SGDClassifier("log_loss", random_state=0)), 3),
    "ridge classifier": fitted(linear_model.RidgeClassifier(), coded=True),
    "discriminant": fitted(LinearDiscriminantAnalysis(), 3, coded=True),
    "ridge": fitted(ordinal(linear_model.Ridge()), 0),
    "Poisson": fitted(usual(linear_model.PoissonRegressor()), 0),
    "MLP": fitted(usual(network(neural_network.MLPClassifier)), save=as_skops),
    "MLP, 3 classes": fitted(usual(network(neural_network.MLPClassifier, activation="tanh")), 3),
    "MLP regressor": fitted(usual(network(neural_network.MLPRegressor, activation="logistic")), 0),
    "tree": fitted(ordinal(tree.DecisionTreeClassifier(max_depth=7)), gaps=True, names=WORDS),
    "forest": fitted(every_transformer(forest()), gaps=True, save=as_pickle),
    "extra trees, 3 classes": fitted(ensemble.ExtraTreesClassifier(**SMALL), 3, coded=True),
    "forest regressor": fitted(ordinal(ensemble.RandomForestRegressor(**SMALL)), 0, gaps=True),
    "boosting": fitted(usual(ensemble.GradientBoostingClassifier(**SMALL)), save=as_skops),
    "boosting, exponential": fitted(
        ensemble.GradientBoostingClassifier(loss="exponential", **SMALL), coded=True
    ),
    "boosting, 3 classes": fitted(ensemble.GradientBoostingClassifier(**SMALL), 3, coded=True),
    "boosting regressor": fitted(ensemble.GradientBoostingRegressor(**SMALL), 0, coded=True),
    "histogram": fitted(ensemble.HistGradientBoostingClassifier(**HIST), save=as_skops, **RAW),
    "histogram, 3 classes": fitted(
        ordinal(ensemble.HistGradientBoostingClassifier(categorical_features=[0, 3], **HIST)), 3
    ),
    "histogram regressor": fitted(
        ensemble.HistGradientBoostingRegressor(loss="gamma", **HIST), 0, **RAW
    ),
    "search": fitted(
        model_selection.GridSearchCV(usual(logistic()), {"model__C": [0.1, 1]}, cv=2), save=as_skops
    ),
    "tuned threshold": fitted(
        model_selection.TunedThresholdClassifierCV(usual(logistic()), cv=2), save=as_skops
    ),
    "threshold on the first class": fitted(
        fixed(usual(logistic()), 0.3, pos_label="bad"), names=WORDS
    ),
    "threshold at a forest's ties": fitted(
        fixed(ensemble.RandomForestClassifier(5, random_state=0), 0.4), coded=True
    ),
    "threshold on a margin": fitted(usual(fixed(LinearSVC(), 0.4, pos_label=0))),
    "warps": fitted(warped(logistic()), save=as_skops, gaps=True),
    "warps, LightGBM": fitted(warped(LGBMClassifier(**LGBM)), gaps=True),
    "samplers": fitted(resampled(BalancedRandomForestClassifier(**SMALL)), save=as_pickle),
    "calibrated": fitted(calibrated(usual(LinearSVC())), names=WORDS, save=as_skops),
    "calibrated, isotonic": fitted(usual(calibrated(forest(), "isotonic"))),
    "calibrated, tempered": fitted(usual(calibrated(forest(), "temperature", ensemble=False))),
    "calibrated XGBoost": fitted(calibrated(categorical_xgboost(), ensemble=False), **RAW),
    "calibrated XGBoost, isotonic": fitted(
        calibrated(categorical_xgboost(), "isotonic"), rounding=1e-4, **RAW
    ),
    "calibrated LightGBM": fitted(
        calibrated(LGBMClassifier(sigmoid=0.7, **LGBM), "temperature"), **RAW
    ),
    "soft vote": fitted(
        vote(voting="soft", weights=[2, 1, 0.5, 1]), names=WORDS, rounding=2e-6, **RAW
    ),
    "soft vote, 3 classes": fitted(vote(voting="soft"), 3, rounding=2e-6, **RAW),
    "hard vote": hard_vote,
    "vote of regressions": fitted(
        ensemble.VotingRegressor([("a", linear_model.Ridge()), ("b", LGBMRegressor(**LGBM))]),
        0,
        coded=True,
    ),
    "XGBoost": fitted(XGBClassifier(enable_categorical=True, max_cat_to_onehot=3, **XGB), **RAW),
    "XGBoost JSON": fitted(XGBClassifier(enable_categorical=True, **XGB), save=as_json, **RAW),
    "XGBoost UBJ, 3 classes": fitted(
        XGBClassifier(enable_categorical=True, **XGB), 3, save=as_ubj, **RAW
    ),
    "XGBoost softmax, array": fitted(
        XGBClassifier(objective="multi:softmax", **XGB), 3, save=as_json, array=True, coded=True
    ),
    "XGBoost, coded categories": fitted(
        XGBClassifier(enable_categorical=True, feature_types=[*"qcqcq"], **XGB),
        array=True,
        coded=True,
    ),
    "XGBoost, pruned": fitted(
        XGBClassifier(tree_method="exact", gamma=20, **XGB), save=as_ubj, coded=True
    ),
    "XGBoost Booster": xgboost_booster,
    "XGBoost, sparse": fitted(usual(XGBClassifier(**XGB), sparse=True), gaps=True, save=as_skops),
    "XGBoost, categories passed on": fitted(
        categories_passed_on(XGBClassifier(enable_categorical=True, **XGB)), **RAW
    ),
    "XGBoost, zero missing": fitted(XGBClassifier(missing=0, **XGB), coded=True),
    "XGBoost dart": fitted(
        XGBRegressor(booster="dart", rate_drop=0.4, **XGB), 0, save=as_json, coded=True
    ),
    "XGBoost linear": fitted(ordinal(XGBClassifier(booster="gblinear", n_jobs=1)), 3, gaps=True),
    "XGBoost forest": fitted(XGBRFClassifier(**XGB), 3, save=as_ubj, coded=True),
    "XGBoost Tweedie": fitted(XGBRegressor(objective="reg:tweedie", **XGB), 0, coded=True),
    "XGBoost margin": fitted(XGBClassifier(objective="binary:logitraw", **XGB), coded=True),
    "XGBoost, stopped early": stopped_early(None),
    "XGBoost file, stopped early": stopped_early(as_ubj),
    "LightGBM": fitted(LGBMClassifier(**LGBM), names=WORDS, **RAW),
    "LightGBM text": fitted(LGBMClassifier(sigmoid=0.7, **LGBM), save=as_text, **RAW),
    "LightGBM text, 3 classes": fitted(LGBMClassifier(**LGBM), 3, save=as_text, **RAW),
    "LightGBM, one against all": fitted(LGBMClassifier(objective="ova", **LGBM), 3, coded=True),
    "LightGBM, ordered and whole categories": ordered_and_whole_categories,
    "LightGBM Booster": lightgbm_booster,
    "LightGBM, sparse": fitted(usual(LGBMClassifier(**LGBM), sparse=True), save=as_skops),
    "LightGBM, categories passed on": fitted(categories_passed_on(LGBMClassifier(**LGBM)), **RAW),
    "LightGBM, zero missing": fitted(LGBMRegressor(zero_as_missing=True, **LGBM), 0, **RAW),
    "LightGBM forest": fitted(
        LGBMClassifier(boosting_type="rf", subsample=0.5, subsample_freq=1, **LGBM),
        save=as_text,
        coded=True,
    ),
    "LightGBM Poisson, array": fitted(
        LGBMRegressor(objective="poisson", **LGBM), 0, save=as_text, array=True, coded=True
    ),
}
