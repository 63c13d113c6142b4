#include "tensorkeep/storage/catalog/postgres/wire.h"

#include <libpq-fe.h>
#include <algorithm>
#include "absl/strings/str_replace.h"
#include "fmt/format.h"
#include "tensorkeep/base/text.h"

namespace tensorkeep {
namespace {

// From pg_type, where they never change.
struct PostgresType {
  Oid one;
  Oid array;
};
constexpr PostgresType kByteaType = {17, 1001};
constexpr PostgresType kInt8Type = {20, 1016};
constexpr PostgresType kTextType = {25, 1009};
constexpr Oid kNumericType = 1700;

int64_t SignedBigEndian(std::string_view bytes) {
  int64_t value = bytes.empty() || (bytes.front() & 0x80) == 0 ? 0 : -1;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

// A sum of integers: words for the count of digits, the power of the first, the
// sign and the scale; and then digits in base 10,000.
int64_t WholeNumeric(std::string_view bytes) {
  constexpr size_t kHeaderWords = 4;
  const auto word = [&](size_t index) {
    return SignedBigEndian(bytes.substr(std::min(2 * index, bytes.size()), 2));
  };
  uint64_t value = 0;
  for (int64_t digit = 0; digit <= word(1); ++digit) {
    value = value * 10'000 + word(kHeaderWords + digit);
  }
  return static_cast<int64_t>(word(2) == 0 ? value : -value);
}

void AppendBigEndian(uint64_t value, int bytes, std::string& out) {
  while (bytes-- > 0) out += static_cast<char>(value >> (8 * bytes));
}

PostgresType TypeOf(const SqlValue& arg) {
  if (std::holds_alternative<int64_t>(arg.value)) return kInt8Type;
  return std::holds_alternative<Binary>(arg.value) ? kByteaType : kTextType;
}

// Within an array, each value comes after its size.
void AppendValue(const SqlValue& arg, bool in_array, std::string& out) {
  if (const auto* number = std::get_if<int64_t>(&arg.value)) {
    if (in_array) AppendBigEndian(sizeof *number, 4, out);
    return AppendBigEndian(*number, sizeof *number, out);
  }
  const auto* text = std::get_if<std::string_view>(&arg.value);
  const std::string_view bytes =
      text != nullptr ? *text : std::get<Binary>(arg.value).bytes;
  if (in_array) AppendBigEndian(bytes.size(), 4, out);
  out += bytes;
}

PostgresParameter ArrayHeader(PostgresType type, size_t count) {
  PostgresParameter array{type.array};
  // One dimension, no NULL, the elements' type and count, and the first index.
  for (const uint64_t word :
       std::initializer_list<uint64_t>{1, 0, type.one, count, 1}) {
    AppendBigEndian(word, 4, array.bytes);
  }
  return array;
}

std::string Translate(std::string_view sql, const char* parameter) {
  return absl::StrReplaceAll(
      std::string(sql), {{"?", parameter}, {"next_id()", "nextval('ids')"}});
}

}  // namespace

std::string ForOneRun(std::string_view sql) { return Translate(sql, "$"); }

std::optional<std::string> ForManyRuns(std::string_view sql,
                                       size_t parameters) {
  std::string arrays;
  std::string columns;
  for (size_t i = 1; i <= parameters; ++i) {
    arrays += fmt::format("{}${}", i > 1 ? ", " : "", i);
    columns += fmt::format("p{}, ", i);
  }
  const std::string runs =
      fmt::format("unnest({}) WITH ORDINALITY AS runs({}run)", arrays, columns);
  const std::string text = Translate(sql, "runs.p");
  if (text.starts_with("SELECT ")) {
    // OFFSET keeps the planner from making a join of it, which could read a
    // whole index. Each run then costs what it would alone.
    return fmt::format(
        "SELECT found.*, runs.run FROM {}, LATERAL ({} OFFSET 0) AS found",
        runs, text);
  }
  constexpr std::string_view kValues = " VALUES (";
  const size_t values = text.find(kValues);
  if (!text.starts_with("INSERT ") || values == std::string::npos)
    return std::nullopt;
  const size_t start = values + kValues.size();
  const size_t end = text.rfind(')', text.find(" ON CONFLICT"));
  return fmt::format("{} SELECT {} FROM {}{}", text.substr(0, values),
                     text.substr(start, end - start), runs,
                     text.substr(end + 1));
}

PostgresParameters EncodeRun(SqlArgs args) {
  PostgresParameters parameters;
  parameters.reserve(args.size());
  for (const SqlValue& arg : args) {
    parameters.push_back({TypeOf(arg).one});
    AppendValue(arg, /*in_array=*/false, parameters.back().bytes);
  }
  return parameters;
}

PostgresParameters EncodeRuns(size_t runs, Transaction::Binder binder) {
  PostgresParameters arrays;
  for (size_t run = 0; run < runs; ++run) {
    binder(run, [&](SqlArgs args) {
      for (size_t i = 0; i < args.size(); ++i) {
        if (run == 0) arrays.push_back(ArrayHeader(TypeOf(args[i]), runs));
        AppendValue(args[i], /*in_array=*/true, arrays[i].bytes);
      }
    });
  }
  return arrays;
}

int64_t PostgresRow::Int(int column) const {
  return PQftype(result_, column) == kNumericType
             ? WholeNumeric(View(column))
             : SignedBigEndian(View(column));
}

std::string_view PostgresRow::View(int column) const {
  return {PQgetvalue(result_, row_, column),
          static_cast<size_t>(PQgetlength(result_, row_, column))};
}

}  // namespace tensorkeep
