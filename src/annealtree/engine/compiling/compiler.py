"""A shorter way through numba's compiler, for kernels that do not allocate.

numba's own way spends most of its time on three things that kernels do not need:

- It optimises every function and turns it into machine code, and then does both again inside each
  caller. Here an inner kernel stays LLVM text, and the kernel that Python calls is optimised once,
  with all that it reaches.
- It passes a named tuple as one argument for each field of each array in it, which comes to
  hundreds. Here the package's named tuples are passed by address.
- It works out afresh, each time, what adding two integers or indexing an array means.

All of this rests on numba's internals. `jit` therefore imports this module only under a version of
numba that it was tested with. It changes the time to compile, and no result.
"""

import copy
import operator
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir as llvm_ir
from numba import _dynfunc, types
from numba.core import (
    cgutils,
    codegen,
    compiler,
    config,
    ir,
    lowering,
    typed_passes,
    untyped_passes,
)
from numba.core.compiler_machinery import register_pass
from numba.core.registry import cpu_target
from numba.extending import models, register_model
from numba.np.arrayobj import fix_integer_index

_PACKAGE = __name__.partition(".")[0]
_SETTINGS = vars(config)
_INDEX = llvm_ir.IntType(32)
# These serve comprehensions and arithmetic on whole arrays, which allocate.
_NEEDLESS = untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites


def _by_address(kind: Any) -> bool:
    """Say whether a type is one of our named tuples. Other packages' are left as they are."""
    return (
        isinstance(kind, types.NamedTuple)
        and kind.instance_class.__module__.partition(".")[0] == _PACKAGE
    )


class _Place(NamedTuple):
    """A field, at any depth, of a tuple that was passed by address. Nothing writes to it."""

    argument: Any
    path: tuple[int, ...] = ()

    def field(self, index: int) -> "_Place":
        return _Place(self.argument, (*self.path, index))

    def address(self, builder: Any) -> Any:
        if not self.path:
            return self.argument
        return builder.gep(self.argument, [_INDEX(i) for i in (0, *self.path)], inbounds=True)

    def load(self, builder: Any) -> Any:
        value = builder.load(self.address(builder))
        value.loaded_from = self
        return value


def _place_of(value: Any, path: tuple[int, ...] = ()) -> _Place | None:
    """Trace an LLVM value, or its field at `path`, back to the argument that it was read from."""
    if isinstance(value, llvm_ir.ExtractValue):
        return _place_of(value.aggregate, (*value.indices, *path))
    if isinstance(value, llvm_ir.InsertValue):
        if not path or len(value.indices) > 1:
            return None
        if value.indices[0] == path[0]:
            return _place_of(value.value, path[1:])
        return _place_of(value.aggregate, path)
    whole = getattr(value, "loaded_from", None)
    return whole and _Place(whole.argument, whole.path + path)


# The type decides how it is passed, so a caller and a callee agree whichever way each was compiled.
@register_model(types.NamedTuple)
class _TupleModel(models.TupleModel):
    def get_argument_type(self) -> Any:
        if not _by_address(self.fe_type):
            return super().get_argument_type()
        return self.get_value_type().as_pointer()

    def as_argument(self, builder: Any, value: Any) -> Any:
        if not _by_address(self.fe_type):
            return super().as_argument(builder, value)
        place = _place_of(value)
        return place.address(builder) if place else cgutils.alloca_once_value(builder, value)

    def from_argument(self, builder: Any, value: Any) -> Any:
        if not _by_address(self.fe_type):
            return super().from_argument(builder, value)
        return _Place(value).load(builder)


@cache
def _typing_context() -> Any:
    """Return numba's typing context, made to remember what it found for built-in functions."""
    usual = cpu_target.typing_context
    context, found = copy.copy(usual), {}

    def resolve_function_type(function: Any, kinds: Any, named: Any) -> Any:
        built_in = isinstance(function, types.Function) or not isinstance(function, types.Type)
        if named or not built_in:
            return usual.resolve_function_type(function, kinds, named)
        key = function, tuple(kinds)
        if key not in found:
            found[key] = usual.resolve_function_type(function, kinds, named)
        return found[key]

    context.resolve_function_type = resolve_function_type
    context.resolve_setitem = cache(usual.resolve_setitem)
    return context


@cache
def _operation(function: Any, kinds: tuple[Any, ...]) -> tuple[Any, Any]:
    """Return the type of an operator, and its signature for these operands."""
    kind = cpu_target.typing_context.resolve_value_type(function)
    return kind, kind.get_call_type(cpu_target.typing_context, kinds, {})


@cache
def _size_and_alignment(kind: Any) -> tuple[int, int]:
    context = cpu_target.target_context
    layout = context.get_value_type(kind)
    return context.get_abi_sizeof(layout), context.get_abi_alignment(layout)


class _Lower(lowering.Lower):
    """Writes a kernel's LLVM text, reading tuples where the caller left them, without a copy."""

    def init(self) -> None:
        for block in self.blocks.values():  # a `del` only drops a reference
            block.body = [line for line in block.body if not isinstance(line, ir.Del)]
        super().init()
        self._places: dict[str, _Place] = {}
        counts = Counter(
            line.target.name
            for block in self.blocks.values()
            for line in block.find_insts(ir.Assign)
        )
        self._assigned_once = {name for name, count in counts.items() if count == 1}

    def extract_function_arguments(self) -> Any:
        values = super().extract_function_arguments()
        for kind, value in zip(self.fndesc.argtypes, values, strict=True):
            if not _by_address(kind):
                continue
            # LLVM may then move a field's load out of a loop that writes to arrays.
            attributes = value.loaded_from.argument.attributes
            attributes.dereferenceable, attributes.align = _size_and_alignment(kind)
            attributes.add("noalias")
            attributes._known = {**attributes._known, "readonly": False}  # llvmlite lacks it
            attributes.add("readonly")
        return values

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        # A variable has a slot already if a block that reads it was written before this one.
        alias = name in self._assigned_once and name not in self.varmap
        if alias and _by_address(self.typeof(name)) and (place := _place_of(value)):
            self._places[name] = place
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        if name in self._places:
            return self._places[name].load(self.builder)
        return super().loadvar(name)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op == "getattr" and expr.value.name in self._places:
            kind = self.typeof(expr.value.name)
            if expr.attr in kind.fields:
                index = kind.fields.index(expr.attr)
                value = self._places[expr.value.name].field(index).load(self.builder)
                return self.context.cast(self.builder, value, kind[index], resty)
        if expr.op in ("getitem", "static_getitem"):
            index = expr.index if expr.op == "getitem" else expr.index_var
            if index is not None and (address := self._element(expr.value, index)):
                kind = self.typeof(expr.value.name).dtype
                value = self.context.unpack_value(self.builder, kind, address)
                return self.context.cast(self.builder, value, kind, resty)
        return super().lower_expr(resty, expr)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        if address := self._element(array, index):
            kind = self.typeof(array.name).dtype
            stored = self._cast_var(value, signature.args[2])
            stored = self.context.cast(self.builder, stored, signature.args[2], kind)
            self.context.pack_value(self.builder, kind, stored, address)
        else:
            super().lower_setitem(array, index, value, signature)

    def _element(self, array: Any, index: Any) -> Any:
        """Return the address of one element of a contiguous array, or None for other indexing."""
        context, builder = self.context, self.builder
        kind, index_kind = self.typeof(array.name), self.typeof(index.name)
        several = isinstance(index_kind, types.BaseTuple)
        kinds = list(index_kind) if several else [index_kind]
        if not (
            isinstance(kind, types.Array)
            and isinstance(kind.dtype, types.Number | types.Boolean)
            and (kind.layout, kind.aligned, kind.ndim) == ("C", True, len(kinds))
            and all(isinstance(each, types.Integer) for each in kinds)
            and not context.enable_boundscheck
        ):
            return None
        model, view = context.data_model_manager[kind], self.loadvar(array.name)
        shape = cgutils.unpack_tuple(builder, model.get(builder, view, "shape"))
        value = self.loadvar(index.name)
        indices = cgutils.unpack_tuple(builder, value) if several else [value]
        offset = context.get_constant(types.intp, 0)
        for each, i, length in zip(kinds, indices, shape, strict=True):
            i = fix_integer_index(context, builder, each, i, length)
            offset = builder.add(builder.mul(offset, length), i)
        return builder.gep(model.get(builder, view, "data"), [offset])

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        if op in (operator.pow, operator.ipow):  # numba has its own code for constant powers
            return super().lower_binop(resty, expr, op)
        signature = self.fndesc.calltypes[expr]
        operands = tuple(map(self._cast_var, (expr.lhs, expr.rhs), signature.args))
        value = self.context.get_function(*_operation(op, signature.args))(self.builder, operands)
        return self.context.cast(self.builder, value, signature.return_type, resty)


class _InnerLibrary(codegen.JITCodeLibrary):
    """Holds an inner kernel's code, unoptimised, until an `_OuterLibrary` links it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Serve a caller that numba compiles in its own way, and that expects the callees too."""
        module = self._final_module.clone()
        _link_callees(self, module)
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = "linkonce_odr"
        return module


def _link_callees(library: Any, module: Any) -> None:
    """Link into `module` one copy of each function that a library reaches."""
    reached = list(dict.fromkeys(library._linking_libraries))
    for callee in reached:
        if isinstance(callee, _InnerLibrary):
            module.link_in(callee._final_module, preserve=True)
            reached += [
                new for new in dict.fromkeys(callee._linking_libraries) if new not in reached
            ]
    for callee in reached:  # last, since the linker takes from these only what is called already
        if not isinstance(callee, _InnerLibrary):
            module.link_in(callee._get_module_for_linking(), preserve=True)


class _OuterLibrary(codegen.JITCodeLibrary):
    """Turns a kernel and all that it reaches into machine code."""

    _optimize_functions = _InnerLibrary._optimize_functions

    def finalize(self) -> None:
        self._codegen._check_llvm_bugs()
        module = self._final_module
        exported = {function.name for function in module.functions if not function.is_declaration}
        _link_callees(self, module)
        for function in module.functions:
            if not function.is_declaration and function.name not in exported:
                function.linkage = "internal"  # so that LLVM drops it once it is inlined
        self._optimize_final_module()
        module.verify()
        self._finalize_final_module()

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=int(_SETTINGS["OPT"]))
        options.loop_vectorization = _SETTINGS["LOOP_VECTORIZE"]
        options.slp_vectorization = _SETTINGS["SLP_VECTORIZE"]
        options.loop_unrolling = False  # it would take a third of LLVM's time, and gains nothing
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "annealtree_lowering"
    lowering_class = _Lower

    def run_pass(self, state: Any) -> bool:
        context, name = state.targetctx, state.func_id.func_qualname
        if not state.flags.no_compile:
            state.library = _OuterLibrary(context.codegen(), name)
            state.library.enable_object_caching()
            return super().run_pass(state)
        state.library = _InnerLibrary(context.codegen(), name)
        super().run_pass(state)
        # Callers look a kernel up by its Python function, so it needs one, though without code.
        lowered = state.cr
        module = lowered.fndesc.lookup_module()
        handle = _dynfunc.make_function(module, name, "", 0, lowered.env, (state.library,))
        context.insert_user_function(handle, lowered.fndesc, [state.library])
        state.cr = lowered._replace(cfunc=handle)
        return True


class OuterCompiler(compiler.CompilerBase):
    """Compiles a kernel to machine code."""

    def define_pipelines(self) -> list[Any]:
        """Return the usual passes that kernels need, with our lowering in place of numba's."""
        self.state.typingctx = _typing_context()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in _NEEDLESS
        ]
        pipeline.finalize()
        return [pipeline]


class InnerCompiler(OuterCompiler):
    """Compiles a kernel that only other kernels call, as far as LLVM text."""

    def define_pipelines(self) -> list[Any]:
        """Return the same passes, told to make no machine code."""
        self.state.flags.no_compile = True
        return super().define_pipelines()
