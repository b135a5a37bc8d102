"""A kernel's loops over tiles and time, compiled by LLVM for this processor and kept on disk."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from itertools import product
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding, ir

from seqarena.nn.kernels.fused import elementary
from seqarena.nn.kernels.fused.sealed_files import SealedFiles
from seqarena.nn.kernels.scan import blocking, inlining, loops
from seqarena.nn.kernels.scan.loops import INT, POINTER, emit_statement, loop, prefetch
from seqarena.nn.kernels.scan.schedule import Kernel
from seqarena.nn.kernels.scan.statements import Argument, Call, Pointer, Statement
from seqarena.utils.files import cache_folder

HEADER = ("length", "chunk", "tiles", "groups")
"""A kernel's table starts with these numbers. Then come, for each argument, those of `ENTRY`."""
ENTRY = ("address", "row", "step", "tile", "group")
"""Where it lies, and its strides, in floats."""

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_PROCESSOR = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
_SOURCES = b"".join(
    Path(str(each)).read_bytes()
    for each in (__file__, blocking.__file__, inlining.__file__, loops.__file__, elementary.__file__)
)
_VERSION = f"{llvmlite.__version__} {binding.get_process_triple()} {_PROCESSOR} {sha256(_SOURCES).hexdigest()}"
_loaded: dict[str, tuple[Any, Callable[[int, int, int, int], None]]] = {}


def arguments_of(kernel: Kernel) -> list[Argument]:
    """In the order of its table."""
    calls = (*kernel.start, *kernel.chunk_start, *kernel.up, *kernel.down, *kernel.chunk_end, *kernel.end)
    return sorted(
        {each.argument for call in calls for each in call.pointers} - {Argument("scratch"), Argument("slots")}
    )


def load(kernel: Kernel) -> Callable[[int, int, int, int], None]:
    """`function(table, first, last, scratch)` runs the tiles from the first up to the last, without the GIL."""
    key = sha256(repr(kernel).encode()).hexdigest()
    if key not in _loaded:
        files = SealedFiles(cache_folder() / "scan", "kernel", _VERSION)
        if (code := files.load((key, _VERSION))) is None:
            files.save((key, _VERSION), code := _compile(_Driver(kernel).module))
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _loaded[key] = engine, _SIGNATURE(engine.get_function_address("kernel"))
    return _loaded[key][1]


@cache
def _target() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple())


def _machine() -> Any:
    """A new one each time, as an engine takes it over."""
    return _target().create_target_machine(*_PROCESSOR, opt=2, jit=True)


def _compile(source: Any) -> bytes:
    machine, module = _machine(), binding.parse_assembly(str(source))
    module.triple, module.data_layout = binding.get_process_triple(), str(machine.target_data)
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


class _Driver:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.module, self._functions = kernel, ir.Module(), dict[Statement, Any]()
        function = ir.Function(
            self.module, ir.FunctionType(ir.VoidType(), [INT.as_pointer(), INT, INT, POINTER]), "kernel"
        )
        table, first, last, self._scratch = function.args
        self._builder = builder = ir.IRBuilder(function.append_basic_block())
        numbers = (builder.load(builder.gep(table, [INT(place)])) for place in range(2**31))
        length, chunk, tiles, groups = (next(numbers) for _ in HEADER)
        self._entries = {each: {name: next(numbers) for name in ENTRY} for each in arguments_of(kernel)}
        chunks = builder.sdiv(builder.add(length, builder.sub(chunk, INT(1))), chunk)
        with loop(builder, builder.sub(last, first)) as done:
            tile = builder.add(first, done)
            self._heads = builder.srem(tile, INT(kernel.head_tiles))
            row = builder.mul(builder.sdiv(tile, INT(kernel.head_tiles)), INT(kernel.rows))
            at = {"row": row, "tile": tile, "group": builder.sdiv(builder.mul(tile, groups), tiles)}
            self._bases = {each: self._base(entry, at) for each, entry in self._entries.items()}
            self._emit(kernel.start, INT(0), INT(0), INT(0), INT(0))
            with loop(builder, chunks) as turn:
                number = builder.sub(builder.sub(chunks, INT(1)), turn) if kernel.is_backward else turn
                start = builder.mul(number, chunk)
                left = builder.sub(length, start)
                steps = builder.select(builder.icmp_signed("<", left, chunk), left, chunk)
                self._emit(kernel.chunk_start, number, start, INT(0), steps)
                with loop(builder, steps) as step:
                    self._prefetch(
                        (builder.sub if kernel.is_backward else builder.add)(builder.add(start, step), chunk)
                    )
                    self._emit(kernel.up, number, start, step, steps)
                with loop(builder, steps) as step:
                    self._emit(kernel.down, number, start, builder.sub(builder.sub(steps, INT(1)), step), steps)
                self._emit(kernel.chunk_end, number, start, INT(0), steps)
            self._emit(kernel.end, INT(0), INT(0), INT(0), INT(0))
        builder.ret_void()

    def _base(self, entry: dict[str, Any], at: dict[str, Any]) -> Any:
        pointer = self._builder.inttoptr(entry["address"], POINTER)
        for name, index in at.items():
            pointer = self._builder.gep(pointer, [self._builder.mul(index, entry[name])])
        return pointer

    def _prefetch(self, time: Any) -> None:
        builder = self._builder
        for pointer, lines, rows in self.kernel.streams:
            if pointer.argument in self._entries:
                base, by_row, _ = self._located(pointer, time)
                for row, line in product(range(rows), lines):
                    address = builder.gep(base, [builder.add(builder.mul(INT(row), by_row), INT(line))])
                    prefetch(builder, address)

    def _emit(self, calls: Sequence[Call], chunk: Any, start: Any, step: Any, steps: Any) -> None:
        builder = self._builder
        clocks = {
            "": INT(0),
            "chunk": chunk,
            "step": builder.add(start, step),
            "this": step,
            "next": builder.add(step, INT(1)),
        }
        for statement, pointers in calls:
            if statement not in self._functions:
                self._functions[statement] = emit_statement(self.module, statement, len(pointers))
            arguments = [value for each in pointers for value in self._located(each, clocks[each.clock])]
            builder.call(self._functions[statement], [*arguments, steps])

    def _located(self, pointer: Pointer, time: Any) -> tuple[Any, Any, Any]:
        builder, role = self._builder, pointer.argument.role
        if role in ("scratch", "slots"):
            base = builder.gep(self._scratch, [INT(self.kernel.scratch * (role == "slots"))])
            by_row, by_step = INT(0), INT(self.kernel.slot * (role == "slots"))
        else:
            entry = self._entries[pointer.argument]
            base, by_row, by_step = self._bases[pointer.argument], entry["row"], entry["step"]
        offset = builder.add(builder.mul(time, by_step), builder.mul(self._heads, INT(pointer.head_step)))
        return builder.gep(base, [builder.add(offset, INT(pointer.offset))]), by_row, by_step
