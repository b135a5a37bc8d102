"""ConvNeXt, other backbones on patches, and hub classifiers of images."""

import numpy as np
import pytest
import torch
from image_files import IDS, NAMES, photograph, write_imagenet
from official_files import write
from PIL import Image
from support import CPU, EXAMPLE_LAYER, cli, make_model, make_task, record_of
from torch.testing import assert_close

import seqarena
from seqarena import InputError
from seqarena.core.batch import Batch
from seqarena.core.model import ModelInput
from seqarena.core.signature import Classes, Images, Signature, Tokens
from seqarena.models.resolve import find_architecture
from seqarena.models.sequence_model import Patches
from seqarena.nn import parameter_groups
from seqarena.papers.sgconv.hosts.convnext import ConvNextBlock
from seqarena.papers.sgconv.imagenet import classes as imagenet_classes
from seqarena.papers.sgconv.pretrained.images import match_synsets

transformers = pytest.importorskip("transformers")

CLASSES = Classes(1000, tuple(zip(NAMES, IDS, strict=True)))
SMALL = {"width": 8, "depths": (1, 2)}
SHUFFLE = np.random.default_rng(0).permutation(1000).tolist()
BRIEF = {"train.batch_size": 4, "train.validations": 1}


def images(side, classes=CLASSES):
    return Signature(Images(side), classes, 1, causal=False, pooled=True)


def outputs(model, pixels):
    return model.head(model(ModelInput.of(Batch(pixels, np.empty(0)), CPU)).hidden)


def pixels(count, side):
    return np.random.default_rng(0).standard_normal((count, side, side, 3), np.float32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_imagenet(folder := tmp_path_factory.mktemp("images"))
    return folder


def save(model, folder, processor):
    model.eval().save_pretrained(folder)
    write(folder / "preprocessor_config.json", f'{{"image_processor_type": {processor}}}')
    return f"hf:{folder}"


def save_vit(folder, labels):
    torch.manual_seed(0)
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.ViTConfig(image_size=16, patch_size=8, id2label=dict(enumerate(labels)), **shape)
    model = transformers.ViTForImageClassification(config)
    torch.nn.init.normal_(model.classifier.weight)
    return model, save(model, folder, '"ViTImageProcessor", "size": 16')


@pytest.fixture(scope="module")
def their_convnext(tmp_path_factory):
    torch.manual_seed(0)
    labels = {place: IDS[label] for place, label in enumerate(SHUFFLE)}
    config = transformers.ConvNextConfig(hidden_sizes=[4, 8, 16, 32], depths=[1, 1, 2, 1], id2label=labels)
    model = transformers.ConvNextForImageClassification(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model, save(model, tmp_path_factory.mktemp("convnext"), '"ConvNextImageProcessor", "size": 72')


def from_hub(name):
    architecture, signature = find_architecture(name), images(72)
    settings = architecture.fields(signature)(**architecture.shape(signature), **architecture.regularisation)
    return architecture.build(settings, signature).eval()


@pytest.mark.parametrize(("size", "millions"), [("T", 28.6), ("S", 50.2), ("B", 88.6), ("L", 197.8)])
def test_the_published_sizes(size, millions):
    with torch.device("meta"):
        model = make_model("convnext", images(224), size=size, width=None)
    assert round(model.count_parameters() / 1e6, 1) == millions


@pytest.mark.slow
def test_with_its_weights_it_equals_transformers(their_convnext):
    theirs, name = their_convnext
    expected = theirs(torch.tensor(pixels(2, 72)).permute(0, 3, 1, 2)).logits.log_softmax(-1)
    assert_close(outputs(from_hub(f"convnext@{name}"), pixels(2, 72))[:, SHUFFLE], expected)


def test_a_mixer_replaces_only_the_convolutions_of_hub_weights(their_convnext):
    plain, hybrid = (from_hub(f"{host}@{their_convnext[1]}").state_dict() for host in ("convnext", "sgconvnext"))
    assert all(".convolution." in name or torch.equal(hybrid[name], plain[name]) for name in plain)
    assert not any(".convolution." in name for name in hybrid)


def test_both_ways_to_hub_weights_score_alike(their_convnext, data, here):
    alone = seqarena.eval(their_convnext[1], task="imagenet", data_dir=data)
    hosted = seqarena.run("imagenet", f"convnext@{their_convnext[1]}", steps=0, data_dir=data)
    assert hosted["results"]["test"]["metrics"] == pytest.approx(alone["results"]["test"]["metrics"], rel=1e-5)
    assert record_of(hosted).spec.task.settings["resolution"] == 72


@pytest.mark.parametrize(
    "name", ["convnext", "sgconvnext", "convnext+s4d", "convnext+gru", f"convnext+{EXAMPLE_LAYER}"]
)
def test_any_mixer_trains_and_keeps_rows_apart(name):
    model = make_model(name, images(20, Classes(3)), layer_scale=1.0, stochastic_depth=0.0, **SMALL)
    outputs(model, pixels(3, 20))[:, 0].sum().backward()
    assert [key for key, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []
    assert_close(outputs(model.eval(), pixels(3, 20))[:1], outputs(model, pixels(1, 20)))


def test_sgconv_joins_opposite_corners_in_the_stages_of_its_pattern():
    model = make_model("sgconvnext", images(64), layer_scale=1.0, pattern="mc", **SMALL).double().eval()
    for stage, side, width, joined in ((0, 16, 8, True), (1, 8, 16, False)):
        for read, moved in ((0, -1), (-1, 0)):
            x = torch.randn(1, side, side, width, dtype=torch.float64, requires_grad=True)
            model.stages[stage][0](x)[0, read, read].sum().backward()
            assert (x.grad[0, moved, moved].abs().max() > 1e-10) == joined


def test_stochastic_depth_skips_whole_examples_at_a_rising_rate():
    model = make_model("convnext", images(8), stochastic_depth=0.5, layer_scale=1.0, **SMALL)
    blocks, x = [module for module in model.modules() if isinstance(module, ConvNextBlock)], torch.randn(400, 1, 1, 16)
    assert [block.skip_rate for block in blocks] == [0, 0.25, 0.5]
    trained, scored = blocks[2](x) - x, blocks[2].eval()(x) - x
    kept = trained.flatten(1).any(1)
    assert 160 < kept.sum() < 240
    assert_close(trained[kept], 2 * scored[kept])


def test_only_matrices_decay():
    groups = parameter_groups(make_model("convnext", images(8), **SMALL))
    assert {(p.ndim > 1, g.get("weight_decay")) for g in groups for p in g["params"]} == {(True, None), (False, 0.0)}


def test_patches_are_squares_row_by_row():
    image = torch.tensor(pixels(1, 6))
    assert torch.equal(Patches(6, 2)(image)[0, 5], image[0, 2:4, 4:6].flatten())


def test_it_takes_images_only():
    with pytest.raises(InputError, match="sgconvnext takes images only"):
        make_model("sgconvnext", Signature(Tokens(5), Classes(2), 9, causal=False, pooled=True))


@pytest.mark.parametrize(
    ("model", "field", "message"),
    [
        ("convnext", "task.resolution=16", "4 stages need images of at least 32 pixels"),
        ("convnext", "model.size=tiny", "it should be 'micro', 'T', 'S', 'B' or 'L'"),
        ("convnext", "model.size=none", "model.width needs a value"),
        ("convnext", "task.mixup=0.5", "it needs task.augment=true"),
        ("sgconvnext", "model.pattern=cc", "Give it an m, and at most 4 letters"),
        ("sgconvnext", "model.mixer_glu=false", "would have no effect"),
        ("lstm", "model.patch=5", "does not divide the image's side"),
    ],
)
def test_bad_requests(model, field, message, data, here):
    result = cli("run", "imagenet", model, "--preset", "quick", "--data-dir", data, "--set", field)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("model", ["sgconvnext", "tcn"])
def test_a_model_learns_the_colours_and_answers_without_the_data(model, data, here):
    own = {"model.depths": [1]} if model == "sgconvnext" else {"model.levels": 1}
    fields = {"train.batch_size": 8, "train.lr": 0.02, "task.resolution": 8, "task.held_out": 0.3, "model.width": 16}
    run = seqarena.run("imagenet", model, preset="quick", steps=60, set=fields | own, data_dir=data)
    test = record_of(run).results["test"]
    assert (test.count, test.metrics["top1_accuracy"], test.metrics["top5_accuracy"]) == (8, 1, 1)
    assert (test.baseline["top1_accuracy"], test.baseline["top5_accuracy"]) == (0.25, 0.5)
    picture = write(here / "blue.jpg", photograph(517, 1234))
    assert seqarena.predict(run["path"], str(picture))["answer"] == f"crane ({IDS[517]})"
    with pytest.raises(InputError, match="Give the path of a picture"):
        seqarena.predict(run["path"], "absent.jpg")


def test_a_users_layer_runs_with_the_whole_recipe_at_a_given_size(data, here):
    fields = BRIEF | {"train.accumulate": 2, "task.resolution": 16, "model.depths": [1, 1]}
    run = seqarena.run(
        "imagenet", f"convnext+{EXAMPLE_LAYER}", preset="paper", steps=2, params="60k", set=fields, data_dir=data
    )
    assert (run["status"], run["parameters"]) == ("done", pytest.approx(60_000, rel=0.05))


def test_a_hub_classifier_is_scored_with_its_own_preprocessing_and_no_training_images(tmp_path, here):
    val = write_imagenet(tmp_path, "tars")["val"]
    (tmp_path / "imagenet/ILSVRC2012_img_train.tar").unlink()
    model, name = save_vit(tmp_path / "vit", [IDS[label] for label in SHUFFLE])
    pictures = [Image.open(write(tmp_path / file, c)).resize((16, 16), Image.Resampling.BILINEAR) for file, _, c in val]
    logits = model(torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2) / 127.5 - 1).logits
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor([SHUFFLE.index(label) for _, label, _ in val]))
    scored = seqarena.eval(name, task="imagenet", data_dir=tmp_path)
    assert scored["results"]["test"]["metrics"]["nll"] == pytest.approx(expected.item(), rel=1e-5)
    assert scored["data"]["test"]["origin"] == "subset"
    with pytest.raises(InputError, match=r"task\.crop would have no effect"):
        seqarena.eval(name, task="imagenet", data_dir=tmp_path, set={"task.crop": 1})


def test_unnamed_labels_need_the_users_word(tmp_path, data, here):
    names = [
        save_vit(tmp_path / k, labels)[1] for k, labels in (("a", [f"LABEL_{n}" for n in range(1000)]), ("b", NAMES))
    ]
    with pytest.raises(InputError, match=r"never matched by position.*model\.labels=sorted"):
        seqarena.eval(names[0], task="imagenet", data_dir=data)
    told = seqarena.eval(names[0], task="imagenet", data_dir=data, set={"model.labels": "sorted"})
    assert told["results"] == seqarena.eval(names[1], task="imagenet", data_dir=data)["results"]


def test_a_classifier_of_other_classes_is_fine_tuned_with_a_new_head(tmp_path, data, here):
    _, name = save_vit(tmp_path, ["cat", "dog"])
    with pytest.raises(InputError, match="has 2 labels, such as 'cat', and ImageNet has 1,000"):
        seqarena.eval(name, task="imagenet", data_dir=data)
    run = seqarena.run("imagenet", name, steps=2, set=BRIEF | {"task.erasing": 1}, data_dir=data)
    assert seqarena.eval(run["path"], data_dir=data)["results"]["test"] == run["results"]["test"]
    with pytest.raises(InputError, match=r"not a plain ConvNeXt \(its model_type is vit\)"):
        find_architecture(f"convnext@{name}")


def test_training_crops_are_normalised_as_the_hub_model_asks(their_convnext):
    preprocessor = find_architecture(f"convnext@{their_convnext[1]}").preprocessor
    crop = np.random.default_rng(0).integers(256, size=(72, 72, 3), dtype=np.uint8)
    assert np.allclose(preprocessor.normalise(crop), crop / 127.5 - 1, atol=1e-6)


SHORT = [name.partition(",")[0].replace(" ", "_") for name in NAMES]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (NAMES, range(1000)),
        (SHORT, range(1000)),
        ([*NAMES[:517], "crane2", *NAMES[518:]], range(1000)),
        ([f"{IDS[label]} {NAMES[label]}" for label in SHUFFLE], SHUFFLE),
        ([NAMES[label] for label in SHUFFLE], None),  # either crane could be the bird
        ([SHORT[1], SHORT[0], *SHORT[2:]], None),
        ([*NAMES[:900], *map(str, range(100))], None),
        ([IDS[0], *IDS[:-1]], None),
    ],
)
def test_matching_labels(names, expected):
    assert match_synsets(names, CLASSES) == (expected and list(expected))


def test_the_usual_names_are_known_without_a_list(monkeypatch, tmp_path):
    write_imagenet(tmp_path, "parquet")
    unnamed, ids_only = make_task("imagenet", tmp_path).signature.targets, Classes(1000, tuple(zip(IDS)))
    monkeypatch.setattr(imagenet_classes, "_OFFICIAL_NAMES", imagenet_classes.fingerprint(*NAMES))
    assert (match_synsets(NAMES, unnamed), match_synsets(NAMES, ids_only)) == (list(range(1000)), None)
    monkeypatch.setattr(imagenet_classes, "_OFFICIAL_IDS", imagenet_classes.fingerprint(*IDS))
    assert (match_synsets(NAMES, ids_only), match_synsets(NAMES[::-1], ids_only)) == (list(range(1000)), None)
