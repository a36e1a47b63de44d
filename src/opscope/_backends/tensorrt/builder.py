"""Builds a serialised engine, which TensorRT calls a plan, from ONNX."""

import os
from typing import Any

from opscope._backends.model_file import ModelFile
from opscope._backends.tensorrt.cuda import Device, failure
from opscope._backends.tensorrt.options import Options
from opscope._backends.tensorrt.progress import Progress
from opscope._backends.tensorrt.runtime import logged_errors, logger_for, quoted, runtime_name
from opscope._backends.tensorrt.shapes import add_profile
from opscope._errors import OpscopeError, UsageError
from opscope._words import counted, printable


def _parser_error(model: ModelFile, parser: Any, logged: list[str]) -> OpscopeError:
    errors = [parser.get_error(index) for index in range(parser.num_errors)]
    at_nodes = [error for error in errors if error.node_operator()]
    if not at_nodes:
        cause = quoted([error.desc() for error in errors] or logged)
        return OpscopeError(
            f"TensorRT cannot parse {model}: {cause}. Try the backend 'onnxruntime'"
        )
    first = at_nodes[0]
    node = repr(first.node_name()) if first.node_name() else f"number {first.node()}"
    cause = first.code().name.lower().replace("_", " ")
    # For an unsupported operator, the parser's whole description is "false".
    if first.desc() != "false":
        cause += f": {quoted([first.desc()])}"
    more = f", and {counted(len(at_nodes) - 1, 'more error')}" if at_nodes[1:] else ""
    return OpscopeError(
        f"TensorRT cannot parse {model}: node {node} ({printable(first.node_operator())}): "
        f"{cause}{more}. Export it without that node, give a plugin for it in the option "
        "'plugins', or use the backend 'onnxruntime'"
    )


def _configure(trt: Any, config: Any, options: Options, device: Device) -> None:
    # Without this, a layer has no type and does not name its ONNX nodes.
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    if options.precision is not None:
        if not hasattr(trt.BuilderFlag, options.precision.upper()):
            raise UsageError(
                f"{runtime_name(trt)} {trt.__version__} takes precision from the model's own "
                f"types: convert the model to {options.precision}, and leave 'precision' out"
            )
        config.set_flag(getattr(trt.BuilderFlag, options.precision.upper()))
    if options.tf32 is False:
        config.clear_flag(trt.BuilderFlag.TF32)
    if options.workspace_bytes is not None:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace_bytes)
    if options.optimization_level is not None:
        config.builder_optimization_level = options.optimization_level
    if hasattr(trt, "ComputeCapability"):  # By default, TensorRT-RTX builds for many GPUs at once.
        name = "SM{}{}".format(*device.compute_capability)
        config.num_compute_capabilities = 1
        config.set_compute_capability(
            getattr(trt.ComputeCapability, name, trt.ComputeCapability.CURRENT), 0
        )


def build_plan(
    trt: Any, model: ModelFile, content: bytes, options: Options, device: Device, progress: Progress
) -> memoryview:
    with logged_errors() as errors:
        try:
            builder = trt.Builder(logger_for(trt))
        except TypeError:  # The bindings raise this for a null pointer.
            raise failure("start TensorRT's builder", errors, "Check the driver") from None
        config = builder.create_builder_config()
        _configure(trt, config, options, device)
        config.progress_monitor = progress.monitor(trt)

        strongly_typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = builder.create_network(0 if options.precision else strongly_typed)
        # The parser owns the weights, so it must stay alive until the build ends.
        parser = trt.OnnxParser(network, logger_for(trt))
        path = os.fsencode(model.source) if isinstance(model.source, str) else None
        if not parser.parse(content, path):
            raise _parser_error(model, parser, errors)
        add_profile(builder, network, config, options)

        plan = builder.build_serialized_network(network, config)
        if plan is None:
            advice = "Check 'shapes' and 'workspace_bytes', or use the backend 'onnxruntime'"
            raise failure(f"build an engine from {model}", errors, advice)
    return memoryview(plan).cast("B")
