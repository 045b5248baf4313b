"""The rules for --positive-label, as cases that both the text readers and the Parquet reader must pass."""

PREDICTIONS = [0.9, 0.7, 0.6, 0.4, 0.3, 0.1, 0.95]
# With the first, third and fourth row positive, and the last without a label.
VALUES = {"auc": 7 / 9, "auprc": 29 / 36, "ctr": 0.5}


def flags(positive):
    return ["--positive-label", positive, "--metrics", ",".join(VALUES), "--batch-rows", 2]


def _labels(yes, no, missing=None):
    return [yes, no, yes, yes, no, no, missing]


# The labels, the flag's value, and a part of the notes.
READ = [
    (_labels(1, -1), "+1", ""),
    (_labels(-1, 1, -100), "-1", ""),
    (_labels(0.1, 0.2), "default=0.1", ""),
    (_labels(False, True), "false", ""),
    (_labels("<=50K", ">50K", ""), "<=50K", ""),
    (_labels("None", "Mild"), "None", ""),
    (_labels("Good", "Poor", "None"), "Good", 'took a label such as "None" for a missing one in 1 row'),
    (["Good", "Poor", " GOOD ", "good", "Average", "poor", None], "Good", 'counted "Poor", "Average" as negative'),
]

# Two labels, the flags, and a part of the error.
REFUSED = [
    (
        ["Good", "Poor"],
        "",
        '"Good" is not a number; if the labels are text, name the positive one with --positive-label',
    ),
    (["Good", "Poor"], "--positive-label God", '"God" never occurs in task "default"'),
    (["1", "Poor"], "--positive-label 1", '"Poor" is not a number'),
    ([1, 2], "--positive-label 3", 'one of its labels: "1", "2"'),
    ([1, 2], "--positive-label 1 --positive-label 2", "given twice"),
    ([1, 2], "--positive-label default=", "names no label"),
    ([1, 2], "--positive-label 1 --kind regression", "is regression and has no positive label"),
]
