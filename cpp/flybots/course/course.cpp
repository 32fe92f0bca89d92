#include "flybots/course/course.hpp"

#include <algorithm>
#include <stdexcept>

#include "flybots/course/random_track.hpp"
#include "flybots/support/text.hpp"

namespace flybots {
namespace {

Gate<Real> gate_of(const TrackGate& gate, const Eigen::Vector3d& centre) {
  const double cos_yaw = std::cos(gate.yaw);
  const double sin_yaw = std::sin(gate.yaw);
  const Eigen::Vector3d normal(-sin_yaw * std::cos(gate.pitch), cos_yaw * std::cos(gate.pitch),
                               std::sin(gate.pitch));
  return {centre.cast<Real>(), normal.cast<Real>(), cos_yaw, sin_yaw, gate.size / 2, gate.radius};
}

constexpr double kOutOfReach = -1e9;

Gate<Real> absent_gate() { return gate_of({}, {0, 0, kOutOfReach}); }

std::size_t gates_available(const Track& track) {
  return track.gates.empty() ? kMaxRandomGates : track.gates.size();
}

}  // namespace

void check_course(const Track& track, int num_gates) {
  const std::size_t available = gates_available(track);
  if (available > kMaxGates) {
    throw std::invalid_argument(text("a track has at most ", kMaxGates, " gates; got ", available));
  }
  if (static_cast<std::size_t>(num_gates) > available) {
    throw std::invalid_argument(
        text("num_gates must be at most ", available, " on this track; got ", num_gates));
  }
}

std::optional<TrackGate> gate_of_lane(const Gate<Real>& gate, int lane) {
  const auto own = [lane](const Real& value) { return get_lane(value, lane); };
  if (own(gate.centre.z()) == kOutOfReach) return std::nullopt;
  return TrackGate{{own(gate.centre.x()), own(gate.centre.y()), own(gate.centre.z())},
                   std::atan2(own(gate.sin_yaw), own(gate.cos_yaw)),
                   std::asin(own(gate.normal.z())),
                   2 * own(gate.half_size),
                   own(gate.radius)};
}

Course::Course(const Track& track, int num_gates, const Triple& offset, Storage& storage)
    : num_gates_(num_gates > 0 ? num_gates : kMaxGates),
      offset_(offset),
      shared_outline_{Vec3<Real>::Zero(), Vec3<Real>::Zero(), Vec3<Real>::Zero(), 0.0, 0.0} {
  capacity_ = std::min(num_gates_, gates_available(track));
  if (track.gates.empty()) {
    gates_ = storage.allocate<Gate<Real>>(capacity_);
    outlines_ = storage.allocate<Outline>();
    return;
  }
  shared_gates_.assign(capacity_, absent_gate());
  gates_ = PerBlock<Gate<Real>>::shared(shared_gates_.data());
  outlines_ = PerBlock<Outline>::shared(&shared_outline_);
  lay_out(track, 0, mask_from<Real>(~0U));
}

void Course::redraw(std::size_t block, Mask who, const EpisodeKey<Real>& key) {
  if (!is_random()) return;
  for_each_lane(who, [&](int lane) {
    lay_out(random_track(key.of_lane<double>(lane)), block, mask_from<Real>(1U << lane));
  });
}

void Course::lay_out(const Track& track, std::size_t block, Mask who) {
  const std::size_t count = std::min(num_gates_, track.gates.size());
  const Eigen::Vector3d start = broadcast<double>(track.start);
  Eigen::AlignedBox3d box(start);
  for (std::size_t i = 0; i < capacity_; ++i) {
    Gate<Real> gate = absent_gate();
    if (i < count) {
      const Eigen::Vector3d centre =
          broadcast<double>(track.gates[i].position) + broadcast<double>(offset_);
      box.extend(centre);
      gate = gate_of(track.gates[i], centre);
    }
    gates_.row(block)[i] = select(who, gate, gates_.row(block)[i]);
  }
  Outline& outline = outlines_[block];
  outline = {select<Real, 3>(who, start.cast<Real>(), outline.start),
             select<Real, 3>(who, box.min().cast<Real>(), outline.low),
             select<Real, 3>(who, box.max().cast<Real>(), outline.high),
             select(who, Real(static_cast<double>(count)), outline.gates),
             select(who, Real(count == track.gates.size() ? 1.0 : 0.0), outline.closed)};
}

}  // namespace flybots
