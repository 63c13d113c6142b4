#include "tensorkeep/serializers/pytorch/flatten.h"

#include <deque>
#include <optional>
#include <span>
#include <utility>
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/word_lists.h"
#include "tensorkeep/serializers/pytorch/checkpoint.h"
#include "tensorkeep/serializers/pytorch/rebuild.h"
#include "tensorkeep/serializers/pytorch/roles.h"

namespace tensorkeep::pytorch {
namespace {

constexpr size_t kMaxDepth = 100;

// A few bytes of references can describe a tree of any size, so the walk is
// limited. It may visit kSparePlaces more containers and tensors than the
// pickle mentions values, and kValuesPerPlace values for each of those.
constexpr uint64_t kSparePlaces = 10'000;
constexpr uint64_t kValuesPerPlace = 256;

constexpr uint64_t kMemoryPerPlace = 256;

// So many bytes in an object may be the array of a library that we do not know.
constexpr uint64_t kSuspectBytes = 256 * kKiB;

using Items = std::span<const Value* const>;

// Nullopt unless the value is a view of a storage.
std::optional<std::string_view> StorageKeyOf(const Value& tensor) {
  const Rebuild rebuild = Rebuild::Of(tensor);
  if (!rebuild.is_view()) return std::nullopt;
  const absl::StatusOr<StorageRef> ref =
      ReadStorageRef(*rebuild.arguments.front());
  return ref.ok() ? std::optional(ref->key) : std::nullopt;
}

// Walks breadth first, so that shallower values win name clashes and get the
// limited room for metadata.
class Flattener {
 public:
  Flattener(const Pickle& pickle, const Naming& naming, Findings& findings,
            Heap& heap)
      : naming_(naming),
        findings_(findings),
        heap_(heap),
        places_left_(pickle.mentions + kSparePlaces),
        values_left_(places_left_ * kValuesPerPlace) {}

  absl::StatusOr<Flattened> Run(const Value& root) && {
    const Value name{.kind = Value::Kind::kString,
                     .text = std::string(naming_.name)};
    TK_RETURN_IF_ERROR(Visit({}, &name, 0, root));
    while (!main_.empty() || !spare_.empty()) {
      std::deque<Place*>& queue = main_.empty() ? spare_ : main_;
      Place& place = *queue.front();
      queue.pop_front();
      const bool first = entered_.insert(place.value).second;
      if (first || Repeats(place)) TK_RETURN_IF_ERROR(Expand(place));
    }
    return std::move(result_);
  }

 private:
  // A value that has others in it.
  struct Place {
    std::string prefix;           // Empty, or ending in a dot.
    size_t depth = 0;             // The root is at 1.
    const Place* self = nullptr;  // The one that is kept, if this is a copy.
    const Place* parent = nullptr;
    const Value* value = nullptr;
    Role role = Role::kContainer;
    bool in_object = false;  // It, or one above it, is no container.
    bool quiet = false;      // Its plain values are no use as metadata.
    // It is beside what a state dict lists, and mostly repeats that. So it is
    // walked last, and gives only the tensors whose bytes no other name has.
    bool spare = false;
  };

  static Place AsSpare(Place place) {
    place.spare = place.quiet = true;
    return place;
  }

  // Whether a value is named again wherever it is met, as a state dict names a
  // shared module. Other objects can form a dense web, and are named once.
  static bool Repeats(const Place& place) {
    return !place.spare && (place.role != Role::kObject || place.value->keyed);
  }

  // An item is named by its position if it has no key that can be written as
  // text.
  static std::string NameIn(const Place& parent, const Value* key,
                            size_t position) {
    const std::optional<std::string> text =
        key == nullptr ? std::nullopt : TextOf(Unwrapped(*key));
    std::string name = parent.prefix + text.value_or(std::to_string(position));
    // Cut an overlong name to save memory, but leave it too long to be valid.
    if (name.size() > kMaxBlobNameBytes) name.resize(kMaxBlobNameBytes + 1);
    return name;
  }

  absl::Status Expand(const Place& place) {
    const Value& value = *place.value;
    switch (place.role) {
      case Role::kContainer:
        return value.is_sequence() ? VisitEach(place, value.items)
                                   : VisitMapping(place, value);
      case Role::kModule:
        return VisitModule(place, *value.state);
      case Role::kScriptModule:
        return VisitScriptModule(place, *value.state);
      case Role::kObject:
        return VisitObject(place, value);
      default:
        return VisitState(place, Rebuild::Of(value).attributes);
    }
  }

  absl::Status VisitEach(const Place& parent, Items items) {
    for (size_t i = 0; i < items.size(); ++i)
      TK_RETURN_IF_ERROR(Visit(parent, nullptr, i, *items[i]));
    return absl::OkStatus();
  }

  absl::Status VisitPairs(const Place& parent, Items items) {
    for (size_t i = 0; i + 1 < items.size(); i += 2)
      TK_RETURN_IF_ERROR(Visit(parent, items[i], i / 2, *items[i + 1]));
    return absl::OkStatus();
  }

  // A Counter is made from a dict, and Python 2's OrderedDict from pairs.
  absl::Status VisitMapping(const Place& parent, const Value& mapping) {
    const Value* initial =
        mapping.Arguments().empty() ? nullptr : mapping.Arguments().front();
    if (initial != nullptr && initial->keyed) {
      TK_RETURN_IF_ERROR(VisitPairs(parent, initial->items));
    } else if (initial != nullptr) {
      for (const Value* pair : initial->items) {
        if (pair->items.size() != 2)
          return Error(Reason::kDamagedFile,
                       "a dict is made of something other than pairs");
        TK_RETURN_IF_ERROR(VisitPairs(parent, pair->items));
      }
    }
    return VisitPairs(parent, mapping.items);
  }

  // The arguments and attributes of a dict's subclass often mirror its items.
  absl::Status VisitObject(const Place& place, const Value& object) {
    TK_RETURN_IF_ERROR(object.keyed ? VisitPairs(place, object.items)
                                    : VisitEach(place, object.items));
    const Place rest = object.keyed ? AsSpare(place) : place;
    TK_RETURN_IF_ERROR(VisitEach(rest, object.Arguments()));
    return VisitState(rest, object.state);
  }

  // It is a dict of attributes, or two of them for a class with slots, or
  // whatever the class chose.
  absl::Status VisitState(const Place& place, const Value* state) {
    if (state == nullptr || state->kind == Value::Kind::kNone)
      return absl::OkStatus();
    if (state->keyed) return VisitPairs(place, state->items);
    if (state->kind == Value::Kind::kTuple && state->items.size() == 2 &&
        state->items[1]->keyed &&
        (state->items[0]->keyed ||
         state->items[0]->kind == Value::Kind::kNone)) {
      TK_RETURN_IF_ERROR(VisitPairs(place, state->items[0]->items));
      return VisitPairs(place, state->items[1]->items);
    }
    const Value key{.kind = Value::Kind::kString, .text = "state"};
    return Visit(place, &key, 0, *state);
  }

  absl::Status VisitModule(const Place& place, const Value& state) {
    const Place beside = AsSpare(place);
    for (size_t i = 0; i + 1 < state.items.size(); i += 2) {
      const Value& key = *state.items[i];
      const Value& member = *state.items[i + 1];
      if (key.text == "_buffers" && member.keyed) {
        TK_RETURN_IF_ERROR(VisitBuffers(
            place, member, state.Find("_non_persistent_buffers_set")));
      } else if (IsOneOf(key.text, {"_parameters", "_buffers", "_modules"})) {
        TK_RETURN_IF_ERROR(VisitMapping(place, member));
      } else {
        TK_RETURN_IF_ERROR(Visit(beside, &key, i / 2, member));
      }
    }
    return absl::OkStatus();
  }

  // `unsaved` is a set of names, or null.
  absl::Status VisitBuffers(const Place& place, const Value& buffers,
                            const Value* unsaved) {
    if (unsaved != nullptr && !unsaved->Arguments().empty())
      unsaved = unsaved->Arguments().front();
    absl::flat_hash_set<std::string_view> names;
    for (const Value* name :
         unsaved == nullptr ? Items() : Items(unsaved->items)) {
      TK_RETURN_IF_ERROR(Spend(1 + name->text.size() / kValuesPerPlace));
      names.insert(name->text);
    }
    for (size_t i = 0; i + 1 < buffers.items.size(); i += 2) {
      TK_RETURN_IF_ERROR(Spend(1));
      if (!names.contains(buffers.items[i]->text)) {
        TK_RETURN_IF_ERROR(
            Visit(place, buffers.items[i], i / 2, *buffers.items[i + 1]));
      } else if (const auto key = StorageKeyOf(*buffers.items[i + 1])) {
        result_.storages.insert(*key);
      }
    }
    return absl::OkStatus();
  }

  // Its parameters, buffers and submodules are plain attributes.
  absl::Status VisitScriptModule(const Place& place, const Value& state) {
    const Place beside = AsSpare(place);
    for (size_t i = 0; i + 1 < state.items.size(); i += 2) {
      const Value& member = *state.items[i + 1];
      const bool listed = RoleOf(Unwrapped(member)) != Role::kContainer;
      TK_RETURN_IF_ERROR(
          Visit(listed ? place : beside, state.items[i], i / 2, member));
    }
    return absl::OkStatus();
  }

  absl::Status Visit(const Place& parent, const Value* key, size_t position,
                     const Value& item) {
    const auto name = [&] { return NameIn(parent, key, position); };
    const Value& value = Unwrapped(item);
    TK_RETURN_IF_ERROR(
        Spend(1 + value.items.size() +
              (value.state == nullptr ? 0 : value.state->items.size())));
    const Role role = RoleOf(value);
    if (role == Role::kTensor) return AddTensor(parent, name(), value);
    if (role != Role::kPlain) {
      const bool unnamed =
          parent.depth == 0 && !naming_.is_prefix && role != Role::kWrapper;
      return Enqueue(parent, unnamed ? "" : name() + '.', value, role);
    }
    if (parent.in_object && SpelledSizeOf(value) >= kSuspectBytes) {
      findings_.Skip(name(), "it is raw bytes");
    } else if (!parent.quiet && findings_.wants_values()) {
      const std::optional<std::string> text = TextOf(value);
      if (text && value.kind != Value::Kind::kNone)
        findings_.AddValue(name(), *text);
    }
    return absl::OkStatus();
  }

  static uint64_t SpelledSizeOf(const Value& value) {
    return (value.Arguments().empty() ? value : *value.Arguments().front())
        .range.size;
  }

  absl::Status AddTensor(const Place& parent, const std::string& name,
                         const Value& value) {
    const std::optional<std::string_view> key = StorageKeyOf(value);
    const bool new_storage = !key || result_.storages.insert(*key).second;
    const bool new_value = named_.insert(&value).second;
    if (parent.spare && !(new_storage && new_value)) return absl::OkStatus();
    TK_RETURN_IF_ERROR(TakePlace(name));
    result_.tensors.push_back({name, &value});
    if (Rebuild::Of(value).attributes == nullptr) return absl::OkStatus();
    return Enqueue(AsSpare(parent), name + '.', value, Role::kTensor);
  }

  absl::Status Enqueue(const Place& parent, std::string prefix,
                       const Value& value, Role role) {
    const bool in_object = parent.in_object || role != Role::kContainer;
    for (const Place* above = parent.self; in_object && above != nullptr;
         above = above->parent) {
      if (above->value == &value) return absl::OkStatus();
    }
    if (parent.spare && entered_.contains(&value)) return absl::OkStatus();
    if (parent.depth == kMaxDepth) {
      if (!in_object)
        return Error(
            Reason::kDamagedFile,
            "its state contains itself, or is nested more than {} deep",
            kMaxDepth);
      findings_.Skip(prefix, "it is nested too deep");
      return absl::OkStatus();
    }
    TK_RETURN_IF_ERROR(TakePlace(prefix));
    Place& place = places_.emplace_back(
        Place{.prefix = std::move(prefix),
              .depth = parent.depth + 1,
              .parent = parent.self,
              .value = &value,
              .role = role,
              .in_object = in_object,
              .quiet = parent.quiet || role == Role::kModule ||
                       role == Role::kScriptModule,
              .spare = parent.spare});
    place.self = &place;
    (place.spare ? spare_ : main_).push_back(&place);
    return absl::OkStatus();
  }

  absl::Status Spend(uint64_t values) {
    if (values > values_left_) return TooManyReferences();
    values_left_ -= values;
    return absl::OkStatus();
  }

  absl::Status TakePlace(const std::string& name) {
    if (places_left_-- == 0) return TooManyReferences();
    return heap_.Take(kMemoryPerPlace + 2 * name.size());
  }

  static absl::Status TooManyReferences() {
    return Error(Reason::kDamagedFile,
                 "its state contains itself, or repeats its parts as a pickle "
                 "bomb does");
  }

  const Naming& naming_;
  Findings& findings_;
  Heap& heap_;
  uint64_t places_left_;
  uint64_t values_left_;
  std::deque<Place> places_;
  std::deque<Place*> main_;
  std::deque<Place*> spare_;
  absl::flat_hash_set<const Value*> entered_;
  absl::flat_hash_set<const Value*> named_;
  Flattened result_;
};

}  // namespace

absl::StatusOr<Flattened> Flatten(const Pickle& pickle, const Naming& naming,
                                  Findings& findings, Heap& heap) {
  return Flattener(pickle, naming, findings, heap).Run(*pickle.root);
}

}  // namespace tensorkeep::pytorch
