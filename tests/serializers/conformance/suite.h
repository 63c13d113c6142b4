// The fixtures of the conformance suite. Their tests run for every format that
// the default registry has.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_SUITE_H_
#define TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_SUITE_H_

#include <algorithm>
#include <ostream>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tensorkeep/serializers/registry.h"

namespace tensorkeep {

inline void PrintTo(const FormatInfo& format, std::ostream* out) {
  *out << format.name;
}

namespace conformance {

class FormatTest : public testing::TestWithParam<FormatInfo> {
 protected:
  static const std::string& format() { return GetParam().name; }
};

class Decoding : public FormatTest {};
class Encoding : public FormatTest {};

inline std::vector<FormatInfo> FormatsThat(bool FormatInfo::* can) {
  std::vector<FormatInfo> formats = Registry::Default().Formats();
  std::erase_if(formats, [&](const FormatInfo& info) { return !(info.*can); });
  return formats;
}

inline std::string TestNameOf(const testing::TestParamInfo<FormatInfo>& info) {
  std::string name = info.param.name;
  std::ranges::replace(name, '.', '_');
  return name;
}

}  // namespace conformance
}  // namespace tensorkeep

#endif  // TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_SUITE_H_
