#include "tensorkeep/storage/store/marker.h"

#include <vector>

#include "tensorkeep/base/error.h"

namespace tensorkeep {
namespace {

constexpr std::string_view kMarkerMagic = "tensorkeep-packs";

}  // namespace

absl::Status WriteMarker(PackStore& packs, const Marker& marker) {
  return packs.WriteMarker(fmt::format("{} {} {} {}\n", kMarkerMagic,
                                       marker.format, marker.id,
                                       marker.generation));
}

absl::StatusOr<std::optional<Marker>> ReadMarker(PackStore& packs,
                                                 uint64_t newest_format) {
  TK_ASSIGN_OR_RETURN(const std::optional<std::string> text,
                      packs.ReadMarker());
  if (!text) return std::nullopt;
  const std::vector<std::string_view> words = Split(Trim(*text), ' ');
  const bool ours = words.size() > 1 && words[0] == kMarkerMagic;
  if (ours && ParseUint(words[1]) > newest_format) {
    return Error(
        Reason::kNewerFormat,
        "the packs have format {}, and this server knows up to {}; upgrade it",
        words[1], newest_format);
  }
  if (!ours || words.size() != 4 || !ParseUint(words[1]) ||
      !ParseUint(words[3])) {
    return Error(Reason::kStoreMismatch,
                 "the marker beside the packs is damaged: {}", Quote(*text));
  }
  return Marker{std::string(words[2]), *ParseUint(words[3]),
                *ParseUint(words[1])};
}

absl::Status CheckPairing(const StoreRow& catalog,
                          const std::optional<Marker>& marker) {
  if (!marker && catalog.generation > 0) {
    return Error(Reason::kStoreMismatch,
                 "the catalog is of store {}, but its packs are missing; is "
                 "their volume mounted, or their URL right?",
                 catalog.id);
  }
  if (marker && !catalog.id.empty() && marker->id != catalog.id) {
    return Error(Reason::kStoreMismatch,
                 "the catalog is of store {}, but the packs are of store {}",
                 catalog.id, Quote(marker->id));
  }
  return absl::OkStatus();
}

absl::Status RefuseIfInUse(PackStore& packs,
                           const std::optional<Marker>& marker) {
  if (!marker || marker->generation == 0) {
    TK_ASSIGN_OR_RETURN(const std::vector<std::string> segments,
                        packs.ListSegments());
    if (segments.empty()) return absl::OkStatus();
  }
  return Error(
      Reason::kDamagedData,
      "the catalog is missing or empty. Stop the server; then put the catalog "
      "back, or rebuild it with `tensorkeep-server --recover`");
}

}  // namespace tensorkeep
