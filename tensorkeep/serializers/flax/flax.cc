#include <memory>
#include <optional>
#include <utility>
#include <vector>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/flax/tree.h"
#include "tensorkeep/serializers/formats.h"

namespace tensorkeep {

namespace flax {
namespace {

// How much a survey asks to see after each large array.
constexpr uint64_t kFlaxWindowBytes = 16 * kKiB;

// Tokens can be told apart without knowing how they nest. This passes over one,
// or over the head of an array, whose size in bytes it then returns.
std::optional<uint64_t> PassToken(Cursor& in) {
  const Token token = ReadToken(in);
  if (IsArray(token)) return ReadArrayHead(in, token).bytes;
  if (token.has_payload()) in.Skip(token.size);
  return std::nullopt;
}

class FlaxSerializer final : public Serializer {
 public:
  // It claims no extension, since msgpack holds any kind of data.
  FormatInfo Info() const override {
    return {.name = "flax",
            .description =
                "A tree of arrays from flax.serialization (.msgpack), or "
                "shards with an index",
            .can_encode = false,
            .shard_extensions = {".msgpack"},
            .index_names_blobs = false};
  }

  Match Recognize(const InputFile& file,
                  std::string_view probe) const override {
    const bool named = HasExtension(file.path, ".msgpack");
    Cursor in(probe);
    if (ReadToken(in).kind != Token::Kind::kMap) return Match::kNo;
    while (in.ok()) {
      if (PassToken(in) && in.ok())
        return named ? Match::kCertain : Match::kLikely;
    }
    return named ? Match::kMaybe : Match::kNo;
  }

  bool Advance(Survey& survey, Excerpts& file,
               DecodeSink& /*sink*/) const override {
    const bool first = survey.bookmark.empty();
    const uint64_t start = first ? 0 : survey.bookmark.front();
    Cursor in(file);
    in.Skip(start);
    uint64_t next = start;
    for (; in.left() > 0; next = in.ok() ? in.offset() : next) {
      const std::optional<uint64_t> bytes = PassToken(in);
      const FileRange elements = in.Skip(bytes.value_or(0));
      if (bytes && in.ok()) survey.CutAround(elements);
    }
    survey.bookmark = {next};
    if (file.TakeMiss() && (first || next > start))
      survey.Want({next, kFlaxWindowBytes}, file.size());
    return true;
  }

  absl::Status Decode(const InputFile& file, Source& bytes,
                      DecodeSink& sink) const override {
    Heap heap(sink);
    Findings findings;
    TK_ASSIGN_OR_RETURN(std::vector<Array> arrays,
                        ReadTree(bytes, StemOf(file.path), findings, heap));
    TK_RETURN_IF_ERROR(findings.Report(arrays.size(), sink));
    for (auto& [spec, ranges] : arrays) {
      TK_RETURN_IF_ERROR(
          ranges.size() == 1
              ? sink.AddInPlace(std::move(spec), ranges.front().offset)
              : sink.AddScattered(std::move(spec), ranges));
    }
    return absl::OkStatus();
  }
};

}  // namespace
}  // namespace flax

std::unique_ptr<Serializer> MakeFlaxSerializer() {
  return std::make_unique<flax::FlaxSerializer>();
}

}  // namespace tensorkeep
