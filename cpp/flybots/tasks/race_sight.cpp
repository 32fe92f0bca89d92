#include "flybots/tasks/race_sight.hpp"

#include "flybots/sensors/raster.hpp"
#include "flybots/tasks/sight_stages.hpp"

namespace flybots {
namespace {

constexpr std::array<std::string_view, 3> kSensingNames{"state", "detections", "pixels"};

/// Clears `seen` for each corner that something hides. A gate's own frame hides none of them.
void hide(const Scenery& scenery, const Gate<Real>& next, const Sensed& drone,
          const std::array<Vec3<Real>, kCorners>& ways, std::array<Mask, kCorners>& seen) {
  const Vec3<Real>& origin = drone.truth.position;
  const Vec3<Real> to_gate = next.centre - origin;
  const auto block_by = [&](const auto& thing, Mask counts) {
    const Vec3<Real> offset = origin - thing.centre;
    const Real distance = closest_approach<Real>(offset, offset + to_gate);
    counts = counts && thing.is_solid() &&
             distance < thing.reach + sqrt(square(next.half_width) + square(next.half_height));
    for (int i = 0; i < kCorners; ++i) {
      if (any(counts && seen[i]))
        seen[i] = seen[i] && !(counts && ray_to(thing, origin, ways[i], Real(1.0)) < 0.999);
    }
  };
  for (const Gate<Real>& gate : scenery.gates)
    block_by(gate, !(gate.frame_index == next.frame_index));
  for (const Obstacle<Real>& obstacle : scenery.obstacles) block_by(obstacle, !Mask{});
  drone.crowd.for_each_rival(
      [&](const Rival<Real>& rival) { block_by(drone.crowd.body_of(rival), !Mask{}); });
  for (int i = 0; i < kCorners; ++i)
    seen[i] = seen[i] && origin.z() + ways[i].z() > scenery.ground - 1e-3;
}

}  // namespace

RaceSight::RaceSight(Options& options)
    : sensing_(static_cast<Sensing>(options.choice(
          "sensing", "state", kSensingNames,
          "what the policy sees: the state, or an IMU and the camera's detections or pixels",
          Scope::kPolicy))),
      lens_(options.camera("such as 64x48, or 64x48,fov_deg=110,tilt_deg=20,far=30")),
      pixel_noise_(options.number("pixel_noise", 0, {0, 1000},
                                  "deviation of a detected corner on each axis, pixels")),
      dropout_(options.number("detection_dropout", 0, kShare,
                              "chance that a corner goes undetected in a step")),
      fills_(options.flag("fill_corners", false,
                          "a corner that is not seen is guessed from those that are, not left 0",
                          Scope::kPolicy)),
      pooling_(options.integer("mask_pooling", 1, {1, Camera::kMostPixels},
                               "how many times the mask is shrunk on each side", Scope::kPolicy)) {
  const Camera& camera = lens_.camera;
  if (camera.width % pooling_ != 0 || camera.height % pooling_ != 0) {
    throw std::invalid_argument(text("mask_pooling must divide the camera's width and height, ",
                                     camera.width, " and ", camera.height, "; got ", pooling_));
  }
}

int RaceSight::image_size() const {
  const Camera& camera = lens_.camera;
  return sensing_ == kPixels ? (camera.width / pooling_) * (camera.height / pooling_)
                             : 3 * kCorners;
}

std::vector<Slice> RaceSight::slices(const Vehicle& vehicle) const {
  std::vector<Slice> result;
  if (sensing_ == kPixels) {
    const int columns = lens_.camera.width / pooling_;
    const std::string shrunk =
        pooling_ > 1 ? text(", shrunk ", pooling_, " times by a triangle filter") : "";
    result.push_back(
        {.name = "mask",
         .size = image_size(),
         .meaning = text("1 where a pixel shows a gate's frame, else 0", shrunk, ": ",
                         image_size() / columns, " rows of ", columns, ", from the top left"),
         .spread = {pooling_ > 1 ? 0.6 / pooling_ : 1},
         .columns = columns});
  } else {
    result = {
        {"corners",
         2 * kCorners,
         text("x (right) and y (down) from the image's centre, in halves of its width, of the "
              "top-right, top-left, bottom-left and bottom-right corner of the next gate's "
              "opening, as seen flying through; ",
              fills_ ? "one that is not seen completes the parallelogram of the other three or, "
                       "with fewer, is their mean; 0 with none"
                     : "0 where it is not seen"),
         {0.35}},
        {"corners_seen", kCorners, "1 for each of those that is seen, else 0", {0.5}, {0.5}}};
  }
  const double lift = 4 * vehicle.max_rotor_thrust() / vehicle.mass;
  result.push_back({"gyro", 3, kRatesMeaning, {4}});
  result.push_back({"accelerometer",
                    3,
                    "specific force, body frame, m/s^2",
                    {1.5, 1.5, lift / 4},
                    {0, 0, lift / 2}});
  result.push_back(previous_action_slice());
  return result;
}

void RaceSight::sense(const Scenery& scenery, const Gate<Real>& next, const Sensed& drone,
                      FrameWriter out) const {
  sensing_ == kPixels ? draw(scenery, drone, out) : detect(scenery, next, drone, out);
  out.add(stage<see_imu<Real>>, drone.airframe, drone.imu, drone.truth);
  out.add(stage<see_action<Real>>, drone.previous_action);
}

void RaceSight::draw(const Scenery& scenery, const Sensed& drone, FrameWriter& out) const {
  Raster raster(lens_, scenery, drone.crowd, drone.truth);
  std::vector<Raster::Moments> moments(out.tape != nullptr ? image_size() : 0);
  Real* shares = std::exchange(out.next, out.next + image_size());
  raster.draw_masks(drone.count, pooling_, shares, moments.empty() ? nullptr : moments.data());

  const int columns = lens_.camera.width / pooling_;
  const auto on_plane = [&](int index) { return (index + 0.5) * pooling_ * lens_.pixel; };
  for (int cell = 0; cell < std::ssize(moments); ++cell) {
    const auto& [nearness, per_right, per_down] = moments[cell];
    const Real depth = select(nearness > 0.0, shares[cell] / max(nearness, 1e-12), Real(1.0));
    const Vec3<Real> ray(Real(on_plane(cell % columns) - lens_.half_width),
                         Real(on_plane(cell / columns) - lens_.half_height), Real(1.0));
    const Patch<Real> patch{
        lens_.tilt, drone.truth.position + raster.axes().transpose() * (ray * depth),
        shares[cell] * square(depth), per_right * (1 / lens_.pixel), per_down * (1 / lens_.pixel)};
    out.record(stage<follow_patch<Real>>, patch, drone.truth, shares[cell]);
  }
}

[[gnu::flatten]] void RaceSight::detect(const Scenery& scenery, const Gate<Real>& next,
                                        const Sensed& drone, FrameWriter& out) const {
  const Mat3<Real> rotation = drone.truth.attitude.toRotationMatrix();
  const auto corners = corners_in_body(next, drone.truth.position, rotation);
  Detector<Real> detector{lens_.tilt, lens_.half_width, fills_ ? 1.0 : 0.0, {}, {}};
  std::array<Vec3<Real>, kCorners> ways;
  std::array<Mask, kCorners> seen{};
  Random<Real> random(drone.key, Stream::kDetections, drone.steps * (2U * kCorners));
  for (int i = 0; i < kCorners; ++i) {
    ways[i] = rotation * corners.col(i);
    const Vec3<Real> point = lens_.tilt.from_body(corners.col(i));
    const Mask is_dropped = random.uniform(0.0, 1.0) < dropout_;
    seen[i] =
        lens_.frames(point) && point.z() < lens_.camera.far && next.radius == 0.0 && !is_dropped;
    const std::array<Real, 2> noise = random.normal_pair();
    for (int axis = 0; axis < 2; ++axis)
      detector.noise(axis, i) = noise[axis] * (2 * pixel_noise_ / lens_.camera.width);
  }
  hide(scenery, next, drone, ways, seen);
  for (int i = 0; i < kCorners; ++i) detector.seen[i] = select(seen[i], Real(1.0), Real(0.0));
  out.add(stage<see_detections<Real>>, detector, next, drone.truth);
}

}  // namespace flybots
