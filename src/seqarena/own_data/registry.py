"""What own data adds to seqarena."""

from seqarena.core.wing import Command, Wing

WING = Wing(
    commands={
        "export": Command("api.scoring:export", "cli.printing:show_export"),
        "score": Command("api.scoring:score", "cli.printing:show_score"),
    },
    hooks={
        "task_for_data": "own_data.tasks.detection:task_for_data",
        "task_for_code": "own_data.tasks.detection:task_for_code",
    },
)
