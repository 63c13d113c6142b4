// Serves the HTTP port: finds each request's handler, and admits and records it
// as a call.

#ifndef TENSORKEEP_SERVER_HUB_ROUTER_H_
#define TENSORKEEP_SERVER_HUB_ROUTER_H_

#include <string>
#include <vector>

#include "tensorkeep/server/hub/endpoints.h"

namespace tensorkeep::hub {

// Thread-safe. Its arguments must outlive it.
class Router {
 public:
  // It serves `others` beside the Hub's endpoints. A server without tokens
  // answers only to `hosts`, and to names that no web site can own.
  Router(Services services, std::vector<Endpoint> others,
         std::vector<std::string> hosts, Admission& admission,
         Metrics& metrics);

  // An http::Handler.
  void Serve(http::Exchange& exchange) const;

 private:
  absl::Status CheckSite(const http::Request& request) const;

  const Services services_;
  std::vector<Endpoint> endpoints_;
  const std::vector<std::string> hosts_;
  Admission& admission_;
  std::vector<Route> routes_;  // One for each endpoint.
};

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_ROUTER_H_
