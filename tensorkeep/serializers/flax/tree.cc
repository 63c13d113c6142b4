#include "tensorkeep/serializers/flax/tree.h"

#include <algorithm>
#include <optional>
#include <utility>
#include "absl/functional/function_ref.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/npy/header.h"

namespace tensorkeep::flax {
namespace {

constexpr int8_t kArrayExtension = 1;
constexpr int8_t kComplexExtension = 2;
constexpr int8_t kScalarExtension = 3;
constexpr std::string_view kSplitMark = "__msgpack_chunked_array__";

constexpr int kMaxTreeDepth = 100;
constexpr uint64_t kMaxTextBytes = 8 * kKiB;
constexpr uint64_t kMemoryPerLeaf = 2 * sizeof(Array) + 256;

Token Expect(Cursor& in, Token::Kind kind) {
  const uint64_t offset = in.offset();
  Token token = ReadToken(in);
  if (token.kind == kind) return token;
  in.Fail(Error(Reason::kDamagedFile, "an array is malformed at offset {}",
                offset));
  return {};
}

// A longer text is cut, but stays too long to be a name or metadata.
std::string ReadText(Cursor& in, uint64_t size) {
  std::string text = in.String(std::min(size, kMaxTextBytes));
  in.Skip(size - std::min(size, kMaxTextBytes));
  return text;
}

absl::StatusOr<BlobSpec> SpecOf(std::string_view name, const ArrayHead& head) {
  const std::optional<DType> dtype = npy::DTypeOfName(head.dtype);
  if (!dtype)
    return Error(Reason::kUnsupportedContent, "no tensor has NumPy's dtype {}",
                 Quote(head.dtype));
  TK_RETURN_IF_ERROR(CheckFoundName(name));
  BlobSpec spec{.name = std::string(name),
                .bytes = head.bytes,
                .dtype = *dtype,
                .shape = head.shape};
  TK_RETURN_IF_ERROR(CheckDecoded(spec));
  return spec;
}

// Failures go to the cursor, which ends the walk.
class TreeReader {
 public:
  TreeReader(Source& file, Findings& findings, Heap& heap)
      : in_(file), findings_(findings), heap_(heap) {}

  absl::StatusOr<std::vector<Array>> Run(std::string_view lone_name) && {
    lone_name_ = lone_name;
    ReadValue(0);
    TK_RETURN_IF_ERROR(in_.status());
    if (in_.left() > 0)
      return Error(Reason::kUnsupportedContent,
                   "{} bytes follow its first value", in_.left());
    MakeNamesDistinct(arrays_);
    return std::move(arrays_);
  }

 private:
  // Of the value in hand.
  std::string_view name() const {
    return path_.empty() ? lone_name_ : std::string_view(path_).substr(1);
  }

  void ReadValue(int depth) {
    const Token token = ReadToken(in_);
    if (IsArray(token)) {
      const ArrayHead head = ReadArrayHead(in_, token);
      return Add(head, {in_.Skip(head.bytes)});
    }
    switch (token.kind) {
      case Token::Kind::kArray:
      case Token::Kind::kMap:
        return ReadChildren(token, depth + 1);
      case Token::Kind::kString:
        return AddValue(ReadText(in_, token.size));
      case Token::Kind::kScalar:
      case Token::Kind::kCount:
        return AddValue(token.text);
      case Token::Kind::kExtension:
        if (token.extension != kComplexExtension)
          findings_.Skip(
              name(), fmt::format("msgpack's extension {}", token.extension));
        [[fallthrough]];
      case Token::Kind::kBinary:
      case Token::Kind::kNil:
        in_.Skip(token.size);
    }
  }

  void ReadChildren(const Token& parent, int depth) {
    if (depth > kMaxTreeDepth)
      in_.Fail(Error(Reason::kDamagedFile, "it is nested more than {} deep",
                     kMaxTreeDepth));
    const size_t length = path_.size();
    for (uint64_t i = 0; i < parent.size && in_.ok(); ++i) {
      const std::string key =
          parent.kind == Token::Kind::kMap ? ReadKey() : std::to_string(i);
      if (i == 0 && parent.size == 3 && key == kSplitMark)
        return ReadSplitArray();
      path_.append(".").append(key);
      ReadValue(depth);
      path_.resize(length);
    }
  }

  std::string ReadKey() {
    const Token token = ReadToken(in_);
    if (token.kind == Token::Kind::kString) return ReadText(in_, token.size);
    if (token.text.empty())
      in_.Fail(Error(Reason::kUnsupportedContent,
                     "a key before offset {} is neither text nor a number",
                     in_.offset()));
    return token.text;
  }

  // The value of `key` is a tuple, written as a map from "0", "1" and so on.
  void ReadTuple(std::string_view key, absl::FunctionRef<void()> read_item) {
    const auto expect_key = [&](std::string_view wanted) {
      if (ReadKey() != wanted)
        in_.Fail(Error(Reason::kUnsupportedContent,
                       "{} is split in a way that is not known",
                       Quote(name())));
    };
    expect_key(key);
    const uint64_t count = Expect(in_, Token::Kind::kMap).size;
    for (uint64_t i = 0; i < count && in_.ok(); ++i) {
      in_.Fail(heap_.Take(4 * sizeof(FileRange)));
      expect_key(std::to_string(i));
      read_item();
    }
  }

  void ReadSplitArray() {
    Expect(in_, Token::Kind::kScalar);
    ArrayHead whole;
    std::vector<FileRange> ranges;
    ReadTuple("shape", [&] {
      whole.shape.push_back(Expect(in_, Token::Kind::kCount).size);
    });
    ReadTuple("chunks", [&] {
      const ArrayHead part =
          ReadArrayHead(in_, Expect(in_, Token::Kind::kExtension));
      if (!ranges.empty() && part.dtype != whole.dtype)
        in_.Fail(Error(Reason::kDamagedFile, "the parts of {} differ in dtype",
                       Quote(name())));
      whole.dtype = part.dtype;
      whole.bytes += ranges.emplace_back(in_.Skip(part.bytes)).size;
    });
    Add(whole, std::move(ranges));
  }

  void Add(const ArrayHead& head, std::vector<FileRange> ranges) {
    if (!in_.ok()) return;
    absl::StatusOr<BlobSpec> spec = SpecOf(name(), head);
    if (!spec.ok())
      return in_.Fail(About(
          "array", name(), findings_.SkipIfUnsupported(name(), spec.status())));
    in_.Fail(heap_.Take(kMemoryPerLeaf + 3 * name().size() +
                        2 * head.shape.size() * sizeof(uint64_t)));
    arrays_.push_back({*std::move(spec), std::move(ranges)});
  }

  void AddValue(std::string_view text) {
    if (findings_.wants_values()) findings_.AddValue(std::string(name()), text);
  }

  Cursor in_;
  Findings& findings_;
  Heap& heap_;
  std::string_view lone_name_;
  std::string path_;  // Each key comes after a dot.
  std::vector<Array> arrays_;
};

}  // namespace

bool IsArray(const Token& token) {
  return token.kind == Token::Kind::kExtension &&
         (token.extension == kArrayExtension ||
          token.extension == kScalarExtension);
}

// It is msgpack in turn: [shape, dtype, elements].
ArrayHead ReadArrayHead(Cursor& in, const Token& token) {
  const uint64_t start = in.offset();
  const uint64_t field_count = Expect(in, Token::Kind::kArray).size;
  const uint64_t rank = Expect(in, Token::Kind::kArray).size;
  ArrayHead head;
  while (head.shape.size() < std::min<uint64_t>(rank, kMaxRank))
    head.shape.push_back(Expect(in, Token::Kind::kCount).size);
  head.dtype = ReadText(in, Expect(in, Token::Kind::kString).size);
  head.bytes = Expect(in, Token::Kind::kBinary).size;
  if (field_count != 3 || in.offset() + head.bytes != start + token.size) {
    in.Fail(Error(Reason::kDamagedFile, "an array is malformed at offset {}",
                  start));
  }
  return head;
}

absl::StatusOr<std::vector<Array>> ReadTree(Source& file,
                                            std::string_view lone_name,
                                            Findings& findings, Heap& heap) {
  return TreeReader(file, findings, heap).Run(lone_name);
}

}  // namespace tensorkeep::flax
