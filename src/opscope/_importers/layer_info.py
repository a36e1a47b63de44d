"""Reads trtexec's --exportLayerInfo file, which adds types, inputs and sources to a profile."""

import dataclasses
import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from opscope._descriptors import TENSORRT
from opscope._errors import UsageError
from opscope._importers.building import check_limits
from opscope._importers.source import Source, plain_name
from opscope._profile.data import ProfileData
from opscope._profile.layer_metadata import layer_tensor, onnx_sources
from opscope._profile.operator import Operator
from opscope._profile.tensor_bytes import total_bytes
from opscope._profile.tensor_spec import TensorSpec
from opscope._storage.json_values import Integer
from opscope._words import counted, text_of, well_formed

LAYERS = re.compile(rb'"Layers"\s*:\s*\[')

_RAW_TEXT = re.compile(r'^(\s*"(?:Name|Metadata)": )"(.*)"(?=,?\r?$)', re.MULTILINE)


class _Tensor(msgspec.Struct, rename="pascal"):
    name: str = ""
    dimensions: tuple[Integer, ...] | None = None
    datatype: str = ""
    in_words: str = msgspec.field(default="", name="Format/Datatype")

    def spec(self) -> TensorSpec:
        return layer_tensor(self.name, self.datatype or self.in_words, self.dimensions)


class _Layer(msgspec.Struct, rename="pascal"):
    name: str
    layer_type: str | None = None
    inputs: tuple[_Tensor, ...] = ()
    outputs: tuple[_Tensor, ...] = ()
    metadata: str = ""


class _Engine(msgspec.Struct, rename="pascal"):
    # Only names, unless the engine was built with --profilingVerbosity=detailed.
    layers: list[str | _Layer]


class LayerInfo:
    def __init__(self, source: Source, content: bytes) -> None:
        self._source = source
        if not LAYERS.search(content):
            raise UsageError(
                f'{source.name} is not layer info, as it has no "Layers"; give the file that '
                "trtexec's --exportLayerInfo wrote"
            )
        try:
            entries = msgspec.convert(_parsed(text_of(content)), _Engine, strict=False).layers
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            raise source.damaged(error) from error
        layers = (_Layer(entry) if isinstance(entry, str) else entry for entry in entries)
        self._layers = {plain_name(layer.name): (at, layer) for at, layer in enumerate(layers)}

    def best_described(self, profiles: Sequence[ProfileData]) -> list[ProfileData]:
        """Return the profiles whose layer names best match this file's layer names.

        Any overlap is not enough, because different engines of one model share many layer names.
        """
        likeness = {}
        for profile in profiles:
            names = {each.name for each in profile.operators}
            shared = len(names & self._layers.keys())
            if profile.backend == TENSORRT.name and 2 * shared > len(names):
                likeness[profile] = shared / len(names | self._layers.keys())
        if not likeness:
            names_given = " or ".join(each.model.name for each in profiles) or "another profile"
            raise UsageError(
                f"{self._source.name} does not describe the layers of {names_given}; give the "
                "--exportProfile and --exportLayerInfo files of one engine"
            )
        return [each for each in likeness if likeness[each] == max(likeness.values())]

    def added_to(self, profile: ProfileData) -> ProfileData:
        if missing := [each.name for each in profile.operators if each.name not in self._layers]:
            self._source.warn(
                f"lacks {counted(len(missing), 'layer')} of {profile.model.name}, such as "
                f"{missing[0]!r}, so it may be of another engine"
            )
        if not any(layer.layer_type for _, layer in self._layers.values()):
            self._source.warn("has only names; build the engine with --profilingVerbosity=detailed")
        operators = tuple(map(self._with_layer_info, profile.operators))
        check_limits(self._source, operators)
        return dataclasses.replace(profile, operators=operators)

    def _with_layer_info(self, operator: Operator) -> Operator:
        if operator.name not in self._layers:
            return operator
        position, layer = self._layers[operator.name]
        outputs = tuple(map(_Tensor.spec, layer.outputs))
        return dataclasses.replace(
            operator,
            index=position,
            op_type=well_formed(layer.layer_type) if layer.layer_type else operator.op_type,
            inputs=tuple(map(_Tensor.spec, layer.inputs)),
            outputs=outputs,
            output_bytes=total_bytes(outputs),
            sources=onnx_sources(well_formed(layer.metadata)),
        )


def _parsed(text: str) -> Any:
    # `strict=False`, because the metadata uses control characters as separators.
    try:
        return json.loads(text, strict=False)
    except ValueError:  # Some versions of TensorRT do not escape names.
        escaped = _RAW_TEXT.sub(lambda found: found[1] + json.dumps(found[2]), text)
        return json.loads(escaped, strict=False)
