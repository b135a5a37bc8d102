"""The built-in tasks and models. Nothing is imported until it is used, so listing needs no torch."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Entry:
    location: str | None
    """None for a model that exists only as a layer, or that stands for another."""
    summary: str
    layer: str | None = None
    """Where a model's layer lies, if it can stand in the stack, in a hybrid and in a host."""
    is_host: bool = False
    """Whether it takes any layer, as in `bert+s4d` or `bert+my.py:build`."""
    stands_for: str | None = None
    """The host and layer of which it is a name."""

    def load(self) -> Any:
        assert self.location is not None
        return load(self.location)


def load(location: str) -> Any:
    module, _, attribute = location.partition(":")
    return getattr(import_module(f"seqarena.{module}"), attribute)


SPLITS = ("train", "valid", "test")
SUITES = ("demo", "tcn", "lra", "algorithmic", "recall", "state-tracking", "mad", "arena", "glue")  # see presets

TASKS = {
    "adding": Entry("tasks.adding:Adding", "Add the two marked numbers of a long sequence (generated)"),
    "copy-memory": Entry("papers.tcn.tasks.copy_memory:CopyMemory", "Recall ten digits after a long wait (generated)"),
    "smnist": Entry("papers.tcn.tasks.mnist:SequentialMnist", "Classify MNIST digits read one pixel at a time"),
    "pmnist": Entry("papers.tcn.tasks.mnist:PermutedMnist", "Classify MNIST digits read in a fixed random order"),
    "jsb": Entry("papers.tcn.tasks.music:JsbChorales", "Predict the next chord of Bach's chorales"),
    "nottingham": Entry(
        "papers.tcn.tasks.music:Nottingham", "Predict the next frame of British and American folk tunes"
    ),
    "ptb-word": Entry("tasks.text.language_modelling:PtbWord", "Predict the next word of the Penn Treebank"),
    "ptb-char": Entry("tasks.text.language_modelling:PtbChar", "Predict the next character of the Penn Treebank"),
    "wikitext-103": Entry("tasks.text.language_modelling:WikiText103", "Predict the next word of Wikipedia articles"),
    "lambada": Entry("papers.tcn.tasks.lambada:Lambada", "Predict a passage's last word, after training on novels"),
    "lambada-openai": Entry(
        "papers.tcn.tasks.lambada:LambadaOpenAi", "LAMBADA's test passages as plain text, for eval"
    ),
    "text8": Entry("tasks.text.language_modelling:Text8", "Predict the next character of cleaned Wikipedia text"),
    "lra-listops": Entry(
        "papers.sgconv.tasks.listops:ListOps", "Evaluate nested list operations of up to 2,000 symbols"
    ),
    "lra-text": Entry(
        "papers.sgconv.tasks.documents:Reviews", "Tell good from bad IMDb reviews, read as up to 4,096 bytes"
    ),
    "lra-retrieval": Entry(
        "papers.sgconv.tasks.documents:Citations", "Tell whether a citation links two papers of 4,000 bytes"
    ),
    "lra-image": Entry(
        "papers.sgconv.tasks.pixels:GreyCifar", "Classify grey CIFAR-10 images read one pixel at a time"
    ),
    "lra-pathfinder": Entry(
        "papers.sgconv.tasks.pixels:Pathfinder", "Tell whether a dashed curve joins two discs, in 1,024 pixels"
    ),
    "lra-pathx": Entry("papers.sgconv.tasks.pixels:PathX", "Pathfinder in 16,384 pixels"),
    "speech-commands": Entry(
        "papers.sgconv.tasks.speech:SpeechCommands", "Recognise 35 spoken words from 16,000 raw samples"
    ),
    "speech-commands-10": Entry("papers.sgconv.tasks.speech:TenWords", "Recognise ten of those words"),
    "binary-add": Entry(
        "papers.neural_gpu.tasks.algorithmic_suite:BinaryAdd", "Add numbers longer than any in training (generated)"
    ),
    "binary-mul": Entry("papers.neural_gpu.tasks.algorithmic_suite:BinaryMul", "Multiply such numbers (generated)"),
    "bit-copy": Entry(
        "papers.neural_gpu.tasks.algorithmic_suite:BitCopy", "Copy bit strings longer than any in training (generated)"
    ),
    "bit-reverse": Entry("papers.neural_gpu.tasks.algorithmic_suite:BitReverse", "Reverse such strings (generated)"),
    "bit-duplicate": Entry(
        "papers.neural_gpu.tasks.algorithmic_suite:BitDuplicate", "Write such strings twice (generated)"
    ),
    "bit-sort": Entry("papers.neural_gpu.tasks.algorithmic_suite:BitSort", "Sort the bits of such strings (generated)"),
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
    "glue-cola": Entry("papers.sgconv.tasks.glue:Cola", "Tell whether a sentence is grammatical"),
    "glue-sst2": Entry("papers.sgconv.tasks.glue:Sst2", "Tell good from bad in sentences of film reviews"),
    "glue-mrpc": Entry("papers.sgconv.tasks.glue:Mrpc", "Tell whether two sentences from the news mean the same"),
    "glue-stsb": Entry("papers.sgconv.tasks.glue:Stsb", "Rate how alike two sentences are, from 0 to 5"),
    "glue-qqp": Entry("papers.sgconv.tasks.glue:Qqp", "Tell whether two questions ask the same"),
    "glue-mnli": Entry("papers.sgconv.tasks.glue:Mnli", "Tell whether a premise entails or contradicts a hypothesis"),
    "glue-qnli": Entry("papers.sgconv.tasks.glue:Qnli", "Tell whether a sentence answers a question"),
    "glue-rte": Entry("papers.sgconv.tasks.glue:Rte", "Tell whether a text entails a sentence"),
    "glue-wnli": Entry("papers.sgconv.tasks.glue:Wnli", "Tell whether a pronoun was resolved rightly"),
    "masked-lm": Entry(
        "papers.sgconv.tasks.masked_lm:MaskedLanguage", "Fill in hidden tokens of a text, to pretrain an encoder"
    ),
    "imagenet": Entry("papers.sgconv.tasks.imagenet:ImageNet", "Classify photographs into 1,000 classes"),
}

PRETRAINED_PREFIX = "hf:"
HUB_ADAPTERS = {
    "causal-lm": Entry("models.hub.language:HubLanguageModel", "a causal language model"),
    "masked-lm": Entry("papers.sgconv.pretrained.encoders:HubMaskedModel", "a masked language model"),
    "text-classification": Entry("papers.sgconv.pretrained.encoders:HubTextClassifier", "an encoder of text"),
    "image-classification": Entry("papers.sgconv.pretrained.images:HubImageClassifier", "an image classifier"),
}
MODEL_ENTRY_POINTS = "seqarena.models"
TASK_ENTRY_POINTS = "seqarena.tasks"
MODELS = {
    "tcn": Entry(
        "nn.layers.tcn:TcnBackbone",
        "Temporal convolutional network (Bai et al. 2018)",
        "nn.layers.tcn:TCNLayer",
    ),
    "lstm": Entry(
        "nn.layers.recurrent:Lstm",
        "Long short-term memory (Hochreiter and Schmidhuber 1997)",
        "nn.layers.recurrent:LSTM",
    ),
    "gru": Entry("nn.layers.recurrent:Gru", "Gated recurrent unit (Cho et al. 2014)", "nn.layers.recurrent:GRU"),
    "rnn": Entry(
        "nn.layers.recurrent:Rnn", "Plain recurrent network with tanh (Elman 1990)", "nn.layers.recurrent:RNN"
    ),
    "transformer": Entry(
        "nn.layers.transformer:TransformerBackbone",
        "Self-attention (Vaswani et al. 2017)",
        "nn.layers.transformer:SelfAttention",
    ),
    "sgconv": Entry(
        "nn.layers.sgconv:SgconvBackbone",
        "Structured global convolution (Li et al. 2022)",
        "nn.layers.sgconv:SGConv",
    ),
    "s4": Entry(
        "nn.layers.s4:S4Backbone",
        "Structured state space, diagonal plus low rank (Gu, Goel and Ré 2021)",
        "nn.layers.s4:S4",
    ),
    "s4d": Entry("nn.layers.s4d:S4dBackbone", "Diagonal state space (Gu et al. 2022)", "nn.layers.s4d:S4D"),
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
    "mlstm": Entry(None, "The matrix LSTM of xLSTM (Beck et al. 2025)", "nn.layers.linear_rnn.mlstm:MLSTM"),
    "mingru": Entry(None, "Minimal GRU (Feng et al. 2024)", "nn.layers.linear_rnn.mingru:MinGRU"),
    "lru": Entry(None, "Linear recurrent unit (Orvieto et al. 2023)", "nn.layers.linear_rnn.lru:LRU"),
    "hyena": Entry(None, "Gated implicit long convolution (Poli et al. 2023)", "nn.layers.hyena:Hyena"),
    "identity": Entry(None, "The control: the stack around a layer that mixes nothing", "nn.layers.identity:Identity"),
    "neural-gpu": Entry(
        "papers.neural_gpu.networks.neural_gpu:NeuralGpu", "Stacked convolutional GRUs (Kaiser and Sutskever 2015)"
    ),
    "dngpu": Entry(
        "papers.neural_gpu.networks.dngpu:Dngpu", "The Neural GPU with diagonal gates (Freivalds and Liepins 2017)"
    ),
    "lstm-attention": Entry(
        "papers.neural_gpu.networks.lstm_attention:LstmAttention", "LSTM encoder-decoder with attention"
    ),
    "stack-rnn": Entry(
        "papers.neural_gpu.networks.stack_rnn:StackRnn", "RNN with differentiable stacks (Joulin and Mikolov 2015)"
    ),
    "bert": Entry(
        "papers.sgconv.hosts.bert:Bert", "Bidirectional Transformer encoder (Devlin et al. 2018)", is_host=True
    ),
    "sgconv-bert": Entry(None, "BERT with SGConv in place of some attention layers", stands_for="bert+sgconv"),
    "transformer-xl": Entry(
        "papers.sgconv.hosts.transformer_xl:TransformerXl",
        "Attention with segment memory (Dai et al. 2019)",
        is_host=True,
    ),
    "sgconv-xl": Entry(None, "Short-window attention mixed with causal SGConv", stands_for="transformer-xl+sgconv"),
    "convnext": Entry(
        "papers.sgconv.hosts.convnext:ConvNext", "Convolutional network for images (Liu et al. 2022)", is_host=True
    ),
    "sgconvnext": Entry(
        None, "ConvNeXt with SGConv in place of its depthwise convolution", stands_for="convnext+sgconv"
    ),
}
LAYERS = {name: entry.layer for name, entry in MODELS.items() if entry.layer}


def full_name(model: str) -> str:
    return (model in MODELS and MODELS[model].stands_for) or model


def short_name(model: str) -> str:
    return next((name for name, entry in MODELS.items() if entry.stands_for == model), model)
