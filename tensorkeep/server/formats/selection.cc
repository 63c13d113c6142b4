#include "tensorkeep/server/formats/selection.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/tensor/box_copy.h"
#include "tensorkeep/tensor/device.h"
#include "tensorkeep/tensor/numbers.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxGlobs = 256;
constexpr int kMaxRows = 16'384;

Box RowOf(Box box, uint64_t row) {
  box.start.front() += row;
  box.shape.front() = 1;
  return box;
}

// Gathers small rows, so that each does not take a piece of its own.
class RowsSource final : public Source {
 public:
  RowsSource(VersionReader& reader, Selected selected, uint64_t row_bytes)
      : reader_(reader),
        selected_(std::move(selected)),
        row_bytes_(row_bytes) {}

  uint64_t size() const override { return row_bytes_ * selected_.rows.size(); }

  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    TK_ASSIGN_OR_RETURN(const Buffer out,
                        HostDevice().Allocate(std::min<uint64_t>(
                            kMaxChunkBytes, size() - offset)));
    for (std::span<char> rest = out.span(); !rest.empty();) {
      const uint64_t row = selected_.rows[offset / row_bytes_];
      const uint64_t start = offset % row_bytes_;
      const size_t count = std::min<uint64_t>(rest.size(), row_bytes_ - start);
      TK_ASSIGN_OR_RETURN(
          const auto source,
          reader_.OpenBlob(*selected_.blob, RowOf(selected_.box, row)));
      TK_RETURN_IF_ERROR(source->ReadInto(start, rest.first(count)));
      rest = rest.subspan(count);
      offset += count;
    }
    return out.bytes();
  }

 private:
  VersionReader& reader_;
  const Selected selected_;
  const uint64_t row_bytes_;
};

// Every row of the box then has the same number of whole bytes.
absl::Status CheckRows(const BlobSpec& spec, const Box& box,
                       const v1::BlobSelector& selector) {
  if (selector.rows_size() > kMaxRows) {
    return Error(Reason::kLimitExceeded, "a selector takes at most {} rows",
                 kMaxRows);
  }
  if (!spec.is_dense() || box.shape.empty())
    return Error(Reason::kInvalidSlice, "{} has no rows", spec.TypeText());
  if (const uint64_t last = std::ranges::max(selector.rows());
      last >= box.shape.front()) {
    return Error(Reason::kInvalidSlice, "row {} is outside {}", last,
                 FormatShape(box.shape));
  }
  Shape shape = box.shape;
  for (const int count : {1, selector.rows_size()}) {
    shape.front() = count;
    if (const auto size = ByteSize(spec.dtype, shape); !size.ok())
      return WithReason(size.status(), Reason::kInvalidSlice);
  }
  return BoxCopy::Plan(spec.dtype, Box::Whole(spec.shape), RowOf(box, 0))
      .status();
}

template <typename T>
void KeepRows(std::vector<T>& values, std::span<const uint64_t> rows) {
  std::vector<T> kept;
  kept.reserve(rows.size());
  for (const uint64_t row : rows) kept.push_back(values[row]);
  values = std::move(kept);
}

absl::StatusOr<const BlobEntry*> FindBlob(const ManifestIndex& indexed,
                                          const SetEntry& set,
                                          const v1::BlobSelector& selector) {
  if (selector.has_name()) return indexed.FindBlob(set, selector.name());
  const std::string ref = Quote(indexed.version().ref());
  if (set.blobs.empty()) {
    return Error(Reason::kBlobNotFound, "{} has no blobs, only files", ref);
  }
  const BlobEntry& first = indexed.manifest().blobs[set.blobs.front()];
  if (set.blobs.size() == 1) return &first;
  return Error(Reason::kInvalidRequest, "{} has {} blobs: name one, such as {}",
               ref, set.blobs.size(), Quote(first.spec.name));
}

absl::StatusOr<Selected> SelectOne(const ManifestIndex& indexed,
                                   const SetEntry& set,
                                   const v1::BlobSelector& selector) {
  TK_ASSIGN_OR_RETURN(const BlobEntry* blob, FindBlob(indexed, set, selector));
  if (selector.slice().empty() && selector.rows().empty())
    return Selected::Whole(*blob);
  const BlobSpec& spec = blob->spec;
  TK_ASSIGN_OR_RETURN(
      Box box,
      About("blob", spec.name, ResolveSlice(SliceOf(selector), spec.shape)));
  TK_RETURN_IF_ERROR(spec.OfBox(box).status());
  if (spec.is_dense()) {
    TK_RETURN_IF_ERROR(
        About("blob", spec.name,
              BoxCopy::Plan(spec.dtype, Box::Whole(spec.shape), box).status()));
  }
  if (!selector.rows().empty())
    TK_RETURN_IF_ERROR(
        About("blob", spec.name, CheckRows(spec, box, selector)));
  return Selected{.blob = blob,
                  .box = std::move(box),
                  .rows = {selector.rows().begin(), selector.rows().end()}};
}

absl::Status CastAll(const ManifestIndex& indexed, std::span<Selected> blobs,
                     const std::string& dtype) {
  if (dtype.empty()) return absl::OkStatus();
  TK_ASSIGN_OR_RETURN(const DType to, ParseCastTarget(dtype));
  for (Selected& selected : blobs) {
    const BlobSpec& spec = selected.blob->spec;
    if (spec.is_tensor() && CanCastFrom(spec.dtype) && spec.dtype != to &&
        !indexed.IsQuantized(*selected.blob)) {
      selected.cast = to;
    }
  }
  return absl::OkStatus();
}

}  // namespace

BlobSpec Selected::Spec() const {
  BlobSpec spec = *blob->spec.OfBox(box);
  if (!rows.empty()) {
    spec.bytes = spec.bytes / spec.shape.front() * rows.size();
    spec.shape.front() = rows.size();
    spec.lod.clear();
    if (auto& q = spec.quantization; q && q->axis == 0) {
      KeepRows(q->scales, rows);
      KeepRows(q->zero_points, rows);
    }
  }
  if (cast) {
    spec.bytes = spec.bytes / NumberBytes(spec.dtype) * NumberBytes(*cast);
    spec.dtype = *cast;
  }
  return spec;
}

absl::StatusOr<std::unique_ptr<Source>> Selected::Open(
    VersionReader& reader) const {
  TK_ASSIGN_OR_RETURN(auto source, reader.OpenBlob(*blob, box));
  if (!rows.empty()) {
    source = std::make_unique<RowsSource>(reader, *this,
                                          source->size() / box.shape.front());
  }
  const DType dtype = blob->spec.dtype;
  return Cast(std::move(source), dtype, cast.value_or(dtype));
}

std::string NoticeOfCast(const ManifestIndex& indexed,
                         std::span<const Selected> blobs,
                         const std::string& dtype) {
  if (dtype.empty()) return "";
  std::vector<std::string> names;
  for (const Selected& selected : blobs) {
    if (indexed.IsQuantized(*selected.blob))
      names.push_back(selected.blob->spec.name);
  }
  if (names.empty()) return "";
  return fmt::format("quantized tensors and their scales are not cast: {}",
                     QuoteList(names));
}

absl::StatusOr<std::vector<Selected>> Select(
    const ManifestIndex& indexed, const SetEntry& set,
    const Selectors& selectors, const std::string& dtype,
    std::span<const std::string> globs) {
  if (globs.size() > kMaxGlobs) {
    return Error(Reason::kLimitExceeded, "a read takes at most {} globs",
                 kMaxGlobs);
  }
  std::vector<Selected> selected;
  for (const v1::BlobSelector& selector : selectors) {
    TK_ASSIGN_OR_RETURN(selected.emplace_back(),
                        SelectOne(indexed, set, selector));
  }
  if (selectors.empty() || !globs.empty()) {
    for (const uint32_t number : set.blobs) {
      const BlobEntry& blob = indexed.manifest().blobs[number];
      const auto matches = [&](const std::string& glob) {
        return GlobMatches(glob, blob.spec.name);
      };
      if (globs.empty() || std::ranges::any_of(globs, matches)) {
        selected.push_back(Selected::Whole(blob));
      }
    }
  }
  TK_RETURN_IF_ERROR(CastAll(indexed, selected, dtype));
  return selected;
}

}  // namespace tensorkeep
