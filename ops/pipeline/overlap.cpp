#include "ops/pipeline/overlap.h"

#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <vector>

namespace cudacourse::ops {
namespace {

// Where a byte of a memory map lies in its file.
struct FilePlace {
  std::string file;  // its device and inode; empty for memory that maps none
  int64_t offset = 0;
  bool writes_through = false;
};

FilePlace find_in_file(uintptr_t address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (address < std::stoull(line, nullptr, 16)) break;
    if (address >= std::stoull(line.substr(line.find('-') + 1), nullptr, 16)) continue;
    uintptr_t start = 0, offset = 0;
    std::string end, rights, device, inode, path;
    std::istringstream(line) >> std::hex >> start >> end >> rights >> offset >> device >> inode >>
        path;
    // Pinned memory can be a map of the driver's device, where offsets mean nothing.
    std::error_code ignored;
    if (!path.starts_with('/') || std::filesystem::is_character_file(path, ignored)) break;
    return {device.append(" ").append(inode), static_cast<int64_t>(offset + address - start),
            rights.ends_with('s')};
  }
  return {};
}

// For each stride in bytes, how many times it can be taken. The bytes of an element count too.
using Steps = std::map<int64_t, int64_t>;

// Returns the bytes from the tensor's first to its last.
int64_t add_steps(const at::Tensor& tensor, Steps& steps) {
  int64_t extent = tensor.element_size() - 1;
  steps[1] += extent;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    const int64_t stride = tensor.stride(d) * tensor.element_size();
    if (stride > 0) steps[stride] += tensor.size(d) - 1;
    extent += stride * (tensor.size(d) - 1);
  }
  return extent;
}

// Whether some of the steps add up to `distance`, where all of them come to `reach`. The longest
// goes first, which leaves few choices in any usual layout. Once `patience` runs out, it says yes.
// NOLINTNEXTLINE(misc-no-recursion): one level for each stride
bool can_cover(int64_t distance, std::span<const std::pair<int64_t, int64_t>> steps, int64_t reach,
               int& patience) {
  if (distance < 0 || distance > reach) return false;
  if (steps.empty() || --patience < 0) return true;
  const auto [stride, most] = steps.back();
  reach -= stride * most;
  for (int64_t n = std::min(most, distance / stride); n >= 0 && distance - n * stride <= reach;
       --n) {
    if (can_cover(distance - n * stride, steps.first(steps.size() - 1), reach, patience))
      return true;
  }
  return false;
}

}  // namespace

Overlap overlap(const at::Tensor& written, const at::Tensor& other) {
  if (written.numel() == 0 || other.numel() == 0) return Overlap::kNone;
  const auto from = reinterpret_cast<uintptr_t>(written.const_data_ptr());
  const auto to = reinterpret_cast<uintptr_t>(other.const_data_ptr());
  auto gap = static_cast<int64_t>(to - from);
  if (const FilePlace own = find_in_file(from); own.writes_through) {
    if (const FilePlace place = find_in_file(to); place.file == own.file)
      gap = place.offset - own.offset;
  }
  if (gap == 0 && written.itemsize() == other.itemsize() && written.sizes() == other.sizes() &&
      written.strides() == other.strides())
    return Overlap::kSameElements;

  // They share a byte if steps forwards from the start of one meet steps back from the other's end.
  Steps steps;
  const int64_t own_extent = add_steps(written, steps), other_extent = add_steps(other, steps);
  const std::vector<std::pair<int64_t, int64_t>> sorted(steps.begin(), steps.end());
  int patience = 1 << 24;
  return can_cover(gap + other_extent, sorted, own_extent + other_extent, patience)
             ? Overlap::kOther
             : Overlap::kNone;
}

bool overlaps_itself(const at::Tensor& tensor) {
  std::multimap<int64_t, int64_t> sizes;  // by stride
  for (int64_t d = 0; d < tensor.dim(); ++d) sizes.emplace(tensor.stride(d), tensor.size(d));
  int64_t extent = 0;
  for (const auto& [stride, size] : sizes) {
    if (size > 1 && stride <= extent) return tensor.numel() > 0;
    extent += stride * (size - 1);
  }
  return false;
}

}  // namespace cudacourse::ops
