"""Opens a fitted result: a linear predictor, and the inverse of its link."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels

from butfor._core.formats.boosters import Predictor
from butfor._core.formats.flow import Flow, Head
from butfor._core.formats.function import open_function
from butfor._core.formats.inputs import Inputs
from butfor._core.formats.opened import Opened
from butfor._core.formats.statsmodels import formula
from butfor._core.formats.tabular import Native, Tabular
from butfor._core.graph.activations import Activation
from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.dense import Dense
from butfor._core.graph.warps import Warp
from butfor._core.space.schema import Value

# By the class of the model or, for a GLM, of its link.
INVERSE_LINKS = {
    **dict.fromkeys(("OLS", "WLS", "GLS", "QuantReg", "RLM", "Identity"), Activation("linear")),
    **dict.fromkeys(("Poisson", "Log"), Activation("exponential")),
    "Logit": Activation("sigmoid"),
    "Probit": Warp("probit"),
}


def open_object(result: Any, name: str) -> Opened:
    model = result.model
    has_formula = isinstance(getattr(model, "formula", None), str)
    if has_formula:
        inputs, predict = formula.inputs_of(model), result.predict
    else:
        inputs, constant = _columns(model)
        predict = partial(_predict_by_position, result, constant)
    kind = type(model.family.link if type(model).__name__ == "GLM" else model)
    link = INVERSE_LINKS.get(kind.__name__) if kind.__module__.startswith("statsmodels.") else None
    if link is None:
        return open_function(predict, name, f"butfor cannot open up {kind.__name__}", inputs)
    classes = _classes(model) if link.name in ("sigmoid", "probit") else ()

    def translate(flow: Flow) -> Head:
        if has_formula:
            node = formula.linear_predictor(flow, result)
        else:
            weights = np.asarray(result.params, np.float64)
            rest = weights if constant is None else np.delete(weights, constant)
            bias = np.zeros(1) if constant is None else weights[[constant]]
            node = flow.cast(flow.gather(flow.start.lanes, "exog"), np.float64, "exog")
            node = flow.add(Dense(rest[:, None], bias), node, "params")
        node = node if link.name == "linear" else flow.add(link, node, "link")
        return Head(node, Threshold() if classes else Tolerance(0.0), "predict_proba")

    native = Native(f"statsmodels {statsmodels.__version__}", Predictor(predict, classes))
    return Tabular(name, inputs, classes, translate, lambda reason: native).open()


def _classes(model: Any) -> tuple[Value, ...]:
    """Given words, a binomial model predicts the first of them, as in approved[no]."""
    names = model.endog_names
    if isinstance(names, list) and len(names) == 2 and all(own.endswith("]") for own in names):
        levels = [own.partition("[")[2][:-1] for own in reversed(names)]
        return tuple({"True": True, "False": False}.get(level, level) for level in levels)
    return (0, 1)


def _columns(model: Any) -> tuple[Inputs, int | None]:
    """Name the columns of a model without a formula, and find its constant among them."""
    # Past its columns, some models list further parameters.
    names = list(model.exog_names)[: len(model.exog_names) - getattr(model, "k_extra", 0)]
    constant = names.index("const") if "const" in names else None
    names = [name for name in names if name != "const"]
    made_up = [f"x{at + 1}" for at in range(len(names))]  # as it calls the columns of an array
    named = names != made_up or isinstance(model.data.orig_exog, pd.DataFrame)
    traits = {"numeric": True, "takes_missing": False}
    return Inputs.plain(names if named else None, len(names), **traits), constant


def _predict_by_position(result: Any, constant: int | None, table: pd.DataFrame) -> Any:
    given = table.to_numpy(np.float64)
    return result.predict(given if constant is None else np.insert(given, constant, 1, axis=1))
