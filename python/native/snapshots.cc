// The copies of a state that background saves hold.

#include <sys/mman.h>

#include <atomic>
#include <memory>
#include <vector>

#include "python/native/bindings.h"
#include "python/native/memory.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/tensor/page_pool.h"

namespace tensorkeep::python {
namespace {

// So that two threads never write to one cache line.
constexpr size_t kCopyAlignment = 64;

// The memory of one snapshot.
struct Pages {
  Pages(char* data, size_t bytes) : data(data), bytes(bytes) {
    // Otherwise each of a DataLoader's forks would keep the old contents, and
    // make the next snapshot copy its pages first.
    madvise(data, bytes, MADV_WIPEONFORK);
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(data, bytes); }

  char* const data;
  const size_t bytes;
};

// Fresh pages cost more than the copy into them, so this keeps those of the
// largest snapshot for the next. Thread-safe without a lock, and so in a fork
// too.
class SparePages {
 public:
  ~SparePages() { Swap(nullptr); }

  // Null if the system has no memory.
  std::unique_ptr<Pages> Take(size_t bytes) {
    if (auto spare = Swap(nullptr); spare != nullptr && spare->bytes >= bytes)
      return spare;
    char* data = MapPages(bytes);
    return data == nullptr ? nullptr : std::make_unique<Pages>(data, bytes);
  }

  void Return(std::unique_ptr<Pages> pages) {
    // The system may take them back whenever it runs short.
    if (madvise(pages->data, pages->bytes, MADV_FREE) != 0) return;
    std::unique_ptr<Pages> other = Swap(nullptr);
    if (other != nullptr && other->bytes > pages->bytes) pages.swap(other);
    Swap(std::move(pages));
  }

 private:
  std::unique_ptr<Pages> Swap(std::unique_ptr<Pages> pages) {
    return std::unique_ptr<Pages>(spare_.exchange(pages.release()));
  }

  std::atomic<Pages*> spare_ = nullptr;
};

// Thread-safe. Its copies may outlive it.
class Snapshots {
 public:
  // A copy on the host of each region.
  absl::StatusOr<std::vector<Memory>> Take(const std::vector<Region>& regions,
                                           const client::CallOptions& options) {
    std::vector<size_t> starts = {0};
    for (const auto& [address, bytes, device] : regions)
      starts.push_back(RoundUp(starts.back() + bytes, kCopyAlignment));
    TK_ASSIGN_OR_RETURN(const Buffer all, Allocate(starts.back()));
    std::vector<Memory> copies;
    copies.reserve(regions.size());
    for (size_t i = 0; i < regions.size(); ++i)
      copies.push_back(
          Memory::Unpooled(all.Sub(starts[i], std::get<1>(regions[i]))));
    TK_RETURN_IF_ERROR(CopyToHost(regions, copies, options));
    return copies;
  }

 private:
  absl::StatusOr<Buffer> Allocate(size_t bytes) {
    if (bytes == 0) return Buffer();
    Pages* taken = spare_->Take(bytes).release();
    if (taken == nullptr) {
      return Error(Reason::kDeviceFull, "cannot allocate {} of host memory",
                   FormatBytes(bytes));
    }
    const std::shared_ptr<Pages> pages(
        taken, [spare = std::weak_ptr(spare_)](Pages* done) {
          std::unique_ptr<Pages> owned(done);
          if (const auto keeper = spare.lock())
            keeper->Return(std::move(owned));
        });
    return Buffer(HostDevice(), {pages, pages->data}, bytes);
  }

  const std::shared_ptr<SparePages> spare_ = std::make_shared<SparePages>();
};

}  // namespace

void BindSnapshots(nb::module_& module) {
  nb::class_<Snapshots>(module, "Snapshots")
      .def(nb::init<>())
      .def("take", [](Snapshots& self, const std::vector<Region>& regions) {
        return Call().Run(
            [&](const auto& options) { return self.Take(regions, options); });
      });
}

}  // namespace tensorkeep::python
