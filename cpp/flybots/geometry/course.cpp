#include "flybots/geometry/course.hpp"

#include <algorithm>
#include <stdexcept>

#include "flybots/geometry/random_track.hpp"
#include "flybots/support/text.hpp"

namespace flybots {
namespace {

std::size_t gates_available(const Track& track) {
  return track.gates.empty() ? kMaxRandomGates : track.gates.size();
}

std::size_t gates_raced(const CourseSettings& settings) {
  return settings.num_gates > 0 ? settings.num_gates : gates_available(settings.track);
}

bool moves(const Triple& jitter) { return jitter != Triple{}; }

std::vector<std::size_t> gates_on_stands(const CourseSettings& settings) {
  std::vector<std::size_t> indices;
  for (std::size_t i = 0; i < std::min(gates_raced(settings), settings.track.gates.size()); ++i) {
    const TrackGate& gate = settings.track.gates[i];
    const auto own = static_cast<int>(i);
    if (gate.stand > 0 && gate.frame_index.value_or(own) == own) indices.push_back(i);
  }
  return indices;
}

/// About the frame's own axes, so that a frame that is flown through twice turns as one. It rolls
/// first, which keeps an upright gate's yaw.
[[gnu::noinline]] void tilt_gate(const Gate<Real>& frame, const Vec3<Real>& angles,
                                 Gate<Real>& gate) {
  const Quat<Real> turn =
      from_euler<Real>(angles.x(), 0.0, 0.0) * from_euler<Real>(0.0, angles.y(), 0.0);
  for (Vec3<Real>* axis : {&gate.right, &gate.normal, &gate.up})
    *axis = frame.to_world(turn * frame.from_world(*axis));
}

}  // namespace

std::vector<TrackObstacle> read_obstacles(Options& options) {
  return options.obstacles(
      "obstacles, beside any of a track's own: a TOML file of [[obstacles]], as in a track's");
}

Triple read_obstacle_jitter(Options& options) {
  return options.numbers<3>(
      "obstacle_jitter", {0, 0, 0}, {0, 100},
      "largest random shift of each obstacle on each axis, drawn for each episode, m");
}

CourseSettings::CourseSettings(Options& options)
    : track(options.track("train",
                          "the course: a track's name, 'random', or the path of a TOML file")),
      num_gates(options.integer("num_gates", 0, {0, kMaxGates},
                                "race only this many gates, counted from the first; 0 is all",
                                tag::kPolicy | tag::kCourse)),
      gate_offset(options.numbers<3>("gate_offset", {0, 0, 0}, {-1e3, 1e3},
                                     "offset added to every gate's position, m")),
      frame_width(
          options.number("frame_width", 0.10, {0, 10}, "width of the bars of a gate's frame, m")),
      frame_depth(options.number("frame_depth", 0.08, {0, 10},
                                 "depth of a gate's frame along the direction of passage, m")),
      bounds_margin(options.number("bounds_margin", 6, kNotNegative,
                                   "on a track without bounds, how far a drone may leave the box "
                                   "around the gates and start, m")),
      gate_jitter(options.numbers<3>(
          "gate_jitter", {0, 0, 0}, {0, 100},
          "largest random shift of each gate on each axis, drawn for each episode, m")),
      gate_yaw_jitter(kDegree * options.number("gate_yaw_jitter_deg", 0, {0, 180},
                                               "largest random turn of each gate about the "
                                               "vertical, drawn for each episode, degrees")),
      gate_tilt_jitter(
          kDegree *
          options.number(
              "gate_tilt_jitter_deg", 0, {0, 45},
              "largest random pitch and roll of each gate, drawn for each episode, degrees")),
      obstacle_jitter(read_obstacle_jitter(options)),
      sensor_range(
          options.number("sensor_range", 0, kNotNegative,
                         "a drone observes a jittered gate or obstacle at its nominal pose until "
                         "it has come this near, m; 0 always shows the true pose")),
      is_range_horizontal(options.flag(
          "horizontal_sensor_range", false,
          "measure sensor_range horizontally, to the centre of each gate and obstacle")) {
  std::ranges::copy(read_obstacles(options), std::back_inserter(track.obstacles));
  const auto has_gate = [&](const auto& test) {
    const std::size_t count = std::min(gates_raced(*this), track.gates.size());
    return count == 0 || std::any_of(track.gates.begin(), track.gates.begin() + count, test);
  };
  options.need({"frame_depth"}, has_gate([](const TrackGate& gate) { return gate.radius == 0; }),
               "a gate with a frame");
  options.need({"frame_width"}, has_gate([](const TrackGate& gate) {
                 return gate.radius == 0 && !gate.frame_width;
               }),
               "a gate with a frame, and with no frame_width of its own");
  options.need({"bounds_margin"}, !track.bounds, "a track without bounds");
  options.need({"obstacle_jitter"}, !track.obstacles.empty(), "obstacles");
  options.need({"sensor_range"}, moves_gates() || moves(obstacle_jitter),
               "gate_jitter, gate_yaw_jitter_deg, gate_tilt_jitter_deg or obstacle_jitter");
  options.need({"horizontal_sensor_range"}, sensor_range > 0, "a sensor_range");

  const std::size_t available = gates_available(track);
  if (available > kMaxGates || track.obstacles.size() > kMaxObstacles) {
    throw std::invalid_argument(text("a track has at most ", kMaxGates, " gates and ",
                                     kMaxObstacles, " obstacles; got ", available, " and ",
                                     track.obstacles.size()));
  }
  if (static_cast<std::size_t>(num_gates) > available) {
    throw std::invalid_argument(
        text("num_gates must be at most ", available, " on this track; got ", num_gates));
  }
}

std::optional<TrackGate> describe(const Gate<double>& gate) {
  if (gate.centre.z() < kOutOfReach / 2) return std::nullopt;
  // A tilt swings the way through out of the plane of `yaw`, if the gate was not upright before.
  Yaw<double> yaw = gate.yaw;
  if (std::abs(yaw.from_world(gate.normal).x()) > 1e-5) {
    const double angle = std::atan2(-gate.normal.x(), gate.normal.y());
    yaw = {std::cos(angle), std::sin(angle)};
  }
  const Eigen::Vector3d normal = yaw.from_world(gate.normal);
  return TrackGate{as_triple(gate.centre),
                   std::atan2(yaw.sin, yaw.cos),
                   std::atan2(normal.z(), normal.y()),
                   std::atan2(yaw.from_world(gate.up).x(), yaw.from_world(gate.right).x()),
                   2 * gate.half_width,
                   2 * gate.half_height,
                   gate.radius,
                   gate.is_round > 0,
                   gate.frame_width,
                   static_cast<int>(gate.frame_index)};
}

TrackObstacle describe(const Obstacle<double>& obstacle) {
  const double around = obstacle.girth + obstacle.swell;
  const ObstacleShape round =
      obstacle.girth > 0 ? ObstacleShape::kCylinder : ObstacleShape::kSphere;
  return {around > 0 ? round : ObstacleShape::kBox, as_triple(obstacle.centre),
          std::atan2(obstacle.yaw.sin, obstacle.yaw.cos),
          as_triple(obstacle.half_core + Eigen::Vector3d(around, around, obstacle.swell))};
}

void jitter_obstacle(const EpisodeKey<Real>& key, std::uint32_t first, Real index,
                     const Triple& most, Obstacle<Real>& obstacle) {
  Random<Real> random(key, Stream::kJitter, to_word(index) + first);
  obstacle.centre += random.within(1.0).cwiseProduct(broadcast<Real>(most));
}

Course::Course(const CourseSettings& settings, Storage& storage)
    : settings_(settings),
      stands_(gates_on_stands(settings)),
      gates_(
          gates_raced(settings), {is_random(), settings.moves_gates(), settings.sensor_range > 0},
          "gates_seen",
          [this](std::size_t block, const auto& key, Real index, Gate<Real>& gate) {
            jitter(block, key, index, gate);
          },
          storage),
      obstacles_(
          settings.track.obstacles.size() + stands_.size(),
          {false, moves(settings.obstacle_jitter) || (!stands_.empty() && settings.moves_gates()),
           settings.sensor_range > 0},
          "obstacles_seen",
          [this](std::size_t block, const auto& key, Real index, Obstacle<Real>& obstacle) {
            jitter(block, key, index, obstacle);
          },
          storage),
      shared_outline_{Vec3<Real>::Zero(), Vec3<Real>::Zero(), Vec3<Real>::Zero(), 0.0, 0.0},
      outlines_(is_random() ? storage.allocate<Outline>()
                            : PerBlock<Outline>::shared(&shared_outline_)) {
  std::ranges::transform(settings.track.obstacles, obstacles_.planned(0).begin(),
                         make_obstacle<Real>);
  if (!is_random()) lay_out(settings.track, 0, mask_from<Real>(~0U));
  const std::size_t own = settings.track.obstacles.size();
  for (std::size_t i = 0; i < stands_.size(); ++i) {
    obstacles_.planned(0)[own + i] =
        stand_under<Real>(gates_.planned(0)[stands_[i]], settings.track.gates[stands_[i]].stand);
  }
  const double shift = broadcast<double>(settings.gate_jitter).norm();
  gates_.bound([&](std::size_t /*index*/) { return shift; });
  obstacles_.bound([&](std::size_t index) {
    if (index < own) return broadcast<double>(settings.obstacle_jitter).norm();
    // A stand turns with its gate, and may come to hold another bar of it.
    const Gate<double> gate = of_lane(gates_.planned(0)[stands_[index - own]], 0);
    return shift + 2 * (max(gate.half_width, gate.half_height) + gate.frame_width) +
           settings.track.gates[stands_[index - own]].stand;
  });
}

void Course::redraw(std::size_t block, Mask who, const EpisodeKey<Real>& key) {
  if (is_random()) {
    for_each_lane(who, [&](int lane) {
      lay_out(random_track(key.of_lane<double>(lane)), block, mask_from<Real>(1U << lane));
    });
  }
  gates_.restart(block, who, key);
  obstacles_.restart(block, who, key);
}

void Course::jitter(std::size_t block, const EpisodeKey<Real>& key, Real /*index*/,
                    Gate<Real>& gate) const {
  Random<Real> random(key, Stream::kJitter, to_word(2.0 * gate.frame_index));
  gate.centre += random.within(1.0).cwiseProduct(broadcast<Real>(settings_.gate_jitter));
  const auto [cos, sin] =
      cos_sin_turns(wrap_turns(random.uniform(-1.0, 1.0) * (settings_.gate_yaw_jitter / kTurn)));
  if (settings_.gate_tilt_jitter > 0) {
    Random<Real> more(key, Stream::kJitter, to_word(gate.frame_index) + 4U * kMaxObstacles);
    tilt_gate(gates_.pick(block, Pose::kPlanned, !Mask{}, gate.frame_index),
              more.within(settings_.gate_tilt_jitter), gate);
  }
  const Yaw<Real> turn{cos, sin};
  for (Vec3<Real>* axis : {&gate.right, &gate.normal, &gate.up}) *axis = turn.to_world(*axis);
  const Vec3<Real> turned = turn.to_world({gate.yaw.cos, gate.yaw.sin, Real(0.0)});
  gate.yaw = {turned.x(), turned.y()};
}

void Course::jitter(std::size_t block, const EpisodeKey<Real>& key, Real index,
                    Obstacle<Real>& obstacle) const {
  Real gate = -1.0;
  for_each_stand(!Mask{}, index, [&](std::size_t own, Mask here) {
    gate = select(here, static_cast<double>(own), gate);
  });
  const Mask is_stand = gate >= 0.0;
  if (any(!is_stand))
    jitter_obstacle(key, 2U * kMaxGates, index, settings_.obstacle_jitter, obstacle);
  if (!any(is_stand)) return;
  copy_lanes(is_stand,
             stand_under<Real>(gates_.pick(block, Pose::kActual, is_stand, gate),
                               2.0 * obstacle.half_core.x()),
             obstacle);
}

[[gnu::noinline]] void Course::reveal(std::size_t block, Mask who, const Vec3<Real>& position) {
  const Real range = settings_.sensor_range;
  const Vicinity vicinity{position, position, range, who};
  const auto sees_centre = [&](const auto& thing) {
    Vec3<Real> offset = thing.centre - position;
    if (settings_.is_range_horizontal) offset.z() = 0.0;
    return offset.squaredNorm() <= square(range);
  };
  gates_.reveal(block, vicinity, [&](Real /*index*/, const Gate<Real>& gate, Mask looking) {
    return looking && sees_centre(gate);
  });
  obstacles_.reveal(block, vicinity, [&](Real index, const Obstacle<Real>& obstacle, Mask looking) {
    Mask sees = looking && index < static_cast<double>(settings_.track.obstacles.size());
    if (any(sees)) {
      sees = sees && (settings_.is_range_horizontal ? sees_centre(obstacle)
                                                    : distance_to(obstacle, position) <= range);
    }
    for_each_stand(looking, index, [&](std::size_t gate, Mask here) {  // it is seen with its gate
      sees = sees || (here && (gates_.hides() ? gates_.is_seen(block, gate)
                                              : sees_centre(gates_.planned(block)[gate])));
    });
    return sees;
  });
}

void Course::lay_out(const Track& track, std::size_t block, Mask who) {
  const std::span<Gate<Real>> places = gates_.planned(block);
  const std::size_t count = std::min(places.size(), track.gates.size());
  const Eigen::Vector3d start = broadcast<double>(track.start);
  Eigen::AlignedBox3d box(start);
  for (std::size_t i = 0; i < places.size(); ++i) {
    TrackGate gate{.position = {0, 0, kOutOfReach}, .radius = 1};
    if (i < count) {
      gate = track.gates[i];
      for (int axis = 0; axis < 3; ++axis) gate.position[axis] += settings_.gate_offset[axis];
      box.extend(broadcast<double>(gate.position));
    }
    const int index = static_cast<int>(i);
    copy_lanes(who, make_gate<Real>(gate, index, settings_.frame_width, settings_.frame_depth),
               places[i]);
  }
  box.min().array() -= settings_.bounds_margin;
  box.max().array() += settings_.bounds_margin;
  if (const auto& bounds = track.bounds)
    box = {broadcast<double>((*bounds)[0]), broadcast<double>((*bounds)[1])};
  const Outline outline{start.cast<Real>(), box.min().cast<Real>(), box.max().cast<Real>(),
                        static_cast<double>(count), count == track.gates.size() ? 1.0 : 0.0};
  copy_lanes(who, outline, outlines_[block]);
}

}  // namespace flybots
