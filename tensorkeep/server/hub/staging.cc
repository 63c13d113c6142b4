#include "tensorkeep/server/hub/staging.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "absl/time/clock.h"
#include "tensorkeep/base/file_hashes.h"
#include "tensorkeep/server/auth/guard.h"
#include "tensorkeep/storage/ingest/staged_part.h"
#include "tensorkeep/storage/ingest/uploads.h"

namespace tensorkeep::hub {
namespace {

// Keys of the upload's metadata, which no call of the API shows.
constexpr char kKindKey[] = "hub.staging";  // "files" or "repo".
constexpr char kSecretKey[] = "hub.secret";
constexpr char kTokenKey[] = "hub.token";  // The hash of its creator's.

// A recipe is one of these letters, and then Xet's terms, or the name of the
// data that is the whole file.
constexpr char kOfXorbs = 'x';
constexpr char kOfData = 'd';
constexpr std::string_view kRecipes = "recipes/";
constexpr size_t kDataNameBytes = 16;
constexpr size_t kDataRecipeBytes = 1 + 2 * kDataNameBytes;

std::string RecipeName(const Digest& sha256) {
  return std::string(kRecipes) + ToHex(sha256.bytes());
}

void DeclareKept(auto& request, const std::string& name, uint64_t size) {
  v1::FileSpec& file = *request.add_files();
  file.set_path(name);
  file.set_size(size);
  file.set_no_decode(true);
}

absl::Status WriteAt(UploadWriter& writer, const std::string& name,
                     uint64_t offset, std::string_view bytes) {
  v1::Piece piece;
  piece.set_file(name);
  piece.set_offset(offset);
  return writer.Write(piece, {&bytes, 1});
}

absl::StatusOr<std::string> BeginStaging(Call& call, const char* kind,
                                         std::span<const Digest> expected) {
  v1::BeginUploadRequest request;
  request.set_ref(call.model);
  auto& settings = *request.mutable_options()->mutable_metadata();
  settings[kKindKey] = kind;
  settings[kSecretKey] = ToHex(RandomBytes(Digest::kBytes));
  settings[kTokenKey] = call.token->hash.ToString();
  for (const Digest& sha256 : expected)
    DeclareKept(request, RecipeName(sha256), kDataRecipeBytes);
  TK_ASSIGN_OR_RETURN(const auto begun, call.Run<v1::BeginUploadResponse>(
                                            "BeginUpload", request));
  return begun.upload_id();
}

absl::Status BadTicket() {
  absl::Status status = Error(Reason::kUnauthenticated,
                              "this upload's ticket is wrong, or has expired");
  LogRefusal(status);
  return status;
}

}  // namespace

absl::StatusOr<Staging> Staging::Begin(Call& call,
                                       std::span<const Digest> expected) {
  TK_ASSIGN_OR_RETURN(const std::string id,
                      BeginStaging(call, "files", expected));
  return Find(call.backend<Store>(), id);
}

absl::Status Staging::MarkRepo(Call& call) {
  return BeginStaging(call, "repo", {}).status();
}

absl::StatusOr<Staging> Staging::Find(Store& store, const std::string& id) {
  if (FromHex(id)) {
    TK_ASSIGN_OR_RETURN(UploadRow upload, LookUpUpload(store, id));
    Staging staging(store, std::move(upload));
    if (!staging.Setting(kSecretKey).empty()) return staging;
  }
  return Error(Reason::kUploadNotFound, "upload {} not found", Quote(id));
}

absl::StatusOr<std::vector<Staging>> Staging::AllOf(Store& store,
                                                    const std::string& model) {
  TK_ASSIGN_OR_RETURN(std::vector<UploadRow> uploads,
                      store.catalog().Query(OpenUploadsTo, model));
  std::vector<Staging> stagings;
  for (UploadRow& upload : uploads) {
    Staging staging(store, std::move(upload));
    if (!staging.Setting(kKindKey).empty())
      stagings.push_back(std::move(staging));
  }
  return stagings;
}

absl::StatusOr<Staging> Staging::Redeem(Call& call, std::string_view ticket,
                                        std::string_view purpose) {
  const std::vector<std::string_view> fields = Split(ticket, '.');
  if (fields.size() != 3) return BadTicket();
  absl::StatusOr<Staging> staging =
      Find(call.backend<Store>(), std::string(fields[0]));
  if (ReasonOf(staging.status()) == Reason::kUploadNotFound) return BadTicket();
  TK_RETURN_IF_ERROR(staging.status());
  const std::string signature = staging->Signature(purpose, fields[1]);
  if (fields[2].size() != signature.size() ||
      CRYPTO_memcmp(fields[2].data(), signature.data(), signature.size()) !=
          0 ||
      std::cmp_less(ParseUint(fields[1]).value_or(0),
                    absl::ToUnixSeconds(absl::Now()))) {
    return BadTicket();
  }
  TK_ASSIGN_OR_RETURN(
      call.token,
      call.gate().Find(
          Digest::Parse(staging->Setting(kTokenKey)).value_or(Digest())));
  call.model = staging->model();
  TK_RETURN_IF_ERROR(call.Require(Right::kWrite));
  return staging;
}

bool Staging::marks_repo() const { return Setting(kKindKey) == "repo"; }

std::string Staging::Ticket(std::string_view purpose, absl::Time expiry) const {
  const std::string seconds = std::to_string(absl::ToUnixSeconds(expiry));
  return fmt::format("{}.{}.{}", id(), seconds, Signature(purpose, seconds));
}

// Its index goes last, and so says that the xorb is whole.
absl::Status Staging::AddXorb(const Digest& hash, uint64_t size,
                              Pull pull) const {
  const std::string name = ToHex(hash.bytes());
  TK_ASSIGN_OR_RETURN(const auto writer, OpenWriter());
  XorbScanner scanner;
  TK_RETURN_IF_ERROR(Write(
      *writer, "data/" + name, size, [&]() -> absl::StatusOr<std::string_view> {
        TK_ASSIGN_OR_RETURN(const std::string_view some, pull());
        TK_RETURN_IF_ERROR(scanner.Add(some));
        return some;
      }));
  TK_ASSIGN_OR_RETURN(const std::string index, scanner.Finish());
  TK_RETURN_IF_ERROR(Declare("indexes/" + name, index.size()));
  TK_RETURN_IF_ERROR(WriteAt(*writer, "indexes/" + name, 0, index));
  return writer->Finish();
}

absl::Status Staging::AddXetFiles(std::span<const XetFile> files) const {
  v1::ExtendUploadRequest request;
  request.set_upload_id(id());
  std::vector<const XetFile*> fresh;
  std::set<Digest> seen;
  for (const XetFile& file : files) {
    if (!seen.insert(file.sha256).second) continue;
    TK_ASSIGN_OR_RETURN(
        const auto known,
        OpenStagedFile(*store_, upload_, RecipeName(file.sha256)));
    if (known != nullptr) continue;
    DeclareKept(request, RecipeName(file.sha256), 1 + file.terms.size());
    fresh.push_back(&file);
  }
  TK_RETURN_IF_ERROR(ExtendUpload(*store_, request));
  TK_ASSIGN_OR_RETURN(const auto writer, OpenWriter());
  for (const XetFile* file : fresh) {
    const std::string name = RecipeName(file->sha256);
    TK_RETURN_IF_ERROR(WriteAt(*writer, name, 0, {&kOfXorbs, 1}));
    TK_RETURN_IF_ERROR(WriteAt(*writer, name, 1, file->terms));
  }
  return writer->Finish();
}

// Each attempt has a name of its own, so that a bad one spoils no other.
absl::Status Staging::AddWholeFile(const Digest& sha256, uint64_t size,
                                   Pull pull) const {
  const std::string name = ToHex(RandomBytes(kDataNameBytes));
  TK_ASSIGN_OR_RETURN(const auto writer, OpenWriter());
  FileHasher hasher(size, /*with_git=*/false);
  TK_RETURN_IF_ERROR(Write(*writer, "data/" + name, size, [&] {
    absl::StatusOr<std::string_view> some = pull();
    if (some.ok()) hasher.Add(*some);
    return some;
  }));
  if (const Digest found = hasher.Finish().sha256; found != sha256) {
    return Error(Reason::kDamagedFile,
                 "the file arrived as {}, but should be {}", found.ToString(),
                 sha256.ToString());
  }
  TK_ASSIGN_OR_RETURN(const auto known,
                      OpenStagedFile(*store_, upload_, RecipeName(sha256)));
  if (known != nullptr) return absl::OkStatus();
  TK_RETURN_IF_ERROR(WriteAt(*writer, RecipeName(sha256), 0, kOfData + name));
  return writer->Finish();
}

absl::StatusOr<std::unique_ptr<Source>> Staging::Open(
    const Digest& sha256) const {
  if (upload_.part_count == 0) return nullptr;
  TK_ASSIGN_OR_RETURN(const auto file,
                      OpenStagedFile(*store_, upload_, RecipeName(sha256)));
  if (file == nullptr || file->size() == 0 || file->size() > kMaxXetShardBytes)
    return nullptr;
  TK_ASSIGN_OR_RETURN(const std::string recipe,
                      file->ReadString(0, file->size()));
  if (recipe.front() == kOfData) return OpenData("data/" + recipe.substr(1));
  return OpenXetFile(recipe.substr(1),
                     std::bind_front(&Staging::OpenXorb, *this));
}

absl::StatusOr<std::vector<Digest>> Staging::Files() const {
  std::vector<Digest> hashes;
  TK_RETURN_IF_ERROR(store_->catalog().Read([&](Transaction& txn) {
    hashes.clear();
    return ForEachPart(txn, upload_.id, 0, kNever, [&](const Part& part) {
      if (!part.file || !part.file->path().starts_with(kRecipes)) return;
      if (const auto hash = Digest::ParseHex(BaseNameOf(part.file->path())))
        hashes.push_back(*hash);
    });
  }));
  return hashes;
}

absl::Status Staging::Discard() const {
  v1::AbortUploadRequest request;
  request.set_upload_id(id());
  return AbortUpload(*store_, request).status();
}

std::string Staging::Setting(const char* key) const {
  const auto found = upload_.options.metadata().find(key);
  return found == upload_.options.metadata().end() ? "" : found->second;
}

std::string Staging::Signature(std::string_view purpose,
                               std::string_view expiry) const {
  const std::string secret = Setting(kSecretKey);
  const std::string text = fmt::format("{}\n{}", expiry, purpose);
  std::array<unsigned char, Digest::kBytes> code{};
  const bool made =
      HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           code.data(), nullptr) != nullptr;
  // If OpenSSL fails, nothing must match.
  return ToHex(made ? std::string(code.begin(), code.end())
                    : RandomBytes(code.size()));
}

absl::StatusOr<std::unique_ptr<UploadWriter>> Staging::OpenWriter() const {
  return UploadWriter::Open(
      *store_, id(),
      [](const v1::FileSpec& file, std::string_view /*head*/) {
        return HeadPlan{.cuts = CutPlan(file.size())};
      },
      [](uint64_t /*bytes*/) { return nullptr; });
}

absl::Status Staging::Declare(const std::string& name, uint64_t size) const {
  v1::ExtendUploadRequest request;
  request.set_upload_id(id());
  DeclareKept(request, name, size);
  return ExtendUpload(*store_, request);
}

absl::Status Staging::Write(UploadWriter& writer, const std::string& name,
                            uint64_t size, Pull pull) const {
  TK_RETURN_IF_ERROR(Declare(name, size));
  for (uint64_t done = 0;;) {
    TK_ASSIGN_OR_RETURN(const std::string_view some, pull());
    if (some.empty()) return absl::OkStatus();
    TK_RETURN_IF_ERROR(WriteAt(writer, name, done, some));
    done += some.size();
  }
}

absl::StatusOr<std::unique_ptr<Source>> Staging::OpenData(
    const std::string& name) const {
  TK_ASSIGN_OR_RETURN(auto data, OpenStagedFile(*store_, upload_, name));
  if (data != nullptr) return data;
  return Error(Reason::kUploadIncomplete, "its part {} was not uploaded",
               Quote(name));
}

absl::StatusOr<std::unique_ptr<XorbReader>> Staging::OpenXorb(
    const std::string& hash) const {
  TK_ASSIGN_OR_RETURN(auto xorb, OpenData("data/" + hash));
  TK_ASSIGN_OR_RETURN(const auto file, OpenData("indexes/" + hash));
  TK_ASSIGN_OR_RETURN(
      const std::string index,
      file->ReadString(0, std::min<uint64_t>(file->size(), kMiB)));
  return XorbReader::Open(std::move(xorb), index);
}

}  // namespace tensorkeep::hub
