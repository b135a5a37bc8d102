"""Rebuilds what a finished run was made of, so that its weights can be scored or trained further."""

import shlex
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from seqarena.core.config import Config, parse_config
from seqarena.core.model import ModelSpec, Predictor
from seqarena.core.neutral import as_it_ran
from seqarena.core.registry import MODELS, TASKS
from seqarena.core.signature import Signature
from seqarena.core.task import Resources, Task
from seqarena.models.blueprint import Blueprint
from seqarena.models.layer_factory import OWN_DEFAULT
from seqarena.models.lineup import Model
from seqarena.models.resolve import find_architecture
from seqarena.plugins.trust import Untrusted, only_trusted
from seqarena.runs.folder import StoredRun
from seqarena.runs.tensors import hash_tensors, load_tensors
from seqarena.runs.upgrade import upgraded_settings, upgraded_version
from seqarena.study.identity import files_of, gives_other_outputs
from seqarena.study.request import EvalConfig
from seqarena.study.trained.as_trained import as_trained
from seqarena.tasks.resolve import FoundTask, data_path, find_task
from seqarena.tasks.text.fields import WindowConfig
from seqarena.utils.console import note, relayed, warn
from seqarena.utils.errors import InputError

# The endings of fields that shape no weight.
_FREE_AFTERWARDS = ("dropout", "lr", "pooling", "labels", "drop_path", "unpadded", "mask_marks", "autocast")
_ANY_TEXT = "enwik8"  # a task that reads with the tokeniser that it is given
_OTHER_DATA = "This is not the data that the run was trained on. If the two overlap, the score is too good."


def make_task(
    found: FoundTask, values: dict[str, Any], architecture: ModelSpec, scope: EvalConfig, fitted: Any = None
) -> Task[Any]:
    stateful = architecture.stateful or (architecture.may_carry and values.get("history") == "carried")
    resources = Resources(
        scope.data_dir, fitted, architecture.tokenizer, stateful, architecture.pair_tokenizer,
        architecture.preprocessor, found.path, architecture.may_carry,
    )  # fmt: skip
    return found.kind(parse_config(found.kind.config_class, values, "task"), resources)


def ends(signature: Signature) -> tuple[object, ...]:
    """What decides a model's encoder and head."""
    return signature.inputs, signature.targets, signature.pooled, signature.paired


def _unasked(error: Untrusted, option: str, reference: str) -> InputError:
    quoted = shlex.quote(reference)
    return InputError(
        f"{error} Nothing was imported. If you trust it, add: {option} {quoted} (to eval or predict; for any other "
        f"command, eval the run with it once)."
    )


class LoadedRun:
    """`model` says where the run's plug-in lies now, and `task` where a user's own task or data may.

    Without `needs_data`, a run on subwords opens although its corpus is elsewhere, since it keeps its tokeniser.
    """

    def __init__(
        self, run: StoredRun, scope: EvalConfig, model: Model | None = None, task: Any = None, needs_data: bool = True
    ) -> None:
        record, spec = run.record, run.record.spec
        if record.selected_step is None or not run.folder.weights.exists():
            unfinished = f"did not finish ({record.status.replace('_', ' ')})"
            raise InputError(
                f"The run in {run.folder.path} {'holds no weights' if record.status == 'done' else unfinished}. "
                "Give a finished training run, or repeat its command."
            )
        self.run, self.fitted = run, run.folder.read_fitted()
        self.stand_in = None
        """The `task` that was given, if it took the place of the run's own."""
        self.task_settings = spec.task.settings
        """The fields under which the task gives the data that the run was trained on."""
        if spec.task.name in TASKS:
            self._build(find_task(spec.task.name), scope, model)
        elif self.reads_any_text and not needs_data:
            self.task_settings = {name: spec.task.settings[name] for name in WindowConfig.model_fields}
            self._build(replace(find_task(_ANY_TEXT), version=spec.task.version), scope, model)
        else:
            with only_trusted():
                fault = self._open_own(record.task_reference, scope, model)
            if fault is not None:
                if task in (None, *TASKS) or self._open_own(task, scope, model) is not None:
                    raise InputError(fault)
                self.stand_in = task
        self.signature = replace(self.task.signature, max_length=record.scoring.max_length)
        self.settings = self._model_settings()
        self.as_trained = as_trained(self.architecture, record)
        """For using the weights. A run that goes on from them trains with today's code, as its record says."""
        self._require_same_behaviour()

    @property
    def reads_any_text(self) -> bool:
        return "tokenizer" in (self.fitted or {})

    def _build(self, found: FoundTask, scope: EvalConfig, model: Model | None) -> None:
        if found.name in TASKS and found.version != self.run.record.spec.task.version:
            raise InputError(
                f"{found.name} has been corrected since this run was trained, so its weights may mean something "
                "else. Its stored scores still open in a report. Train again to score anew."
            )
        self.found = found
        self.architecture = self.find_architecture(found.kind.hub_role, model)
        self._require_same_version()
        values = as_it_ran(found.kind.config_class, self.task_settings)
        self.task = make_task(found, values, self.architecture, scope, self.fitted)

    def _open_own(self, name: Any, scope: EvalConfig, model: Model | None) -> str | None:
        """What is wrong, if anything. A run may be from before the rules of reading and splitting changed."""
        self.task_settings, notes = self.run.record.spec.task.settings, list[str]()
        with relayed(notes.append, lambda bar: None):  # of a reading that may not be the run's
            fault = self._try_own(name, scope, model)
        if fault is None:
            for message in notes:
                note(message)
        elif data_path(name) and self.task_settings.get("rules") != 1:
            self.task_settings = self.task_settings | {"rules": 1}
            if self._try_own(name, scope, model) is None:
                warn(
                    f"{name} is read and split as seqarena 0.1 did for this run, which can misread it or "
                    "flatter the score. Train again before you rely on it."
                )
                return None
        return fault

    def _try_own(self, name: Any, scope: EvalConfig, model: Model | None) -> str | None:
        """Changed data is split anew, which could put training examples into the test."""
        spec, fix = self.run.record.spec, "Restore it, name the original with --task, or train again."
        if name is None:
            return f"This run's task, {spec.task.name}, was a Python object. Pass it to eval again, as task=..."
        try:
            found = find_task(name, self.task_settings, self.fitted)
        except Untrusted as error:
            return str(_unasked(error, "--task", name))
        except InputError as error:
            return f"What this run was trained on cannot be read. {error} {fix}"
        # With the same examples it is the same task, whatever else was edited.
        self._build(replace(found, version=spec.task.version) if found.path is None else found, scope, model)
        # In format 1, the fingerprint of a Python task ends before the part for its scored positions.
        if not all(self.task.provenance(k).fingerprint.startswith(v.fingerprint) for k, v in spec.data.items()):
            return f"The examples of {name} have changed since this run was trained. {fix}"
        return None

    def unseen_part(self, task: Task[Any], split: str) -> Task[Any]:
        """A test split may hold what the weights have seen: that of another file, or one by the earlier rules."""
        return task.after(self.task, split, as_stored=self.task_settings == self.run.record.spec.task.settings)

    def overlap(self, task: Task[Any], split: str) -> list[str]:
        """A warning, if other data of the user's is scored on examples that the weights were trained on."""
        if (found := task.overlap(self.task, split)) is not None:
            return found
        trained_on = self.run.record.spec.data.get("train")
        if trained_on is None or trained_on.origin != "own":  # before any data is read: predict needs none
            return []
        changed = task.provenance(split).origin == "own" and task.provenance("train") != trained_on
        return [_OTHER_DATA] if changed else []

    def find_architecture(self, hub_role: str | None, model: Model | None = None) -> ModelSpec:
        record, name = self.run.record, self.run.record.spec.model.name
        if model is None and record.model_reference is None:
            raise InputError(f"This run's layer, {name}, was a Python object. Pass it again, as model=...")
        # Only a plug-in's or a hub model's name has a colon. Any other is ours, whatever the reference says.
        reference = model or (record.model_reference if ":" in name else name)
        assert reference is not None
        try:
            with only_trusted(model is None):
                return find_architecture(reference, hub_role, True, record.stack is not None)
        except Untrusted as error:
            raise _unasked(error, "--model", str(reference)) from None
        except InputError as error:
            raise InputError(f"{error} If the run's layer has moved, name it with --model.") from None

    def _require_same_version(self) -> None:
        architecture, name = self.architecture, self.run.record.spec.model.name
        version = upgraded_version(self.run.record, architecture.plugins)
        if version != architecture.version or (name in MODELS and architecture.name != name):
            raise self._other_code("")

    def _require_same_behaviour(self) -> None:
        """How it would train no longer matters, and nor does the version of a package whose code is the same."""
        if (stored := self.run.record.code) is not None:
            differs = gives_other_outputs(stored, Blueprint(self.as_trained, self.settings, self.signature))
            self.require_same_files()
            if differs:
                raise self._other_code(" (it gives other outputs)")

    def require_same_files(self) -> None:
        """Of those that the layer has loaded so far. Some it may load only at the length that it is scored at."""
        if (stored := self.run.record.code) and (changed := stored.changed_files(files_of(self.architecture))):
            raise self._other_code(f" ({changed[0]} has changed)")

    def _other_code(self, cause: str) -> InputError:
        fix = "Name the original with --model" if self.architecture.is_plugin else "Use the seqarena that trained it"
        return InputError(
            f"{self.architecture.name} is not the code that this run was trained with{cause}, so its weights may mean "
            f"something else. {fix}, or train again."
        )

    def _model_settings(self) -> Config:
        fields = self.architecture.fields(self.signature)
        own_defaults = [name for name, field in fields.model_fields.items() if field.default == OWN_DEFAULT]
        return parse_config(fields, as_it_ran(fields, upgraded_settings(self.run.record, own_defaults)), "model")

    def shares_symbols_with(self, found: FoundTask) -> bool:
        fits = found.kind.fits
        return fits == self.found.kind.fits and (self.architecture.pretrained or bool(fits) == bool(self.fitted))


class InitFrom(LoadedRun):
    """A finished run whose weights a new one goes on from."""

    @property
    def origin(self) -> str:
        record = self.run.record
        return f"{record.spec.task.name} run {record.id}" + (f", from {record.pretrained}" if record.pretrained else "")

    @cached_property
    def fingerprint(self) -> str:
        return hash_tensors(self.run.folder.weights)

    def shape(self, fields: type[Config]) -> dict[str, Any]:
        stored = self.settings.model_dump(mode="json")
        return {k: v for k, v in stored.items() if k in fields.model_fields and not k.endswith(_FREE_AFTERWARDS)}

    def require_suited_to(self, found: FoundTask, signature: Signature | None = None) -> None:
        own = self.signature
        alike = signature is None or (signature.inputs, signature.causal) == (own.inputs, own.causal)
        if not (alike and self.shares_symbols_with(found)):
            raise InputError(
                f"The run in {self.run.folder.path} was trained on {self.found.name}, which is not read "
                f"as {found.name} is. Start from a run on a task with the same inputs, or name a model."
            )

    def built_for(self, architecture: ModelSpec, settings: Config, signature: Signature) -> Signature:
        """Some weights, such as a long kernel's, have the length of the task that they were made for."""

        def shapes(length: int) -> dict[str, torch.Size]:
            with torch.device("meta"):
                model = architecture.build(settings, replace(signature, max_length=length))
            return {name: tensor.shape for name, tensor in model.state_dict().items()}

        earlier = self.signature.max_length
        if signature.max_length <= earlier:
            return replace(signature, max_length=earlier)
        if shapes(earlier) != shapes(signature.max_length):
            raise InputError(
                f"The weights in {self.run.folder.path} were made for {earlier:,} positions, and this task has "
                f"{signature.max_length:,}. Shorten it, as with --set task.length={earlier}."
            )
        return signature

    def load_into(self, predictor: Predictor, signature: Signature) -> None:
        """All that both models have. The head is kept only for the same targets."""
        own, same_targets = predictor.state_dict(), ends(signature) == ends(self.signature)
        weights = {
            name: tensor
            for name, tensor in load_tensors(self.run.folder.weights)[0].items()
            if name in own and own[name].shape == tensor.shape and (same_targets or not name.startswith("head."))
        }
        predictor.load_state_dict(weights, strict=False)
