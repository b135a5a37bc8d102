"""A plug-in finds its own modules, and leaves the user's as they were."""

import importlib
import sys

import pytest
from small_layers import FIELDS, layer, run, write

import seqarena

pytestmark = pytest.mark.usefixtures("here")

SCALED = layer("return self.linear(x) * helper.SCALE", "import helper")


def test_a_folder_whose_name_ends_in_packages_is_the_user_s():
    write({"my-packages/mine.py": SCALED, "my-packages/helper.py": "SCALE = 1"})
    old = run("my-packages/mine.py:build")
    write({"my-packages/helper.py": "SCALE = 3"})
    assert run("my-packages/mine.py:build")["results"] != old["results"]


def test_a_helper_can_be_reloaded_after_a_run_that_used_it(monkeypatch, here):
    write({"mine.py": SCALED, "helper.py": "SCALE = 1"})
    monkeypatch.syspath_prepend(here)
    helper = importlib.import_module("helper")
    try:
        run()
        write({"helper.py": "SCALE = 30"})
        assert importlib.reload(helper) is sys.modules["helper"] is helper
        assert helper.SCALE == 30
    finally:
        sys.modules.pop("helper", None)


def fails(model):
    with pytest.raises(seqarena.InputError):
        run(f"{model}_absent")


CALLS = {
    "info": seqarena.info,
    "run": run,
    "eval": lambda model: seqarena.eval(run(model)["path"]),
    "predict": lambda model: seqarena.predict(run(model)["path"], "0.5* 0.25*"),
    "check": lambda model: seqarena.check(model, length=8, set={"model.width": 4}),
    "compare": lambda model: seqarena.compare("adding", f"{model}+gru", seeds=1, steps=1, trials=0, set=FIELDS),
    "export": lambda model: seqarena.export("code/mine.py:examples", "exported.jsonl"),
    "failure": fails,
}


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_no_function_leaves_a_module_or_a_folder_behind(call, here):
    top = "import sys\nsys.path.append('more')\nimport parts.early\n"
    top += "def examples(split): return [([i % 3, len(split), i], i % 3) for i in range(12)]"
    source = layer("import late; return self.linear(x)", top)
    write({"code/mine.py": source, "code/parts/early.py": "", "more/late.py": ""})
    path, before = list(sys.path), set(sys.modules)
    call("code/mine.py:build")
    assert [entry for entry in sys.path if "site-packages" not in entry or entry in path] == path
    new = sys.modules.keys() - before
    assert not [name for name in new if name.startswith("seqarena_plugin") or name in ("parts", "late")]
