#include "flybots/tasks/race_sensors.hpp"

#include "flybots/sensors/raster.hpp"

namespace flybots {
namespace {

constexpr std::array<std::string_view, 3> kSensingNames{"state", "detections", "pixels"};
constexpr int kCorners = 4;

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

/// Guesses those that are not `seen`, and are 0, along one axis.
Vec4<Real> filled(const Vec4<Real>& corners, const Vec4<Real>& seen) {
  const Real count = seen.sum();
  const Real sum = corners.sum();
  Vec4<Real> result;
  for (int i = 0; i < kCorners; ++i) {
    const Real opposite = corners[(i + 2) % kCorners];
    const Real guess = select(count == 3.0, sum - 2.0 * opposite, sum / max(count, 1.0));
    result[i] = select(seen[i] > 0.0, corners[i], guess);
  }
  return result;
}

}  // namespace

RaceSensors::RaceSensors(Options& options)
    : sensing_(static_cast<Sensing>(options.choice(
          "sensing", "state", kSensingNames,
          "what the policy observes: its state, the next gate's corners in the image (detections), "
          "or a mask of the gates (pixels); the last two come with an IMU",
          tag::kPolicy | tag::kView))),
      lens_(options.camera(
          "the onboard camera, such as 64x48 or 64x48,fov_deg=110,tilt_deg=20,far=30")),
      pixel_noise_(options.number(
          "pixel_noise", 0, {0, 1000},
          "standard deviation of the noise on a detected corner's coordinates, pixels",
          tag::kView)),
      dropout_(options.number("detection_dropout", 0, kShare,
                              "probability that a corner goes undetected, for each corner and step",
                              tag::kView)),
      fills_(options.flag(
          "fill_corners", false,
          "estimate an undetected corner from the detected ones, instead of giving zeros",
          tag::kPolicy | tag::kView)),
      pooling_(options.integer("mask_pooling", 1, {1, Camera::kMostPixels},
                               "factor by which the mask's width and height are downsampled",
                               tag::kPolicy | tag::kView)) {
  options.need({"pixel_noise", "detection_dropout", "fill_corners"}, sensing_ == kDetections,
               "the sensing detections");
  options.need({"mask_pooling"}, sensing_ == kPixels, "the sensing pixels");
  const Camera& camera = lens_.camera;
  if (sensing_ == kPixels && (camera.width % pooling_ != 0 || camera.height % pooling_ != 0)) {
    throw std::invalid_argument(text("mask_pooling must divide the camera's width and height, ",
                                     camera.width, " and ", camera.height, "; got ", pooling_));
  }
}

int RaceSensors::image_size() const {
  const Camera& camera = lens_.camera;
  return sensing_ == kPixels ? (camera.width / pooling_) * (camera.height / pooling_)
                             : 3 * kCorners;
}

std::vector<Slice> RaceSensors::slices(const Vehicle& vehicle) const {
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
         .spread = {pooling_ > 1 ? 1.2 / pooling_ : 1},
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

void RaceSensors::sense(const Scenery& scenery, const Gate<Real>& next, const Sensed& drone,
                        Real* frame) const {
  if (sensing_ == kPixels) {
    Raster(lens_, scenery, drone.crowd, drone.truth).draw_masks(drone.count, pooling_, frame);
  } else {
    detect(scenery, next, drone, frame);
  }
  std::ranges::copy(in_a_row(drone.imu.gyro, drone.imu.accelerometer, drone.previous_action),
                    frame + image_size());
}

[[gnu::flatten]] void RaceSensors::detect(const Scenery& scenery, const Gate<Real>& next,
                                          const Sensed& drone, Real* frame) const {
  const Mat3<Real> rotation = drone.truth.attitude.toRotationMatrix();
  const auto corners = corners_in_body(next, drone.truth.position, rotation);
  Eigen::Matrix<Real, kCorners, 2> image;
  std::array<Vec3<Real>, kCorners> ways;
  std::array<Mask, kCorners> seen{};
  Random<Real> random(drone.key, Stream::kDetections, drone.steps * (2U * kCorners));
  for (int i = 0; i < kCorners; ++i) {
    ways[i] = rotation * corners.col(i);
    const Vec3<Real> point = lens_.from_body(corners.col(i));
    const Mask is_dropped = random.uniform(0.0, 1.0) < dropout_;
    seen[i] =
        lens_.frames(point) && point.z() < lens_.camera.far && next.radius == 0.0 && !is_dropped;
    const std::array<Real, 2> noise = random.normal_pair();
    for (int axis = 0; axis < 2; ++axis) {
      image(i, axis) = point[axis] / max(point.z() * lens_.half_width, 1e-9) +
                       noise[axis] * (2 * pixel_noise_ / lens_.camera.width);
    }
  }
  hide(scenery, next, drone, ways, seen);
  Vec4<Real> flags;
  for (int i = 0; i < kCorners; ++i) {
    flags[i] = select(seen[i], Real(1.0), Real(0.0));
    for (int axis = 0; axis < 2; ++axis)
      image(i, axis) = select(seen[i], image(i, axis), Real(0.0));
  }
  for (int axis = 0; fills_ && axis < 2; ++axis) image.col(axis) = filled(image.col(axis), flags);
  std::ranges::copy(in_a_row(image, flags), frame);
}

}  // namespace flybots
