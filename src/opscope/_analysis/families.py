"""Assigns each operator a family: a kind of work that has the same name on every runtime."""

import functools
import re

from opscope._profile.operator import Operator, host_ns_of
from opscope._profile.operator_names import is_compiled_subgraph

OTHER = "other"

# The operator types of each family. Types are in lower case and without underscores, so `MatMul`,
# `MATMUL` and `mat_mul` are the same type. The order of the families matters: a fused layer gets
# the first family that any of its parts belongs to.
_TYPES = {
    "attention": """attention multiheadattention groupqueryattention decoderattention
        decodermaskedmultiheadattention packedattention packedmultiheadattention pagedattention
        longformerattention sparseattention scaleddotproductattention mha fmha""",
    "recurrent": """lstm gru rnn rnnv2 attnlstm unidirectionalsequencelstm
        unidirectionalsequencernn bidirectionalsequencelstm bidirectionalsequencernn svdf""",
    "matrix multiply": """matmul gemm einsum matmulinteger matmulinteger16 matmulintegertofloat
        matmulnbits matmulbnb4 transposematmul gemmfastgelu gemmfloat8 fullyconnected batchmatmul
        batchmatrixmultiply matrixmultiply gemmmatrixmultiply dotgeneral fc""",
    "convolution": """conv convinteger convtranspose convtransposewithdynamicpads deformconv
        conv2d conv3d depthwiseconv2d transposeconv conv3dtranspose convolution convolution2d
        depthwiseconvolution2d deconvolution deconvolution2d deconvolutionv2 convact convactpool
        gemmconvolution gemmdeconvolution flattenconvolution jitconv correlation
        convolution2dtransposebias""",
    "pooling": """maxpool averagepool lppool globalaveragepool globalmaxpool globallppool
        maxunpool maxpoolwithmask maxpool2d averagepool2d l2pool2d pooling tiledpooling maxpooling
        averagepooling globalaveragepooling argmaxpooling unpooling avgpool""",
    "normalisation": """batchnormalization instancenormalization layernormalization
        groupnormalization rmsnormalization lpnormalization meanvariancenormalization lrn
        simplifiedlayernormalization embedlayernormalization groupnorm l2normalization
        localresponsenormalization normalization""",
    "softmax": "softmax logsoftmax hardmax softmaxv2 raggedsoftmax",
    "reduction": """reducesum reducemean reducemax reducemin reduceprod reducel1 reducel2
        reducelogsum reducelogsumexp reducesumsquare reduceany reduceall reduce mean argmax argmin
        cumsum cumulative topk topkv2 segmentsum""",
    "resize": "resize upsample gridsample resizebilinear resizenearestneighbor roialign",
    "elementwise": """add addn sub mul div pow mod neg abs sign sqrt rsqrt square reciprocal exp
        log sin cos tan erf floor ceil round min max minimum maximum floordiv floormod
        squareddifference equal notequal less lessequal lessorequal greater greaterequal
        greaterorequal and or not xor logicaland logicalor logicalnot where select selectv2 isnan
        isinf subtract multiply divide negate squareroot binaryelementwise
        unaryelementwise elementwise pointwise pointwisev2 unary scale""",
    "activation": """relu relu6 relun1to1 relu0to1 leakyrelu prelu thresholdedrelu elu selu celu
        gelu fastgelu quickgelu splitgelu sigmoid logistic hardsigmoid hardswish
        swish mish tanh softplus softsign clip clamp activation parametricrelu""",
    "quantisation": """quantizelinear dequantizelinear dynamicquantizelinear quantize dequantize
        fakequant convert""",
    "cast": "cast castlike bitcast",
    "indexing": """gather gathernd gatherelements gatherblockquantized scatter scatternd
        scatterelements embeddinglookup slice stridedslice concat concatenation
        concatenate split splitv evensplit pack unpack pad padv2 padding mirrorpad constantpad
        tile expand broadcastto onehot reversev2 reversesequence dynamicupdateslice trilu
        compress nonzero""",
    "layout": """transpose reorderinput reorderoutput reformat shuffle copy reshape flatten
        squeeze unsqueeze expanddims depthtospace spacetodepth batchtospacend spacetobatchnd
        identity noop memcpy memcpyfromhost memcpytohost""",
    "shape": """shape size rank range constant constantofshape fill zeroslike broadcastargs
        shapecall""",
    "control flow": "if loop scan while callonce sequencemap",
    "partition": "delegate myelin foreignnode",
}
_FAMILY_OF = {name: family for family, names in _TYPES.items() for name in names.split()}
_PRECEDENCE = {family: at for at, family in enumerate([*_TYPES, OTHER])}

# Prefixes that name a variant of a type, as in FusedConv, QLinearAdd and CaskPooling.
_VARIANT = re.compile(
    "fused|nhwc|nchwc|qlinear|qordered|dynamicquantize|q|bias|skip|stablehlo|static"
    "|cask|cudnn|cublas|cuda"
)
# XNNPACK appends a layout and a kernel to a type, as in `Convolution (NHWC, F32) IGEMM`.
_DETAILS = re.compile(r"\(.*| (?:ND|2D)\b.*", re.DOTALL)

_INSERTED_COPY = re.compile("Reformatting CopyNode |(?:un)?squeeze_|reshape_|copied_")
_BETWEEN_PARTS = re.compile(r" \+ | \|\| |PWN\(|, ")
# Finds the type in a node name that a model exporter generated, such as `Conv_12`, `/block/Conv_1`,
# `node_Conv_3` or `(Unnamed Layer* 3) [Scale]`.
_TYPE_IN_NAME = re.compile(r"(?:^|/|^node_|\[)([A-Z][A-Za-z0-9]*)(?:_\d+|\])?$")
_GENERATED_KERNEL = re.compile(r"__myl_([A-Za-z]+)")


def family(operator: Operator) -> str:
    if is_compiled_subgraph(operator):
        return "partition"
    by_type = _family_of_type(operator.op_type or "")
    if not is_tensorrt_layer(operator):
        return by_type
    # A TensorRT layer's type is often unknown, or is the name of a kernel: a Gemm may run as a
    # CaskConvolution. So the layer's name and sources are searched for types too.
    if _INSERTED_COPY.match(operator.name):
        return "layout"
    if operator.name.startswith("{ForeignNode["):
        return "partition"
    parts = (*layer_parts(operator.name), *operator.sources)
    types = [found[1] for part in parts if (found := _TYPE_IN_NAME.search(part))]
    if kernel := _GENERATED_KERNEL.match(operator.name):
        types += re.findall("[A-Z][a-z]+", kernel[1])
    best = min([by_type, *map(_family_of_type, types)], key=_PRECEDENCE.__getitem__)
    return "elementwise" if best == OTHER and (kernel or "PWN(" in operator.name) else best


def is_tensorrt_layer(operator: Operator) -> bool:
    is_on_device = operator.timed_on == "device" and host_ns_of(operator) is None
    return is_on_device and operator.placement in ("TensorRT", None)


def layer_parts(name: str) -> list[str]:
    """Return the nodes that are listed in a TensorRT layer's name, such as `a + PWN(b, c)`."""
    # An inserted copy is named after a neighbouring node, but does none of that node's work.
    if _INSERTED_COPY.match(name):
        return []
    return [part.rstrip(")") for part in _BETWEEN_PARTS.split(name) if part]


@functools.lru_cache(maxsize=1024)
def plain_type(op_type: str) -> str:
    """Normalise an operator type to the spelling of `_TYPES`.

    Variant prefixes are removed only if what remains is a known type.
    """
    name = re.sub("[^a-z0-9]", "", _DETAILS.sub("", op_type).rpartition(".")[2].lower())
    base = name
    while base not in _FAMILY_OF and (variant := _VARIANT.match(base)):
        base = base[variant.end() :]
    return base if base in _FAMILY_OF else name


def _family_of_type(op_type: str) -> str:
    if op_type == "SUM":  # TFLite's `SUM` reduces one tensor, but ONNX's `Sum` adds several.
        return "reduction"
    if op_type in ("Sum", "Mean"):
        return "elementwise"
    name = plain_type(op_type)
    if "delegate" in name or name.startswith(("trtkernel", "epcontext")):
        return "partition"
    return _FAMILY_OF.get(name, OTHER)
