#include "tensorkeep/serializers/pytorch/globals.h"

#include <algorithm>
#include <array>
#include <utility>

namespace tensorkeep::pytorch {
namespace {

template <typename T>
using Named = std::pair<std::string_view, T>;

constexpr auto kMakers = std::to_array<Named<Maker>>({
    {"torch._utils._rebuild_tensor", Maker::kTensor},
    {"torch._utils._rebuild_tensor_v2", Maker::kTensorV2},
    {"torch._utils._rebuild_tensor_v3", Maker::kTensorV3},
    {"torch._utils._rebuild_qtensor", Maker::kQuantized},
    {"torch._utils._rebuild_parameter", Maker::kParameter},
    {"torch._utils._rebuild_parameter_with_state", Maker::kParameter},
    {"torch.nn.parameter.Parameter", Maker::kParameter},
    {"torch._utils._rebuild_device_tensor_from_cpu_tensor",
     Maker::kDeviceTensor},
    {"torch._tensor._rebuild_from_type", Maker::kSubclass},
    {"torch._tensor._rebuild_from_type_v2", Maker::kSubclass},
    {"collections.OrderedDict", Maker::kMapping},
    {"collections.Counter", Maker::kMapping},
    {"collections.defaultdict", Maker::kMapping},
    {"torch._utils._rebuild_wrapper_subclass", Maker::kWrapper},
    {"torch._utils._rebuild_sparse_tensor", Maker::kSparse},
    {"torch._utils._rebuild_sparse_csr_tensor", Maker::kSparse},
    {"torch._utils._rebuild_nested_tensor", Maker::kSparse},
    {"torch._utils._rebuild_meta_tensor_no_storage", Maker::kMeta},
    {"torch._utils._rebuild_device_tensor_from_numpy", Maker::kFirst},
    {"torch.jit._pickle.restore_type_tag", Maker::kFirst},
    {"torch.Size", Maker::kFirst},
    {"numpy.core.multiarray._reconstruct", Maker::kNumpyArray},
    {"numpy._core.multiarray._reconstruct", Maker::kNumpyArray},
    {"numpy.core.numeric._frombuffer", Maker::kNumpyArray},
    {"numpy._core.numeric._frombuffer", Maker::kNumpyArray},
    {"jax._src.array._reconstruct_array", Maker::kNumpyArray},
    {"numpy.core.multiarray.scalar", Maker::kNumpyScalar},
    {"numpy._core.multiarray.scalar", Maker::kNumpyScalar},
    {"numpy.dtype", Maker::kTrivia},
    {"torch.device", Maker::kTrivia},
    {"_codecs.encode", Maker::kTrivia},
    {"builtins.bytes", Maker::kTrivia},
    {"builtins.bytearray", Maker::kTrivia},
    {"builtins.complex", Maker::kTrivia},
    {"builtins.set", Maker::kTrivia},
    {"builtins.frozenset", Maker::kTrivia},
});

// Beside those, and torch's dtypes and storages.
constexpr auto kOtherHarmless = std::to_array<std::string_view>({
    "argparse.Namespace",
    "builtins.bool",
    "builtins.dict",
    "builtins.float",
    "builtins.int",
    "builtins.list",
    "builtins.long",
    "builtins.range",
    "builtins.slice",
    "builtins.str",
    "builtins.tuple",
    "builtins.xrange",
    "collections.deque",
    "datetime.date",
    "datetime.datetime",
    "datetime.timedelta",
    "numpy.ndarray",
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
    "pathlib._local.PosixPath",
    "pathlib._local.WindowsPath",
    "torch.Tensor",
    "torch.per_channel_affine",
    "torch.per_tensor_affine",
    "torch.serialization._get_layout",
    "types.SimpleNamespace",
    "torch.distributed.checkpoint.filesystem._StorageInfo",
    "torch.distributed.checkpoint.metadata.BytesStorageMetadata",
    "torch.distributed.checkpoint.metadata.ChunkStorageMetadata",
    "torch.distributed.checkpoint.metadata.Metadata",
    "torch.distributed.checkpoint.metadata.MetadataIndex",
    "torch.distributed.checkpoint.metadata.StorageMeta",
    "torch.distributed.checkpoint.metadata.TensorProperties",
    "torch.distributed.checkpoint.metadata.TensorStorageMetadata",
    "torch.distributed.checkpoint.metadata._MEM_FORMAT_ENCODING",
    "uuid.UUID",
});

constexpr auto kStorages = std::to_array<Named<DType>>({
    {"torch.BoolStorage", DType::kBool},
    {"torch.ByteStorage", DType::kUint8},
    {"torch.CharStorage", DType::kInt8},
    {"torch.ShortStorage", DType::kInt16},
    {"torch.IntStorage", DType::kInt32},
    {"torch.LongStorage", DType::kInt64},
    {"torch.HalfStorage", DType::kFloat16},
    {"torch.BFloat16Storage", DType::kBfloat16},
    {"torch.FloatStorage", DType::kFloat32},
    {"torch.DoubleStorage", DType::kFloat64},
    {"torch.ComplexFloatStorage", DType::kComplex64},
    {"torch.ComplexDoubleStorage", DType::kComplex128},
    {"torch.QUInt8Storage", DType::kUint8},
    {"torch.QInt8Storage", DType::kInt8},
    {"torch.QInt32Storage", DType::kInt32},
    {"torch.storage.UntypedStorage", DType::kUint8},
});

// The dtypes that torch spells differently from us.
constexpr auto kDTypeAliases = std::to_array<Named<DType>>({
    {"torch.float4_e2m1fn_x2", DType::kFloat4E2m1fn},
    {"torch.quint8", DType::kUint8},
    {"torch.qint8", DType::kInt8},
    {"torch.qint32", DType::kInt32},
});

template <typename T, size_t kSize>
std::optional<T> Lookup(const std::array<Named<T>, kSize>& table,
                        std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Named<T>::first);
  if (found == table.end()) return std::nullopt;
  return found->second;
}

}  // namespace

Maker MakerNamed(std::string_view name) {
  return Lookup(kMakers, name).value_or(Maker::kOther);
}

std::optional<DType> DTypeOfStorage(std::string_view name) {
  return Lookup(kStorages, name);
}

std::optional<DType> DTypeNamed(std::string_view name) {
  constexpr std::string_view kPrefix = "torch.";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  for (const DTypeInfo& info : AllDTypes()) {
    const bool plain = info.block_elements == 1 && info.block_bytes > 0;
    if (plain && info.name == name.substr(kPrefix.size())) return info.dtype;
  }
  return Lookup(kDTypeAliases, name);
}

bool IsHarmless(std::string_view name) {
  return Lookup(kMakers, name) || DTypeOfStorage(name) || DTypeNamed(name) ||
         std::ranges::count(kOtherHarmless, name) > 0;
}

}  // namespace tensorkeep::pytorch
