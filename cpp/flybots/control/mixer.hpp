#pragma once

#include <Eigen/LU>
#include <stdexcept>

#include "flybots/physics/airframe.hpp"

namespace flybots {

/// Turns collective thrust and body torque into rotor speeds, for the nominal vehicle.
///
/// A rotor's *load* is the collective thrust at which it would push as hard with no torque asked
/// for. In loads, more collective thrust shifts all four alike, whatever the layout.
template <class S>
class Mixer {
 public:
  explicit Mixer(const Vehicle& vehicle) {
    const Eigen::Matrix4d inverse = allocation_matrix(vehicle).inverse();
    const Eigen::Array4d share = inverse.col(0);
    if (!inverse.allFinite() || (share <= 0).any()) {
      throw std::invalid_argument("rotor_positions and rotor_spins cannot hold the vehicle level");
    }
    const Eigen::Array4d max_load = vehicle.max_rotor_thrust() / share;
    const Eigen::Array<double, 4, 3> per_torque = inverse.rightCols<3>().array().colwise() / share;
    const Eigen::Array4d yaw_per_load =
        (per_torque.col(2).abs() < 1e-12).select(1e12, per_torque.col(2).inverse());

    shares_ = share.cast<S>();
    max_thrust_ = max_load.minCoeff();
    load_per_torque_ = per_torque.cast<S>();
    max_load_ = max_load.cast<S>();
    inverse_max_load_ = max_load.inverse().cast<S>();
    yaw_per_load_ = yaw_per_load.cast<S>();
    most_yaw_ = (max_load * yaw_per_load).max(0.0).cast<S>();
    least_yaw_ = (max_load * yaw_per_load).min(0.0).cast<S>();
    speed2_per_yaw_ = (share / vehicle.thrust_coefficient / yaw_per_load).cast<S>();
    least_speed2_ = (kIsLane<S> ? 1e-6 : 1e-12) * square(vehicle.max_rotor_speed);
  }

  /// The most collective thrust that comes with no torque, N.
  [[nodiscard]] S max_thrust() const { return max_thrust_; }

  /// Each rotor's part of a collective thrust with no torque.
  [[nodiscard]] const Vec4<S>& shares() const { return shares_; }

  /// With the collective thrust, roll and pitch shared out, and the yaw torque still to come.
  struct Loads {
    Vec4<S> used;  // each rotor's load, as the yaw torque that would give it
    S yaw;
  };

  /// In saturation yaw gives way first, then thrust; roll and pitch last, and in proportion.
  [[nodiscard]] Vec4<S> rotor_speeds(S thrust, const Vec3<S>& torque) const {
    return rotor_speeds(loads(thrust, torque));
  }

  /// The first half of that.
  [[nodiscard]] Loads loads(S thrust, const Vec3<S>& torque) const {
    Vec4<S> load = load_per_torque_.template leftCols<2>() * torque.template head<2>();
    S lowest = least(load);
    S room = least<S>(max_load_ - load);
    // Rare, so the branch takes a division off the step's longest chain of dependencies.
    if (const MaskOf<S> is_over = room < -lowest; any(is_over)) {
      const S excess =
          greatest<S>((load - Vec4<S>::Constant(lowest)).cwiseProduct(inverse_max_load_));
      load /= select(is_over, excess, S(1.0));
      lowest = least(load);
      room = least<S>(max_load_ - load);
    }
    load += Vec4<S>::Constant(clamp(thrust, -lowest, room));
    return {load.cwiseProduct(yaw_per_load_), torque.z()};
  }

  /// The second half.
  [[nodiscard]] Vec4<S> rotor_speeds(const Loads& shared) const {
    const Vec4<S>& used = shared.used;
    const S yaw = clamp(shared.yaw, greatest<S>(least_yaw_ - used), least<S>(most_yaw_ - used));
    const Vec4<S> speeds2 = (used + Vec4<S>::Constant(yaw)).cwiseProduct(speed2_per_yaw_);
    return speeds2.unaryExpr([&](const S& speed2) { return root_above(speed2, least_speed2_); });
  }

 private:
  Vec4<S> shares_;
  S max_thrust_;
  Eigen::Matrix<S, 4, 3> load_per_torque_;
  Vec4<S> max_load_;
  Vec4<S> inverse_max_load_;
  Vec4<S> yaw_per_load_;
  Vec4<S> most_yaw_;  // the yaw torques that take an unloaded rotor to its two limits
  Vec4<S> least_yaw_;
  Vec4<S> speed2_per_yaw_;
  S least_speed2_;  // less is the rounding of a stopped rotor's, which a root would magnify
};

}  // namespace flybots
