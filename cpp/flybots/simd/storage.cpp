#include "flybots/simd/storage.hpp"

#include <sys/mman.h>

#include <cmath>
#include <new>
#include <stdexcept>

#include "flybots/support/text.hpp"

namespace flybots {

[[maybe_unused]] constexpr std::size_t kHugePage = std::size_t{2} << 20U;

std::size_t Storage::bytes_per_drone() const {
  std::size_t bytes = 0;
  for (const Array& array : arrays_) bytes += array.block_bytes / kWidth;
  return bytes;
}

void Storage::add_to(Footprint& footprint) const {
  constexpr std::size_t kHead = 240 * sizeof(Real);  // the CPU follows a longer array by itself
  for (const Array& array : arrays_) {
    for (int seat = 0; seat < seats_ && array.use == Use::kEveryStep; ++seat) {
      footprint.add(array.data + seat * array.block_bytes, std::min(array.block_bytes, kHead),
                    array.block_bytes * seats_);
    }
  }
}

void Storage::check_memory(double bytes, const std::string& what, const char* remedy) const {
  const double needed = bytes + static_cast<double>(bytes_per_drone() * kWidth * blocks());
  if (needed <= static_cast<double>(memory_)) return;
  throw std::invalid_argument(text(what, " need over ", std::floor(needed * 0x1p-20),
                                   " MiB with these options, and this machine has ", memory_ >> 20U,
                                   " MiB; ", remedy));
}

void* Storage::allocate_bytes(std::size_t block_bytes, Use use) {
  check_memory(static_cast<double>(block_bytes * blocks()), text(drones(), " drones"),
               "lower num_envs");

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
  arrays_.push_back({std::move(owner), static_cast<std::byte*>(data), block_bytes, use});
  return data;
}

std::vector<std::byte> Storage::save_group(std::size_t group) const {
  std::vector<std::byte> bytes;
  bytes.reserve(bytes_per_drone() * kWidth * seats_);
  for (const Array& array : arrays_) {
    const std::size_t size = array.block_bytes * seats_;
    bytes.insert(bytes.end(), array.data + group * size, array.data + (group + 1) * size);
  }
  return bytes;
}

void Storage::load_group(std::size_t group, const std::vector<std::byte>& bytes) {
  const std::byte* next = bytes.data();
  for (const Array& array : arrays_) {
    const std::size_t size = array.block_bytes * seats_;
    std::copy_n(next, size, array.data + group * size);
    next += size;
  }
}

std::vector<StoredArray> Storage::stored() const {
  std::vector<StoredArray> shapes;
  shapes.reserve(fields_.size());
  for (const Field& field : fields_) shapes.push_back(field.shape);
  return shapes;
}

const Storage::Field& Storage::find(const std::string& name) const {
  for (const Field& field : fields_) {
    if (field.shape.name == name) return field;
  }
  throw std::invalid_argument(text("this task with these options stores no array called ", name));
}

/// Calls `visit(a Real or Word, lane, index in the caller's rows)`.
template <class Visit>
void Storage::for_each_number(const Field& field, std::size_t block, Visit visit) const {
  const Rows at = rows(block);
  const auto each = [&](auto* numbers) {
    for (int lane = 0; lane < at.count; ++lane) {
      const std::size_t row = at.of(lane) * field.shape.width;
      for (std::size_t i = 0; i < field.shape.width; ++i) visit(numbers[i], lane, row + i);
    }
  };
  std::byte* first = field.first + block * field.block_bytes;
  field.is_words ? each(reinterpret_cast<Word*>(first)) : each(reinterpret_cast<Real*>(first));
}

void Storage::read(const std::string& name, double* rows) const {
  const Field& field = find(name);
  for (std::size_t block = 0; block < blocks(); ++block) {
    for_each_number(field, block, [rows](const auto& number, int lane, std::size_t at) {
      rows[at] = get_lane(number, lane);
    });
  }
}

void Storage::check(const std::string& name, std::span<const double> rows) const {
  const Field& field = find(name);
  if (rows.size() != drones() * field.shape.width) {
    throw std::invalid_argument(
        text("the stored array ", name, " has ", rows.size(), " numbers, where ", drones(),
             " drones with these options have ", field.shape.width, " each"));
  }
  if (field.is_words && !std::ranges::all_of(rows, [](double x) { return x >= 0 && x < 0x1p32; })) {
    throw std::invalid_argument(text("the stored array ", name, " must hold 32-bit words"));
  }
}

void Storage::write(const std::string& name, std::size_t block, const double* rows) {
  for_each_number(find(name), block, [rows](auto& number, int lane, std::size_t at) {
    set_lane(number, lane, static_cast<decltype(get_lane(number, lane))>(rows[at]));
  });
}

}  // namespace flybots
