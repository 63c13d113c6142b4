// The files of web/, which the build puts into the binary.

#ifndef TENSORKEEP_SERVER_PAGES_ASSETS_H_
#define TENSORKEEP_SERVER_PAGES_ASSETS_H_

#include <span>
#include <string_view>

namespace tensorkeep::pages {

struct Asset {
  std::string_view name;  // Such as "app.js".
  std::string_view text;
};

std::span<const Asset> Assets();

}  // namespace tensorkeep::pages

#endif  // TENSORKEEP_SERVER_PAGES_ASSETS_H_
