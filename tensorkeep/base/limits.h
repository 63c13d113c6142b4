// Limits that clients and servers share. docs/reference/limits.md lists them
// for users.

#ifndef TENSORKEEP_BASE_LIMITS_H_
#define TENSORKEEP_BASE_LIMITS_H_

#include <cstddef>
#include <cstdint>

namespace tensorkeep {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;
inline constexpr size_t kGiB = 1024 * kMiB;

inline constexpr size_t kHugePageBytes = 2 * kMiB;

constexpr uint64_t RoundUp(uint64_t bytes, uint64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

// Part of the stored format and of every digest: it can never change.
inline constexpr size_t kMaxChunkBytes = kMiB;

// What one message may carry, leaving room for framing under gRPC's 4 MiB.
inline constexpr size_t kMaxPayloadBytes = 4 * kMiB - 256 * kKiB;

// A put up to this size is kept in the catalog, and costs one shared sync.
inline constexpr size_t kMaxInlineBytes = 256 * kKiB;

// A smaller file is cut again for less than a survey costs.
inline constexpr uint64_t kMinSurveyedFileBytes = 4 * kMiB;

inline constexpr size_t kMaxRank = 64;
inline constexpr size_t kMaxWordBytes = 255;
inline constexpr size_t kMaxPathBytes = 1024;
inline constexpr size_t kMaxBlobNameBytes = 2048;
inline constexpr size_t kMaxMetadataBytes = kMiB;
inline constexpr size_t kMaxQuantizationChannels = 262'144;
inline constexpr size_t kMaxLodLevels = 64;
inline constexpr size_t kMaxTilesPerBlob = 4096;
inline constexpr size_t kMaxPartsPerVersion = 1'000'000;
inline constexpr size_t kMaxManifestBytes = 256 * kMiB;
inline constexpr uint64_t kMaxPartBytes = 4096 * kGiB;

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_LIMITS_H_
