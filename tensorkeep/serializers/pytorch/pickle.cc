#include "tensorkeep/serializers/pytorch/pickle.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>
#include <utility>

#include "tensorkeep/base/error.h"

namespace tensorkeep::pytorch {
namespace {

constexpr uint64_t kMaxStringBytes = 64 * kKiB;
constexpr uint64_t kMaxScalarBytes = 16;
constexpr size_t kMaxLineBytes = kKiB;

// Memory for a value's slot on the stack and then in a container, both of which
// grow by doubling.
constexpr uint64_t kMemoryPerMention = 4 * sizeof(void*);
constexpr uint64_t kMemoryPerMemo = 64;

// Named as in Python's pickletools.
enum class Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kDup = '2',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kInt = 'I',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kObj = 'o',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kExt1 = 0x82,
  kExt2 = 0x83,
  kExt4 = 0x84,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjEx = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
  kNextBuffer = 0x97,
};

// The stack machine. Failures go to the cursor, which ends the run; until then
// a stand-in takes the place of any value that is missing.
class Unpickler {
 public:
  using Kind = Value::Kind;

  Unpickler(Cursor& in, Heap& heap, Pickle& pickle)
      : in_(in), heap_(heap), pickle_(pickle) {}

  absl::Status Run() {
    const bool marked = Opcode{in_.Byte()} == Opcode::kProto;
    if (const uint8_t protocol = in_.Byte();
        !marked || protocol < 2 || protocol > 5) {
      in_.Fail(Error(Reason::kUnsupportedContent,
                     "it is not a pickle of protocol 2 to 5"));
    }
    while (in_.ok()) {
      start_ = in_.offset();
      const Opcode opcode{in_.Byte()};
      if (opcode == Opcode::kStop) {
        pickle_.root = Pop();
        break;
      }
      Execute(opcode);
    }
    return in_.status();
  }

 private:
  void Execute(Opcode opcode) {
    switch (opcode) {
      // Scalars.
      case Opcode::kNone:
        return Make({});
      case Opcode::kNewTrue:
      case Opcode::kNewFalse:
        return Make({.kind = Kind::kBool,
                     .integer = opcode == Opcode::kNewTrue ? 1 : 0});
      case Opcode::kBinInt1:
        return MakeInteger(in_.Byte());
      case Opcode::kBinInt2:
        return MakeInteger(in_.Fixed<uint16_t>());
      case Opcode::kBinInt:
        return MakeInteger(in_.Fixed<int32_t>());
      case Opcode::kInt:
        return MakeDecimal(Line());
      case Opcode::kLong1:
        return MakeLong(in_.Byte());
      case Opcode::kLong4:
        return MakeLong(in_.Fixed<uint32_t>());
      case Opcode::kBinFloat:
        return Make({.kind = Kind::kFloat,
                     .real = std::bit_cast<double>(
                         __builtin_bswap64(in_.Fixed<uint64_t>()))});
      case Opcode::kShortBinString:
      case Opcode::kShortBinUnicode:
        return MakeString(in_.Byte());
      case Opcode::kBinString:
      case Opcode::kBinUnicode:
        return MakeString(in_.Fixed<uint32_t>());
      case Opcode::kBinUnicode8:
        return MakeString(in_.Fixed<uint64_t>());
      case Opcode::kShortBinBytes:
        return MakeOpaque(in_.Byte());
      case Opcode::kBinBytes:
        return MakeOpaque(in_.Fixed<uint32_t>());
      case Opcode::kBinBytes8:
      case Opcode::kByteArray8:
        return MakeOpaque(in_.Fixed<uint64_t>());

      // Containers.
      case Opcode::kEmptyTuple:
        return Collect(Kind::kTuple, 0);
      case Opcode::kTuple1:
        return Collect(Kind::kTuple, 1);
      case Opcode::kTuple2:
        return Collect(Kind::kTuple, 2);
      case Opcode::kTuple3:
        return Collect(Kind::kTuple, 3);
      case Opcode::kTuple:
        return Collect(Kind::kTuple, PopMark());
      case Opcode::kFrozenSet:
        return Collect(Kind::kSet, PopMark());
      case Opcode::kEmptySet:
        return Collect(Kind::kSet, 0);
      case Opcode::kEmptyList:
        return Collect(Kind::kList, 0);
      case Opcode::kEmptyDict:
        return Collect(Kind::kDict, 0);
      case Opcode::kAppend:
        return Extend(Kind::kList, 1);
      case Opcode::kAppends:
        return Extend(Kind::kList, PopMark());
      case Opcode::kAddItems:
        return Extend(Kind::kSet, PopMark());
      case Opcode::kSetItem:
        return Extend(Kind::kDict, 2);
      case Opcode::kSetItems:
        return Extend(Kind::kDict, PopMark());

      // Objects.
      case Opcode::kGlobal: {
        const std::string module = Line();
        return MakeGlobal(module, Line());
      }
      case Opcode::kStackGlobal: {
        const Value* name = Pop(Kind::kString);
        return MakeGlobal(Pop(Kind::kString)->text, name->text);
      }
      case Opcode::kNewObjEx:
        Pop();  // Keyword arguments.
        [[fallthrough]];
      case Opcode::kNewObj:
      case Opcode::kReduce:
        return MakeCall();
      case Opcode::kObj:  // Its class comes first after the mark.
        Collect(Kind::kTuple, std::max<size_t>(PopMark(), 1) - 1);
        return MakeCall();
      case Opcode::kBuild: {
        const Value* state = Pop();
        if (Value* object = Top(); object->kind == Kind::kCall)
          object->state = state;
        return;
      }
      case Opcode::kBinPersId:
        return Make({.kind = Kind::kPersistent, .argument = Pop()});
      case Opcode::kExt1:
      case Opcode::kExt2:
      case Opcode::kExt4:
      case Opcode::kNextBuffer:
        return in_.Fail(Error(
            Reason::kUnsupportedContent,
            "its pickle needs an extension or a buffer from outside the file"));

      // The stack and the memo.
      case Opcode::kFrame:
        in_.Skip(sizeof(uint64_t));
        return;
      case Opcode::kMark:
        in_.Fail(heap_.Take(kMemoryPerMention));
        return marks_.push_back(stack_.size());
      case Opcode::kPopMark:
        PopMany(PopMark());
        return;
      case Opcode::kPop:
        Pop();
        return;
      case Opcode::kDup:
        return Push(Top());
      case Opcode::kBinPut:
        return Remember(in_.Byte());
      case Opcode::kLongBinPut:
        return Remember(in_.Fixed<uint32_t>());
      case Opcode::kMemoize:
        return Remember(memo_.size());
      case Opcode::kBinGet:
        return Recall(in_.Byte());
      case Opcode::kLongBinGet:
        return Recall(in_.Fixed<uint32_t>());

      default:
        return Malformed(
            fmt::format("unknown opcode {:#04x}", static_cast<int>(opcode)));
    }
  }

  void Make(Value value) {
    in_.Fail(heap_.Take(sizeof(Value) + value.text.size()));
    Push(&pickle_.values.emplace_back(std::move(value)));
  }

  void MakeInteger(int64_t number) {
    Make({.kind = Kind::kInteger, .integer = number});
  }

  // Python 2 wrote this for an int past 32 bits, whatever the protocol.
  void MakeDecimal(const std::string& digits) {
    int64_t number = 0;
    const char* end = digits.data() + digits.size();
    const auto result = std::from_chars(digits.data(), end, number);
    if (result.ec != std::errc() || result.ptr != end)
      Malformed("a bad integer");
    MakeInteger(number);
  }

  // Two's complement, little-endian.
  void MakeLong(uint64_t size) {
    if (size > sizeof(uint64_t) + 1) {
      MakeOpaque(size);
      return;
    }
    const std::string bytes = in_.String(size);
    uint64_t bits =
        !bytes.empty() && (bytes.back() & 0x80) != 0 ? UINT64_MAX : 0;
    bytes.copy(reinterpret_cast<char*>(&bits), sizeof(bits));
    if (bytes.size() <= sizeof(bits)) {
      MakeInteger(static_cast<int64_t>(bits));
    } else if (bytes.back() == 0) {
      Make({.kind = Kind::kString, .text = std::to_string(bits)});
    } else {
      MakeOpaque(0);
    }
  }

  void MakeString(uint64_t size) {
    if (size > kMaxStringBytes) {
      MakeOpaque(size);
    } else {
      const FileRange range{in_.offset(), size};
      Make({.kind = Kind::kString, .text = in_.String(size), .range = range});
    }
  }

  void MakeOpaque(uint64_t size) {
    const FileRange range{in_.offset(), size};
    std::string text = in_.String(size <= kMaxScalarBytes ? size : 0);
    in_.Skip(size - text.size());
    Make({.kind = Kind::kOpaque, .text = std::move(text), .range = range});
  }

  void MakeGlobal(const std::string& module, const std::string& name) {
    // Protocol 2 keeps Python 2's name for it.
    Make(
        {.kind = Kind::kGlobal,
         .text = (module == "__builtin__" ? "builtins" : module) + '.' + name});
  }

  void MakeCall() {
    const Value* arguments = Pop(Kind::kTuple);
    Make({.kind = Kind::kCall, .callee = Pop(), .argument = arguments});
  }

  void Collect(Kind kind, size_t count) {
    Make({.kind = kind, .items = PopMany(count)});
  }

  void Extend(Kind kind, size_t count) {
    if (kind == Kind::kDict && count % 2 != 0)
      Malformed("a key without a value");
    const std::vector<const Value*> items = PopMany(count);
    Value& target = *Top();
    if (target.kind != kind && target.kind != Kind::kCall) {
      Malformed("items for a value that takes none");
    }
    target.keyed =
        kind == Kind::kDict && (target.keyed || target.items.empty());
    target.items.insert(target.items.end(), items.begin(), items.end());
  }

  void Remember(uint64_t index) {
    in_.Fail(heap_.Take(kMemoryPerMemo));
    memo_[index] = Top();
  }

  void Recall(uint64_t index) {
    if (const auto found = memo_.find(index); found != memo_.end()) {
      Push(found->second);
    } else {
      Malformed("a reference to nothing");
    }
  }

  void Push(Value* value) {
    in_.Fail(heap_.Take(kMemoryPerMention));
    ++pickle_.mentions;
    stack_.push_back(value);
  }

  // Whether that many values lie above the last mark. If not, it fails.
  bool Has(size_t count) {
    if (count <= stack_.size() - (marks_.empty() ? 0 : marks_.back()))
      return true;
    Malformed("too few values on the stack");
    return false;
  }

  Value* Top() { return Has(1) ? stack_.back() : &stand_in_; }

  const Value* Pop() {
    if (!Has(1)) return &stand_in_;
    const Value* top = stack_.back();
    stack_.pop_back();
    return top;
  }

  const Value* Pop(Kind kind) {
    const Value* top = Pop();
    if (top->kind != kind) Malformed("a value of the wrong type");
    return top;
  }

  std::vector<const Value*> PopMany(size_t count) {
    if (!Has(count)) return {};
    const auto top = std::span(stack_).last(count);
    std::vector<const Value*> values(top.begin(), top.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  // Returns how many values lay above it.
  size_t PopMark() {
    if (marks_.empty()) {
      Malformed("no mark on the stack");
      return 0;
    }
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  std::string Line() {
    std::string line;
    for (uint8_t byte = in_.Byte(); in_.ok() && byte != '\n';
         byte = in_.Byte()) {
      if (line.size() == kMaxLineBytes) Malformed("a line that does not end");
      line += static_cast<char>(byte);
    }
    return line;
  }

  void Malformed(std::string_view what) {
    in_.Fail(Error(Reason::kDamagedFile, "its pickle has {} at offset {}", what,
                   start_));
  }

  Cursor& in_;
  Heap& heap_;
  Pickle& pickle_;
  uint64_t start_ = 0;  // Of the opcode in hand.
  std::vector<Value*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, Value*> memo_;  // Its indexes may be far apart.
  Value stand_in_;
};

}  // namespace

std::string_view Value::GlobalName() const {
  if (kind == Kind::kGlobal) return text;
  // The older form of torch.save refers to a module's class as ("module", the
  // class, the path of its source, that source).
  const bool is_class = kind == Kind::kPersistent &&
                        argument->items.size() > 1 &&
                        argument->items[0]->text == "module" &&
                        argument->items[1]->kind == Kind::kGlobal;
  return is_class ? std::string_view(argument->items[1]->text) : "";
}

const Value* Value::Find(std::string_view key) const {
  if (!keyed) return nullptr;
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i]->kind == Kind::kString && items[i]->text == key)
      return items[i + 1];
  }
  return nullptr;
}

absl::Status ReadPickle(Cursor& in, Heap& heap, Pickle& pickle) {
  return Unpickler(in, heap, pickle).Run();
}

}  // namespace tensorkeep::pytorch
