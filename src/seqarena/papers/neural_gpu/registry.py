"""What the Neural GPU paper adds to seqarena."""

from seqarena.core.wing import Entry, Wing

TASKS = {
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
}
MODELS = {
    "neural-gpu": Entry(
        "papers.neural_gpu.networks.cellular:NeuralGpu", "Stacked convolutional GRUs (Kaiser and Sutskever 2015)"
    ),
    "dngpu": Entry(
        "papers.neural_gpu.networks.cellular:Dngpu", "The Neural GPU with diagonal gates (Freivalds and Liepins 2017)"
    ),
    "lstm-attention": Entry(
        "papers.neural_gpu.networks.lstm_attention:LstmAttention", "LSTM encoder-decoder with attention"
    ),
    "stack-rnn": Entry(
        "papers.neural_gpu.networks.stack_rnn:StackRnn", "RNN with differentiable stacks (Joulin and Mikolov 2015)"
    ),
}

WING = Wing(tasks=TASKS, models=MODELS, hooks={"recipe": "papers.neural_gpu.training.recipe:NeuralGpuRecipe"})
