#include "bench/codec.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/tensor/codec/codec.h"

namespace tensorkeep::bench {

namespace {

absl::Status CodeOnce(const std::string& bytes, DType dtype) {
  const auto chunk = [&](size_t index) {
    return std::string_view{bytes}.substr(index * kMaxChunkBytes,
                                          kMaxChunkBytes);
  };
  std::vector<std::optional<std::string>> frames(
      (bytes.size() + kMaxChunkBytes - 1) / kMaxChunkBytes);
  TK_RETURN_IF_ERROR(ReportGigabytesPerSecond("encode", bytes.size(), [&] {
    for (size_t i = 0; i < frames.size(); ++i) {
      frames[i] = codec::Compress(chunk(i), codec::Element::Of(dtype));
    }
    return absl::OkStatus();
  }));

  size_t coded = 0;
  for (size_t i = 0; i < frames.size(); ++i) {
    coded += frames[i] ? frames[i]->size() : chunk(i).size();
  }
  fmt::print("size {}\n", 100 * static_cast<double>(coded) /
                              static_cast<double>(bytes.size()));

  // From malloc, as the peers' is.
  std::unique_ptr<char, decltype(&std::free)> out(nullptr, std::free);
  TK_RETURN_IF_ERROR(ReportGigabytesPerSecond("decode", bytes.size(), [&] {
    out.reset(static_cast<char*>(std::malloc(bytes.size())));
    if (out == nullptr) return absl::ResourceExhaustedError("no memory");
    for (size_t i = 0; i < frames.size(); ++i) {
      const std::span<char> place(out.get() + i * kMaxChunkBytes,
                                  chunk(i).size());
      if (frames[i]) {
        TK_RETURN_IF_ERROR(codec::Expand(*frames[i], place));
      } else {
        std::ranges::copy(chunk(i), place.begin());
      }
    }
    return absl::OkStatus();
  }));
  if (std::string_view(out.get(), bytes.size()) == bytes)
    return absl::OkStatus();
  return absl::DataLossError("the bytes did not come back");
}

// Each chunk is patched where it lies, so `base` ends up as `plain`.
absl::Status CodeDeltas(const std::string& name, std::string_view plain,
                        std::string base, DType dtype, codec::Sorting sorting) {
  std::vector<std::optional<std::string>> frames;
  size_t coded = 0;
  TK_RETURN_IF_ERROR(
      ReportGigabytesPerSecond(name + "-encode", plain.size(), [&] {
        for (size_t at = 0; at < plain.size(); at += kMaxChunkBytes) {
          const std::string_view chunk = plain.substr(at, kMaxChunkBytes);
          frames.push_back(codec::CompressAgainst(
              chunk, std::string_view{base}.substr(at, chunk.size()),
              codec::Element::Of(dtype), sorting));
          coded += frames.back() ? frames.back()->size() : chunk.size();
        }
        return absl::OkStatus();
      }));
  fmt::print(
      "{}-size {}\n", name,
      100 * static_cast<double>(coded) / static_cast<double>(plain.size()));
  TK_RETURN_IF_ERROR(
      ReportGigabytesPerSecond(name + "-decode", plain.size(), [&] {
        for (size_t at = 0; at < plain.size(); at += kMaxChunkBytes) {
          const std::string_view chunk = plain.substr(at, kMaxChunkBytes);
          const std::span<char> place(base.data() + at, chunk.size());
          if (const auto& frame = frames[at / kMaxChunkBytes]) {
            TK_RETURN_IF_ERROR(
                codec::Expand(*frame, place, {place.data(), place.size()}));
          } else {
            std::ranges::copy(chunk, place.begin());
          }
        }
        return absl::OkStatus();
      }));
  return base == plain ? absl::OkStatus()
                       : absl::DataLossError("the bytes did not come back");
}

absl::StatusOr<std::string> ReadWhole(const std::string& path) {
  TK_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  return file.ReadAll(64 * kGiB);
}

}  // namespace

absl::Status MeasureCodec(const Settings& settings) {
  TK_ASSIGN_OR_RETURN(const std::string bytes, ReadWhole(settings.file));
  TK_ASSIGN_OR_RETURN(const DType dtype, ParseDType(settings.dtype));
  // The last round counts: the others have touched its memory.
  for (int round = 0; round < 3; ++round)
    TK_RETURN_IF_ERROR(CodeOnce(bytes, dtype));
  return absl::OkStatus();
}

absl::Status MeasureDelta(const Settings& settings) {
  TK_ASSIGN_OR_RETURN(const std::string plain, ReadWhole(settings.file));
  TK_ASSIGN_OR_RETURN(const std::string base, ReadWhole(settings.base));
  TK_ASSIGN_OR_RETURN(const DType dtype, ParseDType(settings.dtype));
  if (plain.size() != base.size())
    return absl::InvalidArgumentError("the files differ in size");
  TK_RETURN_IF_ERROR(
      CodeDeltas("sorted", plain, base, dtype, codec::Sorting::kIfSmaller));
  return CodeDeltas("unsorted", plain, base, dtype, codec::Sorting::kNever);
}

}  // namespace tensorkeep::bench
