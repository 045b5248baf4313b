"""The columns of a run's batches, in the order of proto/ring/record.h."""

import enum

from recmeter._config import RunConfig
from recmeter._selections import inputs_of, segment_inputs, session_of


class Dtype(enum.IntEnum):
    """The protocol's element types, with its numbers."""

    FLOAT32 = 1
    FLOAT16 = 2
    BFLOAT16 = 3
    FLOAT64 = 4
    UINT8 = 5
    INT32 = 6
    INT64 = 7


class Schema:
    def __init__(self, config: RunConfig) -> None:
        self.tasks = tuple(task.name for task in config.tasks)
        self.query_sessions = {
            task.name: session_of(task.metrics) if task.kind == "retrieval" else None
            for task in config.tasks
            if task.kind in ("retrieval", "rank")
        }
        """By task that has queries: the input that tells them apart in flat rows, if it can have those."""
        others = [text for task in config.tasks if task.name not in self.query_sessions for text in task.metrics or ()]
        self.inputs_of_others = {info.name for info in inputs_of(others, config.segment_by)}
        self.inputs = inputs_of(others, config.segment_by, filter(None, self.query_sessions.values()))
        self.retrieval_columns = {index for index, task in enumerate(config.tasks) if task.kind == "retrieval"}
        self.key_column = 3 * len(self.tasks)
        self.id_column = self.key_column + 1
        self.input_columns = {info.name: self.id_column + 1 + index for index, info in enumerate(self.inputs)}
        self.segment_inputs = {self.input_columns[name]: name for name in segment_inputs(config.segment_by)}
        """By column."""
        sessions = (self.input_columns[info.name] for info in self.inputs if info.session)
        self.hashed_columns = {self.key_column, self.id_column, *sessions, *self.segment_inputs}
        """Those of integers that are only compared, and so may be text."""
        scores = [task.classes or 1 if task.kind == "multiclass" else 1 for task in config.tasks]
        self.widths = (*scores, *[1] * (2 * len(self.tasks) + 2 + len(self.inputs)))
        """How many values each column has per row."""
        self.has_classes = max(scores) > 1
        calibrated = (index for index, task in enumerate(config.tasks) if task.kind in ("probability", "logit"))
        self.first_calibrated = next(calibrated, None)
        self.positive_texts = {
            len(self.tasks) + index: task.positive_label
            for index, task in enumerate(config.tasks)
            if isinstance(task.positive_label, str)
        }
        """By column of labels. The daemon sees only whether a label is that text."""
        self.other_labels: dict[int, set[str] | None] = {}
        """By such column: the texts that have come before that one, or None once there is nothing to warn of."""
