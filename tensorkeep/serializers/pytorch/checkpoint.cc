#include "tensorkeep/serializers/pytorch/checkpoint.h"

#include <utility>
#include <vector>

#include <algorithm>
#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/cursor.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/pytorch/globals.h"
#include "tensorkeep/serializers/zip/member.h"
#include "tensorkeep/serializers/zip/records.h"

namespace tensorkeep::pytorch {
namespace {

// The older form starts with a pickle of this number.
constexpr std::string_view kPickledMagic =
    "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
constexpr int64_t kOlderVersion = 1001;

// The id of the extra field with which PyTorch aligns each member's data.
constexpr std::string_view kPaddingField = "FB";

constexpr uint64_t kMemoryPerStorage = 256;

// Enough to tell the two forms apart, and too little to reach into a storage.
constexpr uint64_t kFormProbeBytes = 32;

constexpr std::string_view kPickleMember = "data.pkl";
constexpr std::string_view kConstantsMember = "constants.pkl";

// A member's name within the one folder that has them all. torch looks names up
// in any case.
std::string InnerNameOf(std::string_view name) {
  return AsciiLower(name.substr(name.find('/') + 1));
}

bool IsOlderForm(std::string_view probe) {
  // The magic follows the protocol number, and from protocol 4 on also a frame
  // header.
  const size_t magic = probe.find(kPickledMagic);
  return probe.starts_with('\x80') && (magic == 2 || magic == 11);
}

bool IsTar(std::string_view probe) {
  constexpr size_t kMagicOffset = 257;
  return probe.size() > kMagicOffset &&
         probe.substr(kMagicOffset).starts_with("ustar");
}

absl::Status AddStorage(std::string_view key, zip::Entry entry, Heap& heap,
                        Checkpoint& checkpoint) {
  TK_RETURN_IF_ERROR(heap.Take(kMemoryPerStorage + 2 * entry.name.size()));
  if (checkpoint.storages.emplace(key, std::move(entry)).second)
    return absl::OkStatus();
  return Error(Reason::kDamagedFile, "it has storage {} twice", Quote(key));
}

absl::Status ReadByteOrder(Source& file, const zip::Entry& entry,
                           Checkpoint& checkpoint) {
  zip::Member member(file, entry);
  TK_ASSIGN_OR_RETURN(const std::string order, ReadHead(member, 16));
  checkpoint.big_endian = order == "big";
  if (checkpoint.big_endian || order == "little") return absl::OkStatus();
  return Error(Reason::kDamagedFile, "its byte order is {}", Quote(order));
}

absl::Status ReadPickleMember(Source& file, const zip::Entry& entry, Heap& heap,
                              Pickle& pickle) {
  zip::Member member(file, entry);
  Cursor in(member);
  TK_RETURN_IF_ERROR(ReadPickle(in, heap, pickle));
  return member.Finish();
}

// Reads `pickle_name` and the storages in `folder`.
absl::Status ReadZipPart(Source& file, std::span<const zip::Entry> entries,
                         std::string_view pickle_name, std::string_view folder,
                         Heap& heap, Checkpoint& part) {
  const zip::Entry* pickle = nullptr;
  for (const zip::Entry& entry : entries) {
    const std::string name = InnerNameOf(entry.name);
    if (name == pickle_name && std::exchange(pickle, &entry) != nullptr) {
      return Error(Reason::kDamagedFile, "it has {} twice", Quote(entry.name));
    }
    if (name == "byteorder")
      TK_RETURN_IF_ERROR(ReadByteOrder(file, entry, part));
    if (name.starts_with(folder)) {
      const std::string_view key =
          std::string_view(entry.name)
              .substr(entry.name.size() - name.size() + folder.size());
      TK_RETURN_IF_ERROR(AddStorage(key, entry, heap, part));
    }
  }
  if (pickle == nullptr) {
    return Error(
        Reason::kUnsupportedContent,
        "it is a zip archive with no {}, so torch.save did not write it",
        pickle_name);
  }
  part.pickled = *pickle;
  return About("member", pickle->name,
               ReadPickleMember(file, *pickle, heap, part.pickle));
}

// Reads the zip form, whose members are all in one folder of any name.
absl::Status ReadZipForm(Source& file, Heap& heap, Checkpoint& checkpoint) {
  TK_ASSIGN_OR_RETURN(std::vector<zip::Entry> entries,
                      zip::ReadDirectory(file, heap));
  const std::string folder =
      entries.empty()
          ? ""
          : entries.front().name.substr(0, entries.front().name.find('/') + 1);
  std::erase_if(entries, [&](const zip::Entry& entry) {
    return entry.name.substr(0, entry.name.find('/') + 1) != folder;
  });
  TK_RETURN_IF_ERROR(
      ReadZipPart(file, entries, kPickleMember, "data/", heap, checkpoint));
  if (std::ranges::none_of(entries, [](const zip::Entry& entry) {
        return InnerNameOf(entry.name) == kConstantsMember;
      }))
    return absl::OkStatus();
  checkpoint.constants = std::make_unique<Checkpoint>();
  return ReadZipPart(file, entries, kConstantsMember, "constants/", heap,
                     *checkpoint.constants);
}

struct OlderStorage {
  StorageRef ref;
  FileRange data;
};

// Each storage is a count and then that many elements, little-endian on any
// machine. Only the pickle tells how wide the elements are. This reads nothing.
absl::StatusOr<std::vector<OlderStorage>> SkipOlderStorages(
    Cursor& in, const Pickle& pickle, const Value& keys, Heap& heap) {
  std::map<std::string_view, StorageRef> refs;
  for (const Value& value : pickle.values) {
    if (value.kind != Value::Kind::kPersistent || !value.GlobalName().empty())
      continue;
    TK_RETURN_IF_ERROR(heap.Take(kMemoryPerStorage));
    TK_ASSIGN_OR_RETURN(const StorageRef ref, ReadStorageRef(value));
    refs.emplace(ref.key, ref);
  }
  std::vector<OlderStorage> storages;
  for (const Value* key : keys.items) {
    const auto found = refs.find(key->text);
    if (found == refs.end()) {
      return Error(Reason::kDamagedFile, "nothing refers to storage {}",
                   Quote(key->text));
    }
    const StorageRef& ref = found->second;
    TK_RETURN_IF_ERROR(heap.Take(2 * sizeof(OlderStorage)));
    in.Skip(sizeof(uint64_t));
    in.Need(ref.count);  // So that the product cannot overflow.
    storages.push_back(
        {ref, in.Skip(ref.count * InfoOf(ref.dtype).block_bytes)});
    TK_RETURN_IF_ERROR(About("storage", ref.key, in.status()));
  }
  return storages;
}

// Five pickles in a row, of which the fourth is the saved value.
absl::StatusOr<std::vector<OlderStorage>> ReadOlderPickles(Cursor& in,
                                                           Heap& heap,
                                                           Pickle& saved) {
  Pickle magic;
  Pickle version;
  Pickle machine;
  Pickle keys;
  TK_RETURN_IF_ERROR(ReadPickle(in, heap, magic));
  TK_RETURN_IF_ERROR(ReadPickle(in, heap, version));
  if (version.root->integer != kOlderVersion) {
    return Error(Reason::kUnsupportedContent, "its version is not {}",
                 kOlderVersion);
  }
  TK_RETURN_IF_ERROR(ReadPickle(in, heap, machine));
  TK_RETURN_IF_ERROR(ReadPickle(in, heap, saved));

  TK_RETURN_IF_ERROR(ReadPickle(in, heap, keys));
  return SkipOlderStorages(in, saved, *keys.root, heap);
}

absl::Status CheckOlderCount(Source& file, const OlderStorage& storage) {
  Cursor in(file, {storage.data.offset - sizeof(uint64_t), sizeof(uint64_t)});
  if (const auto count = in.Fixed<uint64_t>(); count != storage.ref.count) {
    in.Fail(Error(Reason::kDamagedFile,
                  "it has {} elements, but should have {}", count,
                  storage.ref.count));
  }
  return About("storage", storage.ref.key, in.status());
}

absl::Status ReadOlderForm(Source& file, Heap& heap, Checkpoint& checkpoint) {
  Cursor in(file);
  TK_ASSIGN_OR_RETURN(const std::vector<OlderStorage> storages,
                      ReadOlderPickles(in, heap, checkpoint.pickle));
  for (const OlderStorage& storage : storages) {
    TK_RETURN_IF_ERROR(CheckOlderCount(file, storage));
    const auto& [ref, data] = storage;
    TK_RETURN_IF_ERROR(AddStorage(
        ref.key, {std::string(ref.key), data, data.size}, heap, checkpoint));
  }
  const uint64_t pickled_bytes =
      storages.empty() ? in.offset() : storages.front().data.offset;
  checkpoint.pickled = {"", {0, pickled_bytes}, pickled_bytes};
  checkpoint.stray_bytes = in.left();
  return absl::OkStatus();
}

}  // namespace

// A reference is the tuple ("storage", type, key, device, count). The older
// form adds None or, for a part of a storage, (key of the part, first, count).
absl::StatusOr<StorageRef> ReadStorageRef(const Value& value) {
  const auto malformed = [] {
    return Error(Reason::kDamagedFile, "a reference to a storage is malformed");
  };
  if (value.kind == Value::Kind::kCall)
    return Error(Reason::kUnsupportedContent,
                 "its storage is a pickle of its own");
  if (value.kind != Value::Kind::kPersistent) return malformed();
  const std::vector<const Value*>& fields = value.argument->items;
  if (fields.size() < 5 || fields[0]->text != "storage") return malformed();
  const std::optional<DType> dtype = DTypeOfStorage(fields[1]->GlobalName());
  if (!dtype && fields[1]->kind == Value::Kind::kGlobal) {
    return Error(Reason::kUnsupportedContent, "no tensor has the dtype of {}",
                 Quote(fields[1]->text));
  }
  if (!dtype || fields[2]->kind != Value::Kind::kString ||
      fields[3]->kind != Value::Kind::kString || !fields[4]->is_count()) {
    return malformed();
  }
  StorageRef ref{*dtype, fields[2]->text, fields[3]->text,
                 static_cast<uint64_t>(fields[4]->integer)};
  if (fields.size() > 5 && fields[5]->kind != Value::Kind::kNone) {
    const std::vector<const Value*>& part = fields[5]->items;
    if (part.size() != 3 || !part[1]->is_count()) return malformed();
    ref.first = part[1]->integer;
  }
  return ref;
}

Match RecognizeCheckpoint(std::string_view path, std::string_view probe) {
  if (HasExtension(path, kRankExtension)) return Match::kNo;
  if (IsOlderForm(probe)) return Match::kCertain;
  const bool named = HasExtension(path, ".pt") || HasExtension(path, ".pth") ||
                     HasExtension(path, ".ckpt");
  if (const std::optional<zip::FirstEntry> first = zip::PeekFirstEntry(probe)) {
    if (first->extra.starts_with(kPaddingField)) return Match::kCertain;
    // Another program may have zipped it again.
    return named || first->name.ends_with("/data.pkl") ? Match::kLikely
                                                       : Match::kNo;
  }
  return named && IsTar(probe) ? Match::kLikely : Match::kNo;
}

absl::StatusOr<FilePlan> PlanCheckpoint(uint64_t size, std::string_view head,
                                        DecodeSink& sink) {
  constexpr uint64_t kHeadGrowth = 8;
  if (!IsOlderForm(head.substr(0, kProbeBytes)))
    return FilePlan{.cuts = CutPlan(size)};
  Excerpts file(size);
  file.Add(0, {nullptr, head});
  Cursor in(file);
  Heap heap(sink);
  Pickle saved;
  const auto storages = ReadOlderPickles(in, heap, saved);
  if (file.TakeMiss()) {
    return FilePlan{.head_bytes_needed =
                        std::min(size, kHeadGrowth * head.size())};
  }
  if (BlamesFile(storages.status())) return FilePlan{.cuts = CutPlan(size)};
  TK_RETURN_IF_ERROR(storages.status());
  FilePlan plan;
  for (const OlderStorage& storage : *storages) {
    plan.cuts.ExtendTo(storage.data.offset);
    plan.cuts.ExtendTo(storage.data.end());
  }
  plan.cuts.ExtendTo(size);
  return plan;
}

absl::Status ReadCheckpoint(Source& file, Heap& heap, Checkpoint& checkpoint) {
  TK_ASSIGN_OR_RETURN(const std::string start, ReadHead(file, kFormProbeBytes));
  if (IsOlderForm(start)) return ReadOlderForm(file, heap, checkpoint);
  if (start.starts_with(zip::kLocalHeader))
    return ReadZipForm(file, heap, checkpoint);
  TK_ASSIGN_OR_RETURN(const std::string probe, ReadHead(file, kProbeBytes));
  if (IsTar(probe)) {
    return Error(
        Reason::kUnsupportedContent,
        "it is a tar archive, as PyTorch 0.1 wrote; load it and save it again");
  }
  return Error(Reason::kDamagedFile,
               "it does not start as a PyTorch checkpoint does");
}

absl::Status ForEachPickle(Source& file, Heap& heap,
                           absl::FunctionRef<void(const Pickle&)> take) {
  TK_ASSIGN_OR_RETURN(const std::string start, ReadHead(file, kFormProbeBytes));
  if (!start.starts_with(zip::kLocalHeader)) {
    Cursor in(file);
    for (int left = IsOlderForm(start) ? 5 : 1; left > 0; --left) {
      Pickle pickle;
      TK_RETURN_IF_ERROR(ReadPickle(in, heap, pickle));
      take(pickle);
    }
    // torch.load goes on to the next, if the first stands for the magic number.
    if (IsOlderForm(start) || in.left() == 0) return absl::OkStatus();
    return Error(Reason::kUnsupportedContent,
                 "{} bytes follow its first pickle", in.left());
  }
  TK_ASSIGN_OR_RETURN(const std::vector<zip::Entry> entries,
                      zip::FindMembers(file, heap, [](std::string_view name) {
                        return HasExtension(name, ".pkl");
                      }));
  for (const zip::Entry& entry : entries) {
    const std::string name = InnerNameOf(entry.name);
    if (name != kPickleMember && name != kConstantsMember) continue;
    Pickle pickle;
    TK_RETURN_IF_ERROR(About("member", entry.name,
                             ReadPickleMember(file, entry, heap, pickle)));
    take(pickle);
  }
  return absl::OkStatus();
}

}  // namespace tensorkeep::pytorch
