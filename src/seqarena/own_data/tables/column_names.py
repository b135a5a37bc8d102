"""The usual names of columns, as keys. In each list the first wins where a file has several."""


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


ID = _names("id ids idx uid guid example_id sample_id row_id image_id doc_id question_id")
LABEL = _names("label labels class classes category class_label sentiment")
TARGET = (
    _names(
        "target targets y y_true ytrue y_test true truth ground_truth groundtruth gt gold gold_label true_label "
        "true_labels true_class true_value label_id label_ids actual actuals observed expected reference references"
    )
    + LABEL[:3]
)
TIME = _names("time times timestamp datetime date date_time ds t step timestep time_step day week month year")
SEQUENCE = _names("sequence_id series_id seq_id unique_id item_id sequence series seq episode trial ticker symbol")
GROUP = _names("group groups group_id subject subject_id patient patient_id speaker speaker_id user user_id")
SPLIT = _names("split partition subset")
TEXT = _names("text texts sentence review document content message tweet comment body")
TEXT_PAIRS = (
    ("text1", "text2"), ("text_1", "text_2"), ("text_a", "text_b"), ("sentence1", "sentence2"),
    ("sentence_1", "sentence_2"), ("question1", "question2"), ("premise", "hypothesis"), ("question", "sentence"),
)  # fmt: skip
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
