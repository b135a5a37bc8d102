"""The house's own tasks and models. A new one is one file, and one line here."""

from seqarena.core.wing import Entry, Wing

TASKS = {
    "adding": Entry("tasks.adding:Adding", "Add the two marked numbers of a long sequence (generated)"),
    "ptb-char": Entry("tasks.text.corpora:PtbChar", "Predict the next character of the Penn Treebank"),
    "wikitext-103": Entry("tasks.text.corpora:WikiText103", "Predict the next word of Wikipedia articles"),
    "enwik8": Entry("tasks.text.corpora:Enwik8", "Predict the next subword of 100 MB of Wikipedia"),
    "mqar": Entry("tasks.probes.recall:Mqar", "Recall the value of each of many keys (generated)"),
    "selective-copy": Entry("tasks.probes.recall:SelectiveCopy", "Copy tokens that lie among blanks (generated)"),
    "induction": Entry("tasks.probes.recall:Induction", "Recall the token that followed a trigger (generated)"),
    "parity": Entry("tasks.probes.state_tracking:Parity", "Tell whether the number of ones is odd (generated)"),
    "modular-arithmetic": Entry(
        "tasks.probes.state_tracking:ModularArithmetic", "Evaluate an expression modulo 5 (generated)"
    ),
    "word-problem": Entry("tasks.probes.state_tracking:WordProblem", "Multiply a row of permutations (generated)"),
    "mad-recall": Entry("tasks.probes.mad:Recall", "Recall the values of keys that come again (generated)"),
    "mad-noisy-recall": Entry("tasks.probes.mad:NoisyRecall", "The same among tokens of noise (generated)"),
    "mad-fuzzy-recall": Entry("tasks.probes.mad:FuzzyRecall", "The same with keys of several tokens (generated)"),
    "mad-selective-copy": Entry("tasks.probes.mad:MadSelectiveCopy", "MAD's form of selective copying (generated)"),
    "mad-compression": Entry("tasks.probes.mad:Compression", "Rebuild a row from its last output (generated)"),
    "mad-memorisation": Entry("tasks.probes.mad:Memorisation", "Learn a fixed map from keys to values (generated)"),
}
MODELS = {
    "tcn": Entry(None, "Temporal convolutional network (Bai et al. 2018)", "nn.layers.tcn:TCNLayer"),
    "lstm": Entry(None, "Long short-term memory (Hochreiter and Schmidhuber 1997)", "nn.layers.recurrent:LSTM"),
    "gru": Entry(None, "Gated recurrent unit (Cho et al. 2014)", "nn.layers.recurrent:GRU"),
    "rnn": Entry(None, "Plain recurrent network with tanh (Elman 1990)", "nn.layers.recurrent:RNN"),
    "transformer": Entry(None, "Self-attention (Vaswani et al. 2017)", "nn.layers.self_attention:SelfAttention"),
    "sgconv": Entry(None, "Structured global convolution (Li et al. 2022)", "nn.layers.sgconv:SGConv"),
    "s4": Entry(None, "Structured state space, diagonal plus low rank (Gu, Goel and Ré 2021)", "nn.layers.s4:S4"),
    "s4d": Entry(None, "Diagonal state space (Gu et al. 2022)", "nn.layers.s4d:S4D"),
    "attention": Entry(None, "Rotary attention as in Llama (Touvron et al. 2023)", "nn.layers.attention:Attention"),
    "mamba": Entry(None, "Selective state space (Gu and Dao 2023)", "nn.layers.linear_rnn.mamba:Mamba"),
    "mamba2": Entry(
        None, "Selective state space with one decay a head (Dao and Gu 2024)", "nn.layers.linear_rnn.mamba2:Mamba2"
    ),
    "mamba3": Entry(None, "Mamba with a rotating state (Lahoti et al. 2026)", "nn.layers.linear_rnn.mamba3:Mamba3"),
    "gla": Entry(None, "Gated linear attention (Yang et al. 2023)", "nn.layers.linear_rnn.gla:GLA"),
    "deltanet": Entry(
        None, "Linear attention by the delta rule (Yang et al. 2024)", "nn.layers.linear_rnn.deltanet:DeltaNet"
    ),
    "gated-deltanet": Entry(
        None,
        "The delta rule with decay (Yang, Kautz and Hatamizadeh 2024)",
        "nn.layers.linear_rnn.gated_deltanet:GatedDeltaNet",
    ),
    "kda": Entry(None, "Kimi Delta Attention (Kimi Team 2025)", "nn.layers.linear_rnn.kda:KDA"),
    "deltaproduct": Entry(
        None, "Several delta steps a token (Siems et al. 2025)", "nn.layers.linear_rnn.deltaproduct:DeltaProduct"
    ),
    "rwkv7": Entry(None, "The time mixing of RWKV-7 (Peng et al. 2025)", "nn.layers.linear_rnn.rwkv7:RWKV7"),
    "slstm": Entry(None, "The scalar LSTM of xLSTM (Beck et al. 2024)", "nn.layers.slstm:SLSTM"),
    "mlstm": Entry(None, "The matrix LSTM of xLSTM (Beck et al. 2025)", "nn.layers.linear_rnn.mlstm:MLSTM"),
    "mingru": Entry(None, "Minimal GRU (Feng et al. 2024)", "nn.layers.linear_rnn.mingru:MinGRU"),
    "lru": Entry(None, "Linear recurrent unit (Orvieto et al. 2023)", "nn.layers.linear_rnn.lru:LRU"),
    "hyena": Entry(None, "Gated implicit long convolution (Poli et al. 2023)", "nn.layers.hyena:Hyena"),
    "identity": Entry(None, "The control: the stack around a layer that mixes nothing", "nn.layers.identity:Identity"),
}
HUB_ADAPTERS = {
    "causal-lm": Entry("models.hub.language:HubLanguageModel", "a causal language model"),
}
LAYERS = {name: entry.layer for name, entry in MODELS.items() if entry.layer}
DATA_SETS = ("datasets.text.catalog:PTB", "datasets.text.catalog:WIKITEXT_103", "datasets.text.catalog:ENWIK8")

HOUSE = Wing(tasks=TASKS, models=MODELS, data_sets=DATA_SETS, hub_adapters=HUB_ADAPTERS)
