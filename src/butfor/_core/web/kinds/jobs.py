"""The form of each job. A field's name is that of an argument of the job's public function."""

import math
from dataclasses import replace

from butfor._core.web.forms import Field
from butfor._core.web.kinds.kind import Job

ACTIONS = "butfor._core.web.actions"

_TABLES = r"\.(csv|tsv|data|txt|parquet|xlsx)$"
_MODELS = r"^(?!.*\.(csv|tsv|data|parquet|xlsx|toml|npy|html|[ch](pp)?)$)"
_TOML, _PYTHON, _ARRAYS = r"\.toml$", r"\.py$", r"\.npy$"
_COMPILED = r"\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx)$"
_SHARE, _POSITIVE = (0, 100), (0, math.inf)
_OF_TABLE = ("data",)

# fmt: off
_MODEL = Field(
    "model", "Model", "file", "Keras, ONNX, XGBoost, LightGBM, CatBoost or skops.",
    required=True, pattern=_MODELS, shared=True,
)
_PYTHON_FIELDS = (
    Field("function", "Function that decides", hint="Its name in the Python file.",
          default="predict", when=("model", _PYTHON), pattern=r"\w+", shared=True),
    Field("helpers", "Other files that it needs", "files", "Modules that it imports, or its data.",
          when=("model", _PYTHON), shared=True),
)
_DATA = Field(
    "data", "Table", "file", "Real people, as CSV, Parquet or Excel.", required=True,
    pattern=_TABLES, shared=True,
)
_SCHEMA = Field(
    "schema_file", "Schema", "file", "Optional: else it is inferred from the table.",
    pattern=_TOML, shared=True,
)
_LABEL = Field(
    "label", "Column with the true outcome", "column",
    "It gives error rates, and a repair needs it.", of=_OF_TABLE, when=("data", "."), shared=True,
)
_FEATURES = Field(
    "features", "Features", "features",
    "The values say who counts as a possible person. Correct any that are too narrow or too wide.",
    required=True, of=("model", "function", "data", "schema_file", "label"),
    heading="Which features are protected?", shared=True,
)
_THRESHOLD = Field(
    "threshold", "Threshold", "number", "If it is not the model's own.", more=True, shared=True
)
_SECONDS = Field(
    "seconds", "Seconds to spend", "number", "No limit if it is empty.", limits=(0.1, 86_400),
    more=True,
)
_MIN_RATIO = Field(
    "min_ratio", "Least impact ratio", "number", "A group below it fails, such as 0.8.",
    limits=(0, 1), more=True,
)
_MIN_GROUP = Field(
    "min_group", "Leave out groups under this percentage", "percent",
    "Their rates are still shown.", limits=(0, 99), more=True,
)

_BY_DECISION, _BY_SCORE = ("measure", "decision"), ("measure", "score")
_OF_GROUPS, _GROUPED = ("data", "protected"), ("protected", ".")
DISPARITY = Job("Audit of a log", "Make the report", f"{ACTIONS}.tables:disparity", partial=True,
                purpose="It needs no model: only a row for each person.", fields=(
    replace(_DATA, label="Log", hint="As CSV, Parquet or Excel."),
    Field("protected", "Protected columns", "columns", required=True, unless="estimated",
          of=_OF_TABLE, heading="Which groups are compared?"),
    Field("bands", "Bands start at", "bands", "For a number such as age: 40 62",
          of=_OF_GROUPS, when=_GROUPED),
    Field("unknown", "Values that mean unknown", "values",
          "These people are counted, and left out of the ratios.", of=_OF_GROUPS, when=_GROUPED),
    Field("measure", "The log holds", "choice", default="decision",
          options={"decision": "Decisions", "score": "Scores or prices"},
          heading="What was decided?"),
    Field("decision", "Column of decisions", "column", required=True, of=_OF_TABLE,
          when=_BY_DECISION),
    Field("favorable", "The decisions that people want", "values",
          "With none ticked, plain words such as hired or yes count.", of=("data", "decision"),
          when=("decision", ".")),
    Field("score", "Column of scores", "column", required=True, of=_OF_TABLE, when=_BY_SCORE),
    Field("direction", "People want a score that is", "choice", default="high",
          options={"high": "High", "low": "Low"}, when=_BY_SCORE, argument="favorable"),
    Field("threshold", "Part the scores at", "number", "The median, if it is empty.",
          when=_BY_SCORE),
    Field("template", "Layout", "choice", heading="What goes on the page?",
          options={"": "A general report", "ll144": "New York's Local Law 144"}),
    Field("organization", "Whose decisions they are"),
    Field("author", "Who made the audit"),
    Field("source", "Where the data come from"),
    Field("period", "The time that the data cover"),
    Field("in_use_since", "In use since", "date"),
    Field("date", "Date of the audit", "date", "Today, if it is empty.", more=True),
    Field("wording", "Word for being selected", hint="Such as shortlisted.", more=True),
    Field("reference", "Compare with this group", "value", "Else with the highest.",
          of=_OF_GROUPS, when=_GROUPED, more=True),
    Field("within", "Also compare within", "column", "Such as the job or the product.",
          of=_OF_TABLE, more=True),
    Field("weight", "Column of weights", "column", of=_OF_TABLE, more=True),
    replace(_LABEL, hint="It gives error rates.", more=True),
    Field("favorable_label", "The outcomes that deserve approval", "values",
          "If they are not written as the decisions are.", of=("data", "label"),
          when=("label", ".")),
    _MIN_GROUP,
    _MIN_RATIO,
    Field("estimated", "Columns with the probability of each race", "columns",
          "Where race was estimated, as by BISG.", of=_OF_TABLE, more=True),
))

AUDIT = Job("Audit", "Run the audit", f"{ACTIONS}.models:audit", partial=True,
            purpose="Give a model, and a table or a schema.", fields=(
    _MODEL, replace(_DATA, unless="schema_file"), _SCHEMA, *_PYTHON_FIELDS, _LABEL, _FEATURES,
    replace(_SECONDS, hint="More narrows the proof. If empty, it stops at its answer."),
    Field("where", "Only these people", hint="A condition, such as age <= 40", more=True),
    _THRESHOLD,
    Field("tolerance", "Tolerance", "number",
          "Compare scores, and not decisions: how far one may move.", limits=_POSITIVE, more=True),
    _MIN_RATIO,
))

REASONS = Job("Reasons for refusal", "Give the reasons", f"{ACTIONS}.models:reasons", partial=True,
              purpose="Give a typical run of applicants, with the approved ones too.", fields=(
    _MODEL, _DATA, _SCHEMA, *_PYTHON_FIELDS,
    replace(_LABEL, hint="If the table has one. It is not used."),
    replace(_FEATURES, allows=("none protected", "reasons"),
            heading="What is protected, and what can a person change?",
            hint="A suggested change stays within these values, and touches nothing protected."),
    Field("top", "Reasons for each person", "whole", default="4", limits=(1, 100)),
    Field("against", "Compare each person with", "choice", default="cutoff",
          options={"cutoff": "Those just approved", "everyone": "Everyone"}),
    _THRESHOLD, _SECONDS,
))

REPAIR = Job("Fairer alternative", "Find the alternatives", f"{ACTIONS}.models:repair",
             purpose="You get a new file, and the original stays as it is.", fields=(
    _MODEL, _DATA, _SCHEMA, *_PYTHON_FIELDS,
    replace(_LABEL, hint="Unless the schema names it."), _FEATURES,
    replace(_MIN_RATIO, label="Impact ratio to reach", more=False,
            hint="For trees and linear models, such as 0.8. If empty, it is only made blind.",
            when=("model", r"^(?!.*\.(h5|hdf5|keras)$)")),
    Field("max_loss", "Accuracy that may be lost, in points", "percent",
          "For a network. 1 if it is empty.", limits=(0, 99),
          when=("model", r"\.(h5|hdf5|keras|onnx|py)$")),
    Field("candidates", "Other models to compare", "files", "They are shown on the frontier.",
          more=True),
    _MIN_GROUP, _THRESHOLD, _SECONDS,
))

_BY_TABLE, _BY_ARRAYS = ("tests", "table"), ("tests", "arrays")
LOCATE = Job("Faults in the network", "Find the suspects", f"{ACTIONS}.models:locate", partial=True,
             purpose="Each part of the network is changed in turn, to see what that fixes.",
             fields=(
    replace(_MODEL, hint="A Keras or ONNX network."), *_PYTHON_FIELDS,
    Field("source", "Training script", "file",
          "Optional: it gives each finding its line. It is read, and never run.", pattern=_PYTHON),
    Field("tests", "The tests are", "choice", default="table", heading="What is it tested on?",
          options={"table": "A table of people", "arrays": "Arrays from NumPy"}, shared=True),
    replace(_DATA, when=_BY_TABLE, unless="schema_file"), replace(_SCHEMA, when=_BY_TABLE),
    replace(_LABEL, hint="Unless the schema names it, or a feature is protected."),
    replace(_FEATURES, when=_BY_TABLE, allows=("none protected",), heading="",
            hint="Tick a feature to find what carries its effect. With none, wrong answers count."),
    Field("inputs", "Inputs", "file", "As .npy.", required=True, pattern=_ARRAYS, when=_BY_ARRAYS),
    Field("targets", "Right answers", "file", "As .npy: classes or values.", required=True,
          pattern=_ARRAYS, when=_BY_ARRAYS),
    Field("task", "The network gives", "choice", more=True,
          options={"": "As its answers suggest", "class": "Classes", "regression": "Numbers"}),
    Field("delta", "How far a number may be off", "number", limits=_POSITIVE, more=True),
    _THRESHOLD, _SECONDS,
))

TEXTS = Job("Audit of texts", "Run the audit", f"{ACTIONS}.models:audit_texts", partial=True,
            purpose="Each text is sent under several names from each group.", fields=(
    replace(_MODEL, hint="A scikit-learn pipeline, saved with skops."),
    replace(_DATA, label="Texts", unless="words", pattern=_TABLES.replace("csv", "csv|jsonl"),
            hint="A table with one in each row. {name} marks a name exactly."),
    *_PYTHON_FIELDS,
    Field("text", "Column of texts", "column", required=True, of=_OF_TABLE, when=("data", "."),
          heading="What is swapped?"),
    Field("protected", "Protected", "ticks", required=True, unless="lists",
          options={"sex": "Sex", "race": "Race"}),
    Field("favorable", "The answer that people want", hint="Unless it is plain, such as yes."),
    Field("words", "Your own names and words", "file", "A TOML file, as the manual describes.",
          pattern=_TOML, more=True),
    Field("lists", "Other protected lists in it", hint="With commas between.", when=("words", ".")),
    Field("identities", "Names from each group, for each text", "whole", limits=(1, 1_000),
          more=True),
    replace(_THRESHOLD, hint="Where to part the scores."), _MIN_RATIO, _SECONDS,
))

ASK = Job("Question", "Ask", f"{ACTIONS}.ask:ask", purpose="C and C++ run only in a sandbox.",
          fields=(
    Field("files", "Files", "files",
          "A case file with all that it names, a program with all its files, or a model with its "
          "schema.", required=True),
    Field("subject", "What to question", "member", required=True, of=("files",),
          when=("files", ".")),
    Field("entry", "Function that decides", required=True,
          when=("subject", f"{_COMPILED}|{_PYTHON}")),
    Field("schema_file", "Schema", "member", "A model needs one.", of=("files",), pattern=_TOML,
          when=("subject", rf"^(?!.*({_COMPILED}|\.toml$|\.smt2$)).")),
    Field("whose", "Questions", "choice", default="mine", when=("subject", _TOML),
          options={"mine": "Write one", "own": "The case file's own"}),
    Field("question", "Question", "question", required=True, when=("whose", "^(?!own)"),
          of=("files", "subject", "entry", "schema_file")),
))
# fmt: on
