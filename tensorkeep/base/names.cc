#include "tensorkeep/base/names.h"

#include <limits>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

absl::Status Invalid(std::string_view what, std::string_view name,
                     std::string_view problem) {
  return Error(Reason::kInvalidName, "{} {} {}", what, Quote(name), problem);
}

absl::Status ValidateText(std::string_view what, std::string_view name,
                          size_t max_bytes) {
  if (name.size() > max_bytes) {
    return Invalid(what, name,
                   fmt::format("is longer than {} bytes", max_bytes));
  }
  if (!IsUtf8(name)) return Invalid(what, name, "is not valid UTF-8");
  if (name.find('\0') != std::string_view::npos) {
    return Invalid(what, name, "contains a NUL");
  }
  return absl::OkStatus();
}

// A namespace, a model's own name, or a tag.
absl::Status ValidateWord(std::string_view what, std::string_view word) {
  TK_RETURN_IF_ERROR(ValidateText(what, word, kMaxWordBytes));
  if (word.empty()) return Invalid(what, word, "is empty");
  if (word == "." || word == "..") return Invalid(what, word, "is reserved");
  if (word.find_first_of("/:@") != std::string_view::npos) {
    return Invalid(what, word, "may not contain '/', ':' or '@'");
  }
  if (Trim(word) != word || Printable(word) != word) {
    return Invalid(what, word,
                   "has a control character, or a space at one end");
  }
  return absl::OkStatus();
}

// `text` follows the first '@' of a ref.
absl::Status ParseVersionInto(std::string_view text, Ref& ref) {
  const size_t at = text.find('@');
  const bool both = at != std::string_view::npos;
  std::string_view digest = both ? text.substr(at + 1) : text;
  ref.or_deleted = both && digest.ends_with(kOrDeletedSuffix);
  if (ref.or_deleted) digest.remove_suffix(kOrDeletedSuffix.size());
  ref.digest = Digest::Parse(digest);
  ref.number = ParseUint(text.substr(0, at)).value_or(0);
  if (!(both ? ref.number != 0 && ref.digest : ref.names_a_version()) ||
      ref.number > std::numeric_limits<int64_t>::max()) {
    return Invalid("version", text,
                   "is neither a number from 1 nor sha256: and 64 hex digits");
  }
  return absl::OkStatus();
}

absl::Status ParseRefInto(std::string_view text, Ref& ref) {
  const size_t mark = text.find_first_of(":@");
  const std::string_view model = text.substr(0, mark);
  const size_t slash = model.find('/');
  const bool bare = slash == std::string_view::npos;
  const std::string_view space = bare ? "default" : model.substr(0, slash);
  const std::string_view name = bare ? model : model.substr(slash + 1);
  TK_RETURN_IF_ERROR(ValidateNamespace(space));
  TK_RETURN_IF_ERROR(ValidateWord("model name", name));
  ref.model = fmt::format("{}/{}", space, name);
  if (mark == std::string_view::npos) return absl::OkStatus();

  const std::string_view rest = text.substr(mark + 1);
  if (text[mark] == ':') {
    ref.tag = rest;
    return ValidateTag(rest);
  }
  return ParseVersionInto(rest, ref);
}

}  // namespace

absl::StatusOr<Ref> Ref::Parse(std::string_view text) {
  Ref ref;
  TK_RETURN_IF_ERROR(About("ref", text, ParseRefInto(text, ref)));
  return ref;
}

std::string Ref::ToString() const {
  if (!tag.empty()) return model + ":" + tag;
  std::string text = model;
  if (number != 0) text += fmt::format("@{}", number);
  if (digest) text += "@" + digest->ToString();
  if (or_deleted) text += kOrDeletedSuffix;
  return text;
}

absl::StatusOr<Ref> ParseWriteRef(std::string_view text) {
  TK_ASSIGN_OR_RETURN(Ref ref, Ref::Parse(text));
  if (!ref.names_a_version()) return ref;
  return Error(
      Reason::kInvalidName,
      "cannot write to {}: versions are immutable; name a model or a tag",
      Quote(text));
}

absl::StatusOr<std::string> ParseModel(std::string_view text) {
  TK_ASSIGN_OR_RETURN(Ref ref, Ref::Parse(text));
  if (!ref.tag.empty() || ref.names_a_version()) {
    return Invalid("model", text, "must be named without a tag or version");
  }
  return std::move(ref.model);
}

absl::StatusOr<std::string> ParseRuleTarget(std::string_view text) {
  if (!text.ends_with('/')) return ParseModel(text);
  TK_RETURN_IF_ERROR(ValidateNamespace(text.substr(0, text.size() - 1)));
  return std::string(text);
}

std::string_view NamespaceOf(std::string_view model) {
  return model.substr(0, model.find('/'));
}

absl::Status ValidateNamespace(std::string_view space) {
  return ValidateWord("namespace", space);
}

absl::Status ValidateTag(std::string_view tag) {
  return ValidateWord("tag", tag);
}

absl::Status ValidateBlobName(std::string_view name) {
  return ValidateText("blob name", name, kMaxBlobNameBytes);
}

absl::Status ValidateFilePath(std::string_view path) {
  TK_RETURN_IF_ERROR(ValidateText("file path", path, kMaxPathBytes));
  for (const std::string_view step : Split(path, '/')) {
    if (step.empty() || step == "." || step == "..") {
      return Invalid("file path", path,
                     "must be relative, without empty, '.' or '..' steps");
    }
    if (step.starts_with(kReservedFilePrefix)) {
      return Invalid("file path", path, "uses a prefix that is reserved");
    }
    TK_RETURN_IF_ERROR(ValidateText("file name", step, kMaxWordBytes));
  }
  return absl::OkStatus();
}

std::string_view FolderOf(std::string_view path) {
  return path.substr(0, path.rfind('/') + 1);
}

std::string_view BaseNameOf(std::string_view path) {
  return path.substr(FolderOf(path).size());
}

}  // namespace tensorkeep
