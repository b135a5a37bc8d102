"""The files of Speech Commands."""

from seqarena.datasets.entry import DataSet, DataSetPart, Download

# Archives of many small files are forms of their own: reading through one is far quicker than unpacking it.
_SPEECH, _SPEECH_SAMPLE = "speech_commands_v0.02.tar.gz", "speech_commands_v0.02_subset.tar.gz"
SPEECH_COMMANDS = DataSet(
    name="speech-commands",
    folder="speech_commands",
    subfolders=("speech_commands_v0.02", "SpeechCommands/speech_commands_v0.02"),
    licence="CC BY 4.0",
    citation="Warden (2018), Speech Commands: a dataset for limited-vocabulary speech recognition",
    tasks={"speech-commands": "", "speech-commands-10": ""},
    reader="papers.sgconv.speech.reader:load_clips",
    parts={
        "clips": DataSetPart(
            (("validation_list.txt", "testing_list.txt"), (_SPEECH,), (_SPEECH_SAMPLE,)), 105_829, "clips"
        )
    },
    samples=(_SPEECH_SAMPLE,),
    downloads=(
        Download(
            _SPEECH,
            (
                f"https://storage.googleapis.com/download.tensorflow.org/data/{_SPEECH}",
                f"http://download.tensorflow.org/data/{_SPEECH}",
            ),
            "af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58",
            2_428_923_189,
        ),
    ),
)
