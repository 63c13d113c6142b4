#include "tensorkeep/serializers/pytorch/storages.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/zip/member.h"

namespace tensorkeep::pytorch {
namespace {

// A storage up to this size is read once and held, however many views it has.
constexpr uint64_t kMaxHeldBytes = 64 * kMiB;

bool IsHeld(const zip::Entry& storage) { return storage.size <= kMaxHeldBytes; }

// The bytes that making the tensor writes or reads, whichever are more.
uint64_t WorkOf(const TensorView& tensor) {
  if (LiesInPlace(tensor) || IsHeld(*tensor.storage)) return tensor.spec.bytes;
  // Inflating can only start at the beginning.
  const uint64_t pass =
      tensor.storage->deflated ? tensor.span.end() : tensor.span.size;
  return std::max(tensor.spec.bytes, tensor.view.Passes() * pass);
}

absl::Status CheckWork(std::span<const TensorView> tensors,
                       uint64_t file_size) {
  const uint64_t limit = zip::MaxExpandedBytes(file_size);
  uint64_t work = 0;
  for (const TensorView& tensor : tensors) {
    if (!LiesInPlace(tensor) && !IsHeld(*tensor.storage) &&
        !tensor.view.ReadsForwards()) {
      return Error(Reason::kUnsupportedContent,
                   "tensor {} overlaps itself in a storage above {}; save it "
                   "contiguous()",
                   Quote(tensor.spec.name), FormatBytes(kMaxHeldBytes));
    }
    work += WorkOf(tensor);
    if (work > limit) {
      return Error(
          Reason::kUnsupportedContent,
          "by tensor {}, its views repeat their storages for {}; the limit "
          "for a file of {} is {}",
          Quote(tensor.spec.name), FormatBytes(work), FormatBytes(file_size),
          FormatBytes(limit));
    }
  }
  return absl::OkStatus();
}

// The peak memory, given that one tensor is converted at a time.
uint64_t MemoryOf(std::span<const TensorView> tensors) {
  uint64_t window = 0;
  uint64_t held = 0;
  for (const TensorView& tensor : tensors) {
    if (LiesInPlace(tensor)) continue;
    window = std::max(window, tensor.view.WindowBytes());
    if (IsHeld(*tensor.storage)) held = std::max(held, tensor.storage->size);
  }
  return window + held;
}

// Adds the views of one storage. Like torch.load, it does not check the CRC of
// an uncompressed storage, since torch.save can be told to write none.
absl::Status AddStorageViews(std::span<TensorView*> views, Source& file,
                             DecodeSink& sink) {
  const zip::Entry& storage = *views.front()->storage;
  zip::Member member(file, storage);
  std::optional<MemorySource> held;
  for (TensorView* tensor : views) {
    if (LiesInPlace(*tensor)) {
      TK_RETURN_IF_ERROR(sink.AddInPlace(
          std::move(tensor->spec), storage.data.offset + tensor->span.offset));
      continue;
    }
    if (IsHeld(storage) && !held) {
      TK_ASSIGN_OR_RETURN(std::string bytes,
                          member.ReadString(0, storage.size));
      held.emplace(Bytes(std::move(bytes)));
    }
    TensorSource bytes(held ? static_cast<Source&>(*held) : member, *tensor);
    TK_RETURN_IF_ERROR(sink.AddConverted(std::move(tensor->spec), bytes));
  }
  return member.Finish();
}

}  // namespace

bool LiesInPlace(const TensorView& tensor) {
  return tensor.spec.bytes == 0 ||
         (!tensor.storage->deflated && !tensor.big_endian && !tensor.as_utf8 &&
          tensor.view.IsRowMajor());
}

absl::Status AddTensors(std::vector<TensorView> tensors, Source& file,
                        DecodeSink& sink) {
  TK_RETURN_IF_ERROR(CheckWork(tensors, file.size()));
  TK_RETURN_IF_ERROR(sink.Reserve(MemoryOf(tensors)));

  std::vector<TensorView*> order;
  order.reserve(tensors.size());
  for (TensorView& tensor : tensors) order.push_back(&tensor);
  std::ranges::sort(order, {}, [](const TensorView* tensor) {
    return std::tuple(tensor->storage->data.offset, tensor->span.offset,
                      tensor);
  });
  for (auto first = order.begin(); first != order.end();) {
    const zip::Entry* storage = (*first)->storage;
    const auto last = std::find_if(
        first, order.end(),
        [&](const TensorView* tensor) { return tensor->storage != storage; });
    absl::Status status = AddStorageViews({first, last}, file, sink);
    if (ReasonOf(status) == Reason::kDamagedFile)
      return About("member", storage->name, status);
    if (!status.ok()) return status;
    first = last;
  }
  return absl::OkStatus();
}

}  // namespace tensorkeep::pytorch
