// The parts of the module. tensorkeep/_native.pyi gives what they define.

#ifndef TENSORKEEP_CLIENT_PYTHON_NATIVE_BINDINGS_H_
#define TENSORKEEP_CLIENT_PYTHON_NATIVE_BINDINGS_H_

#include <memory>

#include "tensorkeep/client/client.h"
#include "tensorkeep/client/python/native/call.h"

namespace tensorkeep::python {

struct ClientHandle {
  std::shared_ptr<const Client> client;

  const Client* operator->() const { return client.get(); }
};

void BindDlpack(nb::module_& module);
void BindManagement(nb::class_<ClientHandle>& type);
void BindTransfers(nb::class_<ClientHandle>& type);

}  // namespace tensorkeep::python

#endif  // TENSORKEEP_CLIENT_PYTHON_NATIVE_BINDINGS_H_
