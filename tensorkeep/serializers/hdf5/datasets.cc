#include "tensorkeep/serializers/hdf5/datasets.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/hdf5/attributes.h"
#include "tensorkeep/serializers/hdf5/group.h"
#include "tensorkeep/serializers/hdf5/types.h"
#include "tensorkeep/serializers/npy/header.h"

namespace tensorkeep::hdf5 {
namespace {

constexpr uint64_t kMemoryPerPath = 2 * sizeof(Dataset) + 256;

absl::Status Unsupported(const std::string& why) {
  return MakeError(Reason::kUnsupportedContent, why);
}

absl::StatusOr<FileRange> ParseLayout(const Message& layout) {
  enum Class : uint8_t { kCompact, kContiguous, kChunked };
  Cursor in(layout.data);
  if (in.Byte() < 3) return Unsupported("its layout is from before HDF5 1.6.3");
  const uint8_t layout_class = in.Byte();
  if (layout_class == kChunked) return Unsupported("it is stored in chunks");
  if (layout_class > kChunked)
    return Unsupported("it is a view of other datasets");
  FileRange data;
  if (layout_class == kCompact) {
    data = in.Skip(in.Fixed<uint16_t>());
    data.offset += layout.address;
  } else {
    data = {in.Fixed<uint64_t>(), in.Fixed<uint64_t>()};
  }
  if (!in.ok()) return Malformed("layout");
  return data;
}

// Goes from one object to the next in the order of the file, which reads the
// fewest chunks.
class Walker {
 public:
  Walker(File& file, Findings& findings)
      : file_(file), findings_(findings), attributes_(file) {}

  absl::StatusOr<std::vector<Dataset>> Run() && {
    TK_ASSIGN_OR_RETURN(root_, file_.FindRoot());
    for (waiting_.emplace(root_, ""); !waiting_.empty();) {
      const auto next = waiting_.extract(waiting_.begin());
      const std::string& path = next.mapped();
      TK_RETURN_IF_ERROR(file_.UnlessSurveying(
          About("object", "/" + path, Visit(next.key(), path))));
    }
    std::ranges::sort(found_, {}, [](const Dataset& one) {
      return std::tie(one.offset, one.spec.name);
    });
    MakeNamesDistinct(found_);
    return std::move(found_);
  }

 private:
  absl::Status Visit(uint64_t address, const std::string& path) {
    if (groups_.contains(address)) return absl::OkStatus();
    TK_ASSIGN_OR_RETURN(const Object object, ReadObject(file_, address));
    if (object.Find(Message::Type::kLayout) != nullptr)
      return findings_.SkipIfUnsupported(path, AddDataset(object, path));
    groups_.insert(address);
    TK_ASSIGN_OR_RETURN(const std::vector<Link> links,
                        ReadLinks(file_, object));
    for (const Link& link : links) {
      std::string child = address == root_ ? link.name : path + "/" + link.name;
      if (child.size() > kMaxBlobNameBytes) {
        findings_.Skip(child, "its name is too long");
      } else if (link.address == kNoAddress) {
        findings_.Skip(child, "it is a link to another file");
      } else {
        TK_RETURN_IF_ERROR(
            file_.heap().Take(kMemoryPerPath + 3 * child.size()));
        waiting_.emplace(link.address, std::move(child));
      }
    }
    if (address != root_) return absl::OkStatus();
    TK_ASSIGN_OR_RETURN(const Metadata texts, attributes_.Of(object));
    for (const auto& [name, text] : texts) findings_.AddValue(name, text);
    return absl::OkStatus();
  }

  absl::Status AddDataset(const Object& object, const std::string& path) {
    const Message* type_message = object.Find(Message::Type::kDatatype);
    const Message* space = object.Find(Message::Type::kDataspace);
    if (type_message == nullptr || space == nullptr) return Malformed("header");
    if (type_message->shared || space->shared)
      return Unsupported("its type or shape is shared");
    TK_ASSIGN_OR_RETURN(const Datatype type, ParseDatatype(type_message->data));
    if (type.kind == Datatype::Kind::kFixedText ||
        type.kind == Datatype::Kind::kVariableText) {
      findings_.SkipText(path);
      return absl::OkStatus();
    }
    if (object.Find(Message::Type::kExternalFiles) != nullptr)
      return Unsupported("its values are in another file");
    TK_RETURN_IF_ERROR(CheckFoundName(path));

    BlobSpec spec{.name = path};
    TK_ASSIGN_OR_RETURN(spec.dtype, DTypeOfDataset(object, type));
    TK_ASSIGN_OR_RETURN(spec.shape, ParseDataspace(space->data));
    TK_ASSIGN_OR_RETURN(const FileRange data,
                        ParseLayout(*object.Find(Message::Type::kLayout)));
    if (data.offset == kNoAddress && data.size > 0)
      return Unsupported("it was never written");
    TK_ASSIGN_OR_RETURN(spec.bytes,
                        OrDamaged(ByteSize(spec.dtype, spec.shape)));
    const uint64_t offset = spec.bytes == 0 ? 0 : data.offset;
    if (data.size != spec.bytes || offset > file_.size() ||
        spec.bytes > file_.size() - offset) {
      return Error(Reason::kDamagedFile,
                   "{} does not fit the {} bytes at offset {}", spec.TypeText(),
                   data.size, offset);
    }
    TK_RETURN_IF_ERROR(CheckDecoded(spec));
    found_.push_back({std::move(spec), offset, type.big_endian});
    return absl::OkStatus();
  }

  // Keras writes bfloat16 as opaque bytes, and says so in an attribute.
  absl::StatusOr<DType> DTypeOfDataset(const Object& object,
                                       const Datatype& type) {
    if (type.kind == Datatype::Kind::kNumber) return type.dtype;
    TK_ASSIGN_OR_RETURN(Metadata texts, attributes_.Of(object));
    const std::optional<DType> dtype = npy::DTypeOfName(texts["dtype"]);
    if (dtype && InfoOf(*dtype).block_bytes == type.bytes) return *dtype;
    return Unsupported("it does not say what its bytes are");
  }

  File& file_;
  Findings& findings_;
  TextAttributes attributes_;
  uint64_t root_ = 0;
  std::multimap<uint64_t, std::string> waiting_;  // Paths by address.
  std::set<uint64_t> groups_;  // Each is entered once, by whatever path.
  std::vector<Dataset> found_;
};

}  // namespace

absl::StatusOr<std::vector<Dataset>> FindDatasets(File& file,
                                                  Findings& findings) {
  return Walker(file, findings).Run();
}

}  // namespace tensorkeep::hdf5
