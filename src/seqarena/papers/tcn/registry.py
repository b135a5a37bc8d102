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
    "ptb-word": Entry("papers.tcn.tasks.language:PtbWord", "Predict the next word of the Penn Treebank"),
    "text8": Entry("papers.tcn.tasks.language:Text8", "Predict the next character of cleaned Wikipedia text"),
    "lambada": Entry("papers.tcn.tasks.lambada:Lambada", "Predict a passage's last word, after training on novels"),
    "lambada-openai": Entry(
        "papers.tcn.tasks.lambada:LambadaOpenAi", "LAMBADA's test passages as plain text, for eval"
    ),
}
NETWORKS = {
    "tcn": "papers.tcn.networks.tcn:TcnBackbone",
    "lstm": "papers.tcn.networks.recurrent:Lstm",
    "gru": "papers.tcn.networks.recurrent:Gru",
    "rnn": "papers.tcn.networks.recurrent:Rnn",
}
DATA_SETS = tuple(
    f"papers.tcn.catalog:{name}" for name in ("MNIST", "JSB", "NOTTINGHAM", "TEXT8", "LAMBADA", "LAMBADA_OPENAI")
)

WING = Wing(tasks=TASKS, networks=NETWORKS, data_sets=DATA_SETS)
