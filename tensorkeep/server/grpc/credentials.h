// The server's TLS credentials.

#ifndef TENSORKEEP_SERVER_GRPC_CREDENTIALS_H_
#define TENSORKEEP_SERVER_GRPC_CREDENTIALS_H_

#include <memory>

#include "tensorkeep/server/core/certificates.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace tensorkeep {

// Plaintext if `certificates` is null. Otherwise each new connection gets the
// current ones.
//
// The result serves one port, whose connections must be handed to gRPC one at a
// time, because gRPC swaps its TLS context without a lock. It must outlive the
// gRPC server, and `certificates` must outlive it.
std::shared_ptr<grpc::ServerCredentials> GrpcCredentials(
    const Certificates* certificates);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_GRPC_CREDENTIALS_H_
