// The URLs of the web pages. The pages are a program that runs in the browser.
// It gets all its data by calling methods of the API, in protobuf's JSON, so
// that their rules of access and their audit hold as for any other client.

#ifndef TENSORKEEP_SERVER_PAGES_ENDPOINTS_H_
#define TENSORKEEP_SERVER_PAGES_ENDPOINTS_H_

#include <vector>

#include "tensorkeep/server/hub/endpoints.h"

namespace tensorkeep::pages {

std::vector<hub::Endpoint> Endpoints();

}  // namespace tensorkeep::pages

#endif  // TENSORKEEP_SERVER_PAGES_ENDPOINTS_H_
