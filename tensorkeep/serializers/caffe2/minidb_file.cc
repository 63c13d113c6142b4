// caffe2.minidb: Caffe2's own database, as a checkpoint or as a data set.

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/caffe2/blob_types.h"
#include "tensorkeep/serializers/caffe2/blobs.h"
#include "tensorkeep/serializers/caffe2/data_set.h"
#include "tensorkeep/serializers/caffe2/recognize.h"
#include "tensorkeep/serializers/caffe2/records.h"
#include "tensorkeep/serializers/formats.h"
#include "tensorkeep/serializers/proto/bulk_finder.h"
#include "tensorkeep/serializers/proto/wire.h"

namespace tensorkeep {

namespace caffe2 {
namespace {

constexpr std::string_view kChunkMark = "#%";
constexpr std::string_view kDataSetVariant = "dataset";

// Until 2017, every chunk had the name of its blob as its key.
constexpr std::string_view kPlainKeysVariant = "plain-keys";

std::string NameInKey(const std::string& key) {
  return key.substr(0, key.find(kChunkMark));
}

// A minidb does not state the type of its values, so the first record decides:
// TensorProtos means a data set, and BlobProto a checkpoint.
absl::StatusOr<bool> IsDataSet(Source& file) {
  bool has_list = false;
  bool has_blob = false;
  bool is_empty = true;
  absl::Status read;
  const absl::Status status = ForEachRecord(file, [&](const Record& record) {
    is_empty = false;
    Cursor in(file, record.value);
    while (in.left() > 0) {
      const proto::Tag tag = proto::ReadTag(in);
      proto::SkipValue(in, tag.type);
      if (tag.type != proto::WireType::kLength) continue;
      has_list = has_list || tag.field == TensorProtos::kProtosFieldNumber;
      has_blob = has_blob || tag.field == BlobProto::kTypeFieldNumber ||
                 tag.field == BlobProto::kTensorFieldNumber;
    }
    // Leave damage for the decoder to report. The error that is returned only
    // stops the walk after this first record.
    read = ReasonOf(in.status()) == Reason::kDamagedFile ? absl::OkStatus()
                                                         : in.status();
    return absl::CancelledError();
  });
  TK_RETURN_IF_ERROR(is_empty ? status : read);
  if (is_empty || has_blob || has_list) return has_list && !has_blob;
  return Error(Reason::kUnsupportedContent,
               "its values are neither BlobProto nor TensorProtos");
}

absl::Status DecodeCheckpoint(Decoding& decoding) {
  BlobGatherer blobs(decoding, /*keep_unknown=*/true);
  BlobProto message;
  bool plain_keys = false;
  TK_RETURN_IF_ERROR(ForEachRecord(decoding.file(), [&](const Record& record) {
    TK_RETURN_IF_ERROR(About("record", record.key,
                             decoding.reader().Read(record.value, message)));
    const std::string name = NameInKey(record.key);
    plain_keys =
        plain_keys || (name == record.key && message.type() == kTensorType);
    return blobs.Add(name, message, record.whole);
  }));
  TK_RETURN_IF_ERROR(blobs.Finish());
  return decoding.Finish(plain_keys ? kPlainKeysVariant : "");
}

// A large tensor lies in many records, mostly in order. The cuts in each follow
// from the tensor's start, so that only a chunk that spans two is cut again.
void SurveyRecords(Survey& survey, Excerpts& file) {
  survey.bookmark.resize(2);
  uint64_t& next = survey.bookmark[0];
  uint64_t& tensor_bytes = survey.bookmark[1];
  const size_t known = survey.cuts.size();
  // The commit reports damage.
  ForEachRecord(
      file,
      [&](const Record& record) {
        proto::BulkFinder finder(file, *BlobProto::descriptor(), record.value);
        const std::optional<FileRange> values = finder.Next();
        // The next round begins with this record again, unless its values lie
        // deep within it.
        if (!values &&
            finder.offset() <
                std::min(record.value.end(), record.value.offset + 8 * kKiB))
          return absl::CancelledError();
        next = record.whole.end();
        if (!values) return absl::OkStatus();
        if (record.key == NameInKey(record.key) ||
            record.key.ends_with(std::string(kChunkMark) + '0'))
          tensor_bytes = 0;
        survey.Cut(values->offset);
        survey.Cut(std::min(values->end(),
                            values->offset + -tensor_bytes % kMaxChunkBytes));
        survey.Cut(values->end());
        tensor_bytes += values->size;
        return absl::OkStatus();
      },
      next)
      .IgnoreError();
  proto::WantMore(survey, file, next, survey.cuts.size() > known);
}

// Checks that a blob of raw records holds only records whose keys give its
// name, since a client may have made or renamed it.
absl::Status CheckOwnRecords(BlobReader& blobs, size_t blob) {
  const BlobSpec& spec = blobs.specs()[blob];
  TK_ASSIGN_OR_RETURN(const auto bytes, blobs.Open(blob));
  uint64_t own_bytes = 0;
  absl::Status status = ForEachRecord(*bytes, [&](const Record& record) {
    if (NameInKey(record.key) == spec.name) own_bytes += record.whole.size;
    return absl::OkStatus();
  });
  if (!BlamesFile(status)) TK_RETURN_IF_ERROR(status);
  if (own_bytes > 0 && own_bytes == spec.bytes) return absl::OkStatus();
  return Error(Reason::kCannotExport,
               "blob {} is of type {}, but is not records with its name",
               Quote(spec.name), Quote(spec.type_name));
}

absl::StatusOr<Recipe> EncodeCheckpoint(BlobReader& blobs,
                                        std::span<const size_t> chosen,
                                        const EncodeOptions& options) {
  const bool plain_keys = IsVariant(options.metadata, kPlainKeysVariant);
  BlobEncoder encoder(blobs, options);
  Recipe out;
  for (const size_t blob : chosen) {
    const BlobSpec& spec = blobs.specs()[blob];
    if (NameInKey(spec.name) != spec.name) {
      return Error(Reason::kCannotExport,
                   "caffe2.minidb cannot hold blob {}, since {} ends a name",
                   Quote(spec.name), Quote(kChunkMark));
    }
    if (spec.type_name.starts_with(kRecordsPrefix)) {
      TK_RETURN_IF_ERROR(CheckOwnRecords(blobs, blob));
      out.AppendBlob(blob, 0, spec.bytes);
      continue;
    }
    TK_ASSIGN_OR_RETURN(BlobEncoder::Messages messages, encoder.Encode(blob));
    const bool numbered =
        (messages.is_tensor && !plain_keys) || spec.name.empty();
    for (size_t i = 0; i < messages.chunks.size(); ++i) {
      AppendRecord(numbered ? fmt::format("{}{}{}", spec.name, kChunkMark, i)
                            : spec.name,
                   std::move(messages.chunks[i]), out);
    }
  }
  return out;
}

// A bytes blob must not have the name of a tensor type, or it would be read
// back as a tensor.
bool MayBeContent(std::string_view type_name) {
  const std::optional<int> field = ValueFieldOf(type_name);
  return !field || field == BlobProto::kContentFieldNumber;
}

class MinidbSerializer final : public Serializer {
 public:
  FormatInfo Info() const override {
    return {.name = "caffe2.minidb",
            .description = "A checkpoint or data set in Caffe2's minidb",
            .extensions = {".minidb"},
            .export_options = {kChunkSizeOption}};
  }

  Match Recognize(const InputFile& file,
                  std::string_view probe) const override {
    Cursor in(probe);
    const auto key_bytes = in.Fixed<int32_t>();
    const auto value_bytes = in.Fixed<int32_t>();
    if (key_bytes <= 0 || std::cmp_greater(key_bytes, 2 * kMaxBlobNameBytes) ||
        value_bytes <= 0)
      return Match::kNo;
    const std::string key = in.String(std::min<uint64_t>(key_bytes, in.left()));
    const std::string_view value = probe.substr(in.offset(), value_bytes);
    const std::string name = NameInKey(key);
    const bool repeats_name =
        !name.empty() &&
        value.starts_with(
            proto::LengthPrefix(BlobProto::kNameFieldNumber, name.size()) +
            name);
    if (repeats_name || MatchBlobProto(value) >= Match::kLikely ||
        MatchTensorProtos(value) >= Match::kLikely)
      return Match::kCertain;
    // A long key can push the value out of the probe.
    return key.size() > kProbeBytes / 4 &&
                   key.find('\0') == std::string::npos &&
                   kRecordHeadBytes + key_bytes + value_bytes <= file.size
               ? Match::kMaybe
               : Match::kNo;
  }

  bool Advance(Survey& survey, Excerpts& file,
               DecodeSink& /*sink*/) const override {
    SurveyRecords(survey, file);
    return true;
  }

  absl::Status Decode(const InputFile& /*file*/, Source& bytes,
                      DecodeSink& sink) const override {
    TK_ASSIGN_OR_RETURN(const bool is_data_set, IsDataSet(bytes));
    Decoding decoding(bytes, sink);
    if (!is_data_set) return DecodeCheckpoint(decoding);
    TK_RETURN_IF_ERROR(DecodeDataSet(decoding));
    return decoding.Finish(kDataSetVariant);
  }

  Capacity Holds() const override {
    return {.holds_dtype = IsTensorDType,
            .bytes = true,
            .holds_type = MayBeContent,
            .quantization = true};
  }

  absl::StatusOr<std::vector<EncodedFile>> Encode(
      BlobReader& blobs, std::span<const size_t> chosen,
      const EncodeOptions& options) const override {
    TK_ASSIGN_OR_RETURN(Recipe out,
                        IsVariant(options.metadata, kDataSetVariant)
                            ? EncodeDataSet(blobs, chosen, options)
                            : EncodeCheckpoint(blobs, chosen, options));
    return std::vector{
        EncodedFile{options.PathOr(options.stem + ".minidb"), std::move(out)}};
  }
};

}  // namespace
}  // namespace caffe2

std::unique_ptr<Serializer> MakeCaffe2MinidbSerializer() {
  return std::make_unique<caffe2::MinidbSerializer>();
}

}  // namespace tensorkeep
