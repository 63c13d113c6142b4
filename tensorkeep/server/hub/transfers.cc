// The handlers by which large files arrive, by Xet or by Git LFS.

#include <algorithm>

#include "absl/time/clock.h"
#include "tensorkeep/server/hub/handlers.h"
#include "tensorkeep/server/hub/known_files.h"
#include "tensorkeep/server/hub/staging.h"

namespace tensorkeep::hub {
namespace {

constexpr absl::Duration kTicketLifetime = absl::Hours(1);
// An LFS client gets all its tickets at once, and uses the last ones after it
// has sent the other files. They last for a link as slow as this.
constexpr uint64_t kSlowBytesPerSecond = 4 * kMiB;
constexpr size_t kMaxLfsObjects = 1000;
constexpr std::string_view kXetPurpose = "xet";

absl::Time ExpiryFor(Call& call, uint64_t bytes) {
  return absl::Now() +
         std::min(kTicketLifetime + absl::Seconds(bytes / kSlowBytesPerSecond),
                  call.backend<Store>().options().upload_lease);
}

std::string LfsPurpose(std::string_view oid, std::string_view size) {
  return fmt::format("lfs/{}/{}", oid, size);
}

absl::StatusOr<Digest> ParseHash(std::string_view hex) {
  if (const std::optional<Digest> hash = Digest::ParseHex(hex)) return *hash;
  return Error(Reason::kInvalidRequest, "{} is not 64 hex digits", Quote(hex));
}

absl::StatusOr<uint64_t> BodySize(const Call& call, uint64_t most) {
  const std::optional<uint64_t> size = call.request().body_size;
  if (!size)
    return Error(Reason::kInvalidRequest, "an upload needs a Content-Length");
  if (*size <= most) return *size;
  return Error(Reason::kLimitExceeded,
               "the body of this request is above its limit of {}",
               FormatBytes(most));
}

// A client that renews its ticket keeps its first URL, so a ticket is good for
// any staging of its model.
absl::StatusOr<Staging> XetStagingOf(Call& call) {
  const std::string_view header = call.request().Header("authorization");
  TK_RETURN_IF_ERROR(
      Staging::Redeem(call, header.substr(header.find(' ') + 1), kXetPurpose)
          .status());
  TK_ASSIGN_OR_RETURN(Staging staging,
                      Staging::Find(call.backend<Store>(), call.arguments[0]));
  if (staging.model() == call.model) return staging;
  return Error(Reason::kPermissionDenied, "the ticket is for another repo");
}

absl::StatusOr<bool> IsStaged(std::span<const Staging> stagings,
                              const Digest& sha256) {
  for (const Staging& staging : stagings) {
    TK_ASSIGN_OR_RETURN(const auto file, staging.Open(sha256));
    if (file != nullptr) return true;
  }
  return false;
}

}  // namespace

// A client remembers for weeks what it has sent to a URL, and then only names
// it. Stagings do not last that long, so each has a URL of its own.
AnswerOr GrantXet(Call& call) {
  TK_RETURN_IF_ERROR(CheckWritesToMain(call));
  TK_ASSIGN_OR_RETURN(const Staging staging, Staging::Begin(call));
  const absl::Time expiry = ExpiryFor(call, 0);
  const int64_t seconds = absl::ToUnixSeconds(expiry);
  const std::string url =
      call.request().Origin() + "/api/uploads/" + staging.id();
  const std::string ticket = staging.Ticket(kXetPurpose, expiry);
  return Answer::Of(
      {{"casUrl", url}, {"accessToken", ticket}, {"exp", seconds}},
      {{"X-Xet-Cas-Url", url},
       {"X-Xet-Access-Token", ticket},
       {"X-Xet-Token-Expiration", std::to_string(seconds)}});
}

AnswerOr PutXorb(Call& call) {
  TK_ASSIGN_OR_RETURN(const Staging staging, XetStagingOf(call));
  TK_ASSIGN_OR_RETURN(const Digest hash, ParseHash(call.arguments[1]));
  TK_ASSIGN_OR_RETURN(const uint64_t size, BodySize(call, kMaxXorbBytes));
  TK_RETURN_IF_ERROR(
      staging.AddXorb(hash, size, [&] { return call.ReadSome(); }));
  return Answer::Of({{"was_inserted", true}});
}

AnswerOr PutXetShard(Call& call) {
  TK_ASSIGN_OR_RETURN(const Staging staging, XetStagingOf(call));
  TK_ASSIGN_OR_RETURN(const uint64_t size, BodySize(call, kMaxXetShardBytes));
  DecodeMemory::Reservation memory(call.backend<DecodeMemory>());
  std::string shard;
  while (shard.size() < size) {
    TK_ASSIGN_OR_RETURN(const std::string_view some, call.ReadSome());
    // A shard of nothing but empty files takes this much to declare them.
    TK_RETURN_IF_ERROR(memory.Grow(8 * some.size()));
    shard += some;
  }
  TK_ASSIGN_OR_RETURN(const std::vector<XetFile> files, ParseXetShard(shard));
  TK_RETURN_IF_ERROR(staging.AddXetFiles(files));
  return Answer::Of({{"result", 1}});
}

// An object with no actions is one that need not be sent.
AnswerOr GrantLfs(Call& call) {
  TK_ASSIGN_OR_RETURN(const Json request, ParseObject(call.body));
  TK_ASSIGN_OR_RETURN(const std::string operation,
                      TextField(request, "operation"));
  TK_ASSIGN_OR_RETURN(const auto asked, ListField(request, "objects"));
  if (operation != "upload" || asked.size() > kMaxLfsObjects) {
    return Error(Reason::kInvalidRequest,
                 "an LFS batch must be an upload of at most {} objects",
                 kMaxLfsObjects);
  }
  TK_ASSIGN_OR_RETURN(const auto stagings,
                      Staging::AllOf(call.backend<Store>(), call.model));
  Json objects = Json::array();
  std::vector<size_t> wanted;
  std::vector<Digest> hashes;
  uint64_t total = 0;
  for (const Json& object : asked) {
    TK_ASSIGN_OR_RETURN(const std::string oid, TextField(object, "oid"));
    TK_ASSIGN_OR_RETURN(const uint64_t size, SizeField(object, "size"));
    TK_ASSIGN_OR_RETURN(const Digest sha256, ParseHash(oid));
    TK_ASSIGN_OR_RETURN(const auto stored, FindStored(call, sha256));
    TK_ASSIGN_OR_RETURN(const bool staged, IsStaged(stagings, sha256));
    if (!stored && !staged) {
      wanted.push_back(objects.size());
      hashes.push_back(sha256);
      total += std::min(size, kMaxPartBytes);
    }
    objects.push_back({{"oid", oid}, {"size", size}});
  }
  if (!wanted.empty()) {
    TK_ASSIGN_OR_RETURN(const Staging staging, Staging::Begin(call, hashes));
    for (const size_t index : wanted) {
      Json& object = objects[index];
      const std::string purpose =
          LfsPurpose(object["oid"].get<std::string>(), object["size"].dump());
      object["actions"]["upload"]["href"] =
          fmt::format("{}/api/uploads/{}?ticket={}", call.request().Origin(),
                      purpose, staging.Ticket(purpose, ExpiryFor(call, total)));
    }
  }
  return Answer::Of({{"transfer", "basic"}, {"objects", objects}});
}

AnswerOr PutLfsObject(Call& call) {
  const std::string& oid = call.arguments[0];
  const std::string& granted_size = call.arguments[1];
  TK_ASSIGN_OR_RETURN(const Staging staging,
                      Staging::Redeem(call, call.request().Query("ticket"),
                                      LfsPurpose(oid, granted_size)));
  TK_ASSIGN_OR_RETURN(const Digest sha256, ParseHash(oid));
  TK_ASSIGN_OR_RETURN(const uint64_t size, BodySize(call, kMaxPartBytes));
  if (std::to_string(size) != granted_size) {
    return Error(Reason::kInvalidRequest, "this URL takes {} bytes, not {}",
                 granted_size, size);
  }
  TK_RETURN_IF_ERROR(
      staging.AddWholeFile(sha256, size, [&] { return call.ReadSome(); }));
  return Answer::Of(Json::object());
}

}  // namespace tensorkeep::hub
