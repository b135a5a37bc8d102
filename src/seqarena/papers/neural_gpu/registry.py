"""What the Neural GPU paper adds to seqarena."""

from seqarena.core.wing import Entry, Wing

_TASKS = "papers.neural_gpu.tasks.algorithmic_suite"
_NETWORKS = "papers.neural_gpu.networks"

TASKS = {
    "binary-add": Entry(f"{_TASKS}:BinaryAdd", "Add numbers longer than any in training (generated)"),
    "binary-mul": Entry(f"{_TASKS}:BinaryMul", "Multiply such numbers (generated)"),
    "bit-copy": Entry(f"{_TASKS}:BitCopy", "Copy bit strings longer than any in training (generated)"),
    "bit-reverse": Entry(f"{_TASKS}:BitReverse", "Reverse such strings (generated)"),
    "bit-duplicate": Entry(f"{_TASKS}:BitDuplicate", "Write such strings twice (generated)"),
    "bit-sort": Entry(f"{_TASKS}:BitSort", "Sort the bits of such strings (generated)"),
}
MODELS = {
    "neural-gpu": Entry(f"{_NETWORKS}.cellular:NeuralGpu", "Stacked convolutional GRUs (Kaiser and Sutskever 2015)"),
    "dngpu": Entry(f"{_NETWORKS}.cellular:Dngpu", "The Neural GPU with diagonal gates (Freivalds and Liepins 2017)"),
    "lstm-attention": Entry(f"{_NETWORKS}.lstm_attention:LstmAttention", "LSTM encoder-decoder with attention"),
    "stack-rnn": Entry(f"{_NETWORKS}.stack_rnn:StackRnn", "RNN with differentiable stacks (Joulin and Mikolov 2015)"),
}

WING = Wing(tasks=TASKS, models=MODELS, hooks={"recipe": "papers.neural_gpu.training.recipe:NeuralGpuRecipe"})
