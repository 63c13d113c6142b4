#include "tensorkeep/serializers/pytorch/roles.h"

#include <algorithm>
#include <vector>
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/text.h"
#include "tensorkeep/serializers/findings.h"
#include "tensorkeep/serializers/pytorch/numpy.h"
#include "tensorkeep/serializers/pytorch/rebuild.h"

namespace tensorkeep::pytorch {
namespace {

// A longer text is cut, but stays too long for a name or for metadata.
constexpr size_t kMaxValueTextBytes = 4 * kKiB + 1;
constexpr size_t kMaxItemsInText = 64;
constexpr int kMaxWrappings = 8;

bool IsNumber(const Value* value) {
  return value->kind == Value::Kind::kInteger ||
         value->kind == Value::Kind::kFloat ||
         value->kind == Value::Kind::kBool;
}

bool IsPath(const Value& value) {
  return value.CalleeName().starts_with("pathlib.") &&
         value.Arguments().size() <= kMaxItemsInText;
}

// Null if there is none.
const Value* FindWrapped(const Value& value) {
  const std::string_view callee = value.CalleeName();
  const Maker maker = MakerNamed(callee);
  const std::span<const Value* const> given = value.Arguments();
  if (maker == Maker::kNumpyArray) return ObjectsOfArray(value);
  if (maker == Maker::kFirst && !given.empty()) return given.front();
  if (callee.starts_with("omegaconf.") && value.state != nullptr &&
      value.state->items.size() <= kMaxItemsInText) {
    const Value* content = value.state->Find("_content");
    return content != nullptr ? content : value.state->Find("_val");
  }
  const bool bare = value.state == nullptr && value.items.empty();
  return maker == Maker::kOther && bare && given.size() == 1 ? given.front()
                                                             : nullptr;
}

Role RoleOfObject(const Value& call) {
  if (IsPath(call)) return Role::kPlain;
  if (call.state == nullptr || !call.state->keyed) return Role::kObject;
  if (call.CalleeName().starts_with("__torch__.")) return Role::kScriptModule;
  const bool is_module = call.state->Find("_modules") != nullptr &&
                         call.state->Find("_parameters") != nullptr;
  return is_module ? Role::kModule : Role::kObject;
}

std::string TextOfPath(const Value& call) {
  std::string path;
  for (const Value* part : call.Arguments()) {
    if (!path.empty() && !path.ends_with('/')) path += '/';
    path.append(part->text, 0, kMaxValueTextBytes);
  }
  return path;
}

}  // namespace

const Value& Unwrapped(const Value& value) {
  const Value* inner = &value;
  for (int i = 0; i < kMaxWrappings && inner->kind == Value::Kind::kCall; ++i) {
    const Value* next = FindWrapped(*inner);
    if (next == nullptr) break;
    inner = next;
  }
  return *inner;
}

// A list of numbers is one plain value: a history of losses would otherwise
// crowd out the rest of the metadata.
Role RoleOf(const Value& value) {
  if (value.kind == Value::Kind::kPersistent)
    return value.GlobalName().empty() ? Role::kTensor : Role::kPlain;
  if (value.kind != Value::Kind::kCall) {
    const bool nests =
        value.kind == Value::Kind::kDict ||
        (value.is_sequence() && !std::ranges::all_of(value.items, IsNumber));
    return nests ? Role::kContainer : Role::kPlain;
  }
  switch (MakerNamed(value.CalleeName())) {
    case Maker::kOther:
      return RoleOfObject(value);
    case Maker::kTrivia:
    case Maker::kFirst:
    case Maker::kNumpyScalar:
      return Role::kPlain;
    case Maker::kMapping:
      return Role::kContainer;
    case Maker::kNumpyArray:
      return IsArrayOfText(value) ? Role::kPlain : Role::kTensor;
    default:
      return Rebuild::Of(value).maker == Maker::kWrapper ? Role::kWrapper
                                                         : Role::kTensor;
  }
}

std::optional<std::string> TextOf(const Value& value) {
  switch (value.kind) {
    case Value::Kind::kNone:
      return "None";
    case Value::Kind::kBool:
      return value.integer != 0 ? "True" : "False";
    case Value::Kind::kInteger:
      return std::to_string(value.integer);
    case Value::Kind::kFloat:
      return TextOfFloat(value.real);
    case Value::Kind::kString:
    case Value::Kind::kGlobal:
      return value.text.substr(0, kMaxValueTextBytes);
    default:
      break;
  }
  if (IsPath(value)) return TextOfPath(value);
  if (MakerNamed(value.CalleeName()) == Maker::kNumpyScalar)
    return TextOfScalar(value);
  if (!value.is_sequence() || value.items.size() > kMaxItemsInText ||
      !std::ranges::all_of(value.items, IsNumber))
    return std::nullopt;
  std::vector<std::string> numbers;
  numbers.reserve(value.items.size());
  for (const Value* item : value.items)
    numbers.push_back(TextOf(*item).value_or(""));
  const std::string text = Join(numbers, ", ");
  if (value.kind == Value::Kind::kList) return '[' + text + ']';
  return '(' + text + (numbers.size() == 1 ? ",)" : ")");
}

}  // namespace tensorkeep::pytorch
