#include "flybots/support/storage.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>
#include <stdexcept>

#include "flybots/support/text.hpp"

namespace flybots {

constexpr std::size_t kWordBytes = 4;
[[maybe_unused]] constexpr std::size_t kHugePage = std::size_t{2} << 20U;

std::size_t Storage::bytes_per_drone() const {
  std::size_t bytes = 0;
  for (const Array& array : arrays_) bytes += array.block_bytes / kWidth;
  return bytes;
}

void* Storage::allocate_bytes(std::size_t block_bytes) {
  constexpr std::size_t kOutputBytes = 600;  // what two steps' results take for each drone
  const std::size_t needed = (bytes_per_drone() + block_bytes / kWidth + kOutputBytes) * drones_;
  const auto installed = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (needed > installed) {
    throw std::invalid_argument(text(drones_, " drones need over ", needed >> 20U,
                                     " MiB with these options, and this machine has ",
                                     installed >> 20U, " MiB; lower num_envs"));
  }

  // calloc leaves the pages untouched, so a batch that is too large is refused at once.
  const std::size_t bytes = block_bytes * blocks();
  std::size_t space = bytes + kAlignment;
  std::unique_ptr<void, void (*)(void*)> owner(std::calloc(space, 1), std::free);
  if (!owner) throw std::bad_alloc();
  void* data = owner.get();
  std::align(kAlignment, bytes, data, space);
#if defined(MADV_HUGEPAGE)
  // Each step sweeps the whole array, which would otherwise miss the TLB on every page.
  void* pages = data;
  std::size_t page_space = bytes;
  if (std::align(kHugePage, kHugePage, pages, page_space))
    madvise(pages, page_space, MADV_HUGEPAGE);
#endif
  arrays_.push_back({std::move(owner), static_cast<std::byte*>(data), block_bytes});
  return data;
}

template <class Visit>
void Storage::for_each_word(Visit visit) const {
  std::size_t offset = 0;
  for (const Array& array : arrays_) {
    for (std::size_t drone = 0; drone < drones_; ++drone) {
      std::byte* first =
          array.data + drone / kWidth * array.block_bytes + drone % kWidth * kWordBytes;
      for (std::size_t at = 0; at < array.block_bytes; at += kWidth * kWordBytes) {
        visit(first + at, offset);
        offset += kWordBytes;
      }
    }
  }
}

std::vector<std::byte> Storage::snapshot() const {
  std::vector<std::byte> bytes(bytes_per_drone() * drones_);
  for_each_word([&](const std::byte* word, std::size_t offset) {
    std::memcpy(&bytes[offset], word, kWordBytes);
  });
  return bytes;
}

void Storage::restore(std::span<const std::byte> snapshot) {
  if (snapshot.size() != bytes_per_drone() * drones_) {
    throw std::invalid_argument("the snapshot is of another task, options, size or precision");
  }
  for_each_word([&](std::byte* word, std::size_t offset) {
    std::memcpy(word, &snapshot[offset], kWordBytes);
  });
}

}  // namespace flybots
