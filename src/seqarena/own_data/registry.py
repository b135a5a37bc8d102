"""What own data adds to seqarena."""

from seqarena.core.wing import Command, Wing

WING = Wing(
    commands={
        "export": Command("own_data.commands:export", "own_data.scoring.printing:show_export"),
        "score": Command("own_data.commands:score", "own_data.scoring.printing:show_score"),
    },
    hooks={
        "task_for_data": "own_data.tasks.detection:task_for_data",
        "task_for_code": "own_data.tasks.detection:task_for_code",
        "require_savable": "own_data.export.writing:require_destination",
        "save_predictions": "own_data.export.predictions:save_predictions",
    },
)
