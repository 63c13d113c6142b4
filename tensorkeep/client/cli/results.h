// How each result is printed: as text for people, or as the JSON that
// docs/reference/cli.md promises. Both end in a newline, unless the text is
// empty. A command with a file of its own has both beside its result's type.

#ifndef TENSORKEEP_CLIENT_CLI_RESULTS_H_
#define TENSORKEEP_CLIENT_CLI_RESULTS_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/client/backup.h"
#include "tensorkeep/client/cli/json.h"
#include "tensorkeep/client/types.h"

namespace tensorkeep::cli {

struct Shown {
  client::Manifest manifest;
  std::optional<std::map<std::string, client::BlobStats>> stats;  // By blob.
  std::vector<client::PickledFile> pickles;
  client::Details details;
};

struct History {
  std::vector<client::TaggedVersion> entries;
};

std::string ToText(const client::Commit& commit);
std::string ToText(const client::Pulled& pulled);
std::string ToText(const Shown& shown);
std::string ToText(const client::Changes& changes);
std::string ToText(const std::vector<client::Version>& models);
std::string ToText(const History& history);
std::string ToText(const std::vector<client::TagMove>& moves);
std::string ToText(const client::Version& version);
std::string ToText(const client::TagMove& move);
std::string ToText(const client::Deletion& deletion);
std::string ToText(std::string_view verb,
                   const std::vector<client::PinInfo>& pins);
std::string ToText(const std::vector<client::Usage>& usage);
std::string ToText(const client::Usage& usage);
std::string ToText(const client::Stats& stats);
std::string ToText(const std::vector<client::Format>& formats);
std::string ToText(const std::vector<client::UploadInfo>& uploads);
std::string ToText(const client::Verification& verification);
std::string ToText(const client::Collection& done, bool dry_run);
std::string ToText(const client::BackedUp& backup);

// Not a line, and not yet printable.
std::string ParentText(const client::Parent& parent);

template <client::Listed T>
std::string ToJson(const T& result) {
  return Dump(JsonOf(result));
}
std::string ToJson(const Shown& shown);
std::string ToJson(const History& history);
std::string ToJson(const client::Stats& stats);

}  // namespace tensorkeep::cli

#endif  // TENSORKEEP_CLIENT_CLI_RESULTS_H_
