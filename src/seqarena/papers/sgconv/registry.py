"""What the SGConv paper adds to seqarena."""

from seqarena.core.wing import Command, Entry, Wing

_LRA = "papers.sgconv.lra.tasks"
_HOSTS = "papers.sgconv.hosts"

TASKS = {
    "lra-listops": Entry(f"{_LRA}.listops:ListOps", "Evaluate nested list operations of up to 2,000 symbols"),
    "lra-text": Entry(f"{_LRA}.documents:Reviews", "Tell good from bad IMDb reviews, read as up to 4,096 bytes"),
    "lra-retrieval": Entry(f"{_LRA}.documents:Citations", "Tell whether a citation links two papers of 4,000 bytes"),
    "lra-image": Entry(f"{_LRA}.pixels:GreyCifar", "Classify grey CIFAR-10 images read one pixel at a time"),
    "lra-pathfinder": Entry(
        f"{_LRA}.pixels:Pathfinder", "Tell whether a dashed curve joins two discs, in 1,024 pixels"
    ),
    "lra-pathx": Entry(f"{_LRA}.pixels:PathX", "Pathfinder in 16,384 pixels"),
    "speech-commands": Entry(
        "papers.sgconv.speech.tasks:SpeechCommands", "Recognise 35 spoken words from 16,000 raw samples"
    ),
    "speech-commands-10": Entry("papers.sgconv.speech.tasks:TenWords", "Recognise ten of those words"),
    "glue-cola": Entry("papers.sgconv.glue.tasks:Cola", "Tell whether a sentence is grammatical"),
    "glue-sst2": Entry("papers.sgconv.glue.tasks:Sst2", "Tell good from bad in sentences of film reviews"),
    "glue-mrpc": Entry("papers.sgconv.glue.tasks:Mrpc", "Tell whether two sentences from the news mean the same"),
    "glue-stsb": Entry("papers.sgconv.glue.tasks:Stsb", "Rate how alike two sentences are, from 0 to 5"),
    "glue-qqp": Entry("papers.sgconv.glue.tasks:Qqp", "Tell whether two questions ask the same"),
    "glue-mnli": Entry("papers.sgconv.glue.tasks:Mnli", "Tell whether a premise entails or contradicts a hypothesis"),
    "glue-qnli": Entry("papers.sgconv.glue.tasks:Qnli", "Tell whether a sentence answers a question"),
    "glue-rte": Entry("papers.sgconv.glue.tasks:Rte", "Tell whether a text entails a sentence"),
    "glue-wnli": Entry("papers.sgconv.glue.tasks:Wnli", "Tell whether a pronoun was resolved rightly"),
    "masked-lm": Entry(
        "papers.sgconv.masked_lm.task:MaskedLanguage", "Fill in hidden tokens of a text, to pretrain an encoder"
    ),
    "imagenet": Entry("papers.sgconv.imagenet.task:ImageNet", "Classify photographs into 1,000 classes"),
}
MODELS = {
    "bert": Entry(f"{_HOSTS}.bert:Bert", "Bidirectional Transformer encoder (Devlin et al. 2018)", is_host=True),
    "sgconv-bert": Entry(None, "BERT with SGConv in place of some attention layers", stands_for="bert+sgconv"),
    "transformer-xl": Entry(
        f"{_HOSTS}.transformer_xl:TransformerXl", "Attention with segment memory (Dai et al. 2019)", is_host=True
    ),
    "sgconv-xl": Entry(None, "Short-window attention mixed with causal SGConv", stands_for="transformer-xl+sgconv"),
    "convnext": Entry(
        f"{_HOSTS}.convnext:ConvNext", "Convolutional network for images (Liu et al. 2022)", is_host=True
    ),
    "sgconvnext": Entry(
        None, "ConvNeXt with SGConv in place of its depthwise convolution", stands_for="convnext+sgconv"
    ),
}
NETWORKS = {
    "transformer": "papers.sgconv.networks.transformer:TransformerBackbone",
    "sgconv": "papers.sgconv.networks.global_convolutions:SgconvBackbone",
    "s4": "papers.sgconv.networks.global_convolutions:S4Backbone",
    "s4d": "papers.sgconv.networks.global_convolutions:S4dBackbone",
}
HUB_ADAPTERS = {
    "masked-lm": Entry("papers.sgconv.pretrained.encoders:HubMaskedModel", "a masked language model"),
    "text-classification": Entry("papers.sgconv.pretrained.encoders:HubTextClassifier", "an encoder of text"),
    "image-classification": Entry("papers.sgconv.pretrained.images:HubImageClassifier", "an image classifier"),
}
DATA_SETS = (
    "papers.sgconv.lra.catalog:LRA",
    "papers.sgconv.lra.catalog:IMDB",
    "papers.sgconv.lra.catalog:CIFAR10",
    "papers.sgconv.speech.catalog:SPEECH_COMMANDS",
    "papers.sgconv.glue.catalog:GLUE",
    "papers.sgconv.imagenet.catalog:IMAGENET",
)

WING = Wing(
    tasks=TASKS,
    models=MODELS,
    networks=NETWORKS,
    data_sets=DATA_SETS,
    hub_adapters=HUB_ADAPTERS,
    commands={
        "submission": Command("papers.sgconv.glue.command:submission", "papers.sgconv.glue.command:show_submission")
    },
)
