#include "tensorkeep/base/file_hashes.h"

#include <openssl/evp.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "fmt/core.h"
#include "tensorkeep/base/text.h"

namespace tensorkeep {

class FileHasher::Hash {
 public:
  explicit Hash(const EVP_MD* kind) {
    Require(context_ != nullptr ? EVP_DigestInit(context_.get(), kind) : 0);
  }

  void Add(std::string_view bytes) {
    Require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  }

  std::string Finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned size = 0;
    Require(EVP_DigestFinal(context_.get(), bytes.data(), &size));
    return {bytes.begin(), bytes.begin() + size};
  }

 private:
  // Carrying on would name data wrongly, which is worse than stopping.
  static void Require(int result) {
    if (result == 1) return;
    std::perror("hashing a file");
    std::abort();
  }

  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{
      EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

FileHasher::FileHasher(uint64_t size, bool with_git)
    : sha256_(std::make_unique<Hash>(EVP_sha256())) {
  if (!with_git) return;
  sha1_ = std::make_unique<Hash>(EVP_sha1());
  sha1_->Add(fmt::format("blob {}{}", size, '\0'));
}

FileHasher::~FileHasher() = default;

void FileHasher::Add(std::string_view bytes) {
  sha256_->Add(bytes);
  if (sha1_ != nullptr) sha1_->Add(bytes);
}

FileHashes FileHasher::Finish() {
  return {Digest::FromBytes(sha256_->Finish()).value_or(Digest()),
          sha1_ != nullptr ? ToHex(sha1_->Finish()) : ""};
}

std::string GitSha1(std::string_view bytes) {
  FileHasher hasher(bytes.size(), /*with_git=*/true);
  hasher.Add(bytes);
  return hasher.Finish().git_sha1;
}

}  // namespace tensorkeep
