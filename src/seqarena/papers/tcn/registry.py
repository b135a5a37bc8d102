"""What the TCN paper adds to seqarena."""

from seqarena.core.wing import Entry, Wing

TASKS = {
    "copy-memory": Entry("papers.tcn.tasks.copy_memory:CopyMemory", "Recall ten digits after a long wait (generated)"),
    "smnist": Entry("papers.tcn.tasks.mnist:SequentialMnist", "Classify MNIST digits read one pixel at a time"),
    "pmnist": Entry("papers.tcn.tasks.mnist:PermutedMnist", "Classify MNIST digits read in a fixed random order"),
    "jsb": Entry("papers.tcn.tasks.music:JsbChorales", "Predict the next chord of Bach's chorales"),
    "nottingham": Entry(
        "papers.tcn.tasks.music:Nottingham", "Predict the next frame of British and American folk tunes"
    ),
    "lambada": Entry("papers.tcn.tasks.lambada:Lambada", "Predict a passage's last word, after training on novels"),
    "lambada-openai": Entry(
        "papers.tcn.tasks.lambada:LambadaOpenAi", "LAMBADA's test passages as plain text, for eval"
    ),
}

WING = Wing(tasks=TASKS)
