// The outer loops of the cascaded controller: position -> velocity -> attitude -> body rates.
#pragma once

#include <algorithm>
#include <utility>

#include "flybots/api/vehicle.hpp"
#include "flybots/physics/rotation.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// A point to be at, in the world frame. It may be moving.
template <class S>
struct Goal {
  Vec3<S> position = Vec3<S>::Zero();
  Vec3<S> velocity = Vec3<S>::Zero();
  Vec3<S> acceleration = Vec3<S>::Zero();
  Vec3<S> jerk = Vec3<S>::Zero();
  S heading = 0.0;      // rad, from world x towards y
  S has_heading = 0.0;  // 1 if that matters
};

/// What the rate loop is asked for.
template <class S>
struct RateCommand {
  S thrust = 0.0;                   // N
  Vec3<S> rates = Vec3<S>::Zero();  // body frame, rad/s
};

/// The integrator. It sums what the velocity did beyond what the nominal model expected, so it
/// learns a wrong mass or a steady wind, and a new goal does not wind it up.
template <class S>
struct CascadeMemory {
  Vec3<S> expected_velocity = Vec3<S>::Zero();
  Vec3<S> unexplained = Vec3<S>::Zero();  // acceleration, world frame

  /// For a velocity that is changed by hand.
  void shift(MaskOf<S> who, const Vec3<S>& change) {
    expected_velocity = select<S, 3>(who, expected_velocity + change, expected_velocity);
  }

  void restart(MaskOf<S> who, const Vec3<S>& velocity) {
    expected_velocity = select(who, velocity, expected_velocity);
    unexplained = select<S, 3>(who, Vec3<S>::Zero(), unexplained);
  }
};

/// What the loops beneath can deliver.
struct Authority {
  double rate_gain;             // 1/s
  double angular_acceleration;  // roll and pitch, rad/s^2
  double min_thrust;            // N
  double max_thrust;
};

/// Knows only the nominal vehicle. Each loop is a fixed factor slower than the one it commands.
template <class S>
class Cascade {
 public:
  Cascade(const Vehicle& vehicle, double gravity, const Authority& authority)
      : mass_(vehicle.mass),
        gravity_(gravity),
        drag_per_mass_(broadcast<S>(vehicle.drag) / S(vehicle.mass)),
        min_thrust_(authority.min_thrust),
        max_thrust_(authority.max_thrust),
        angular_braking_(kBrakingShare * authority.angular_acceleration),
        attitude_gain_(std::min(0.4 * authority.rate_gain, 12.0)),
        // Faster than the drone can turn over, the velocity loop would swing for ever.
        velocity_gain_(min(0.42 * attitude_gain_, std::sqrt(authority.angular_acceleration))),
        position_gain_(0.42 * velocity_gain_),
        integral_gain_(0.5 * velocity_gain_) {
    const double lift = authority.max_thrust / vehicle.mass;
    max_sideways_ =
        std::min(std::sqrt(std::max(lift * lift - gravity * gravity, 0.0)), kMaxLean * gravity);
    braking_ = min(0.35 * max_sideways_, 0.9 * std::sqrt(authority.angular_acceleration));
  }

  [[nodiscard]] S yaw_rate_towards(const Goal<S>& goal, const State<S>& state) const {
    constexpr double kFastestYaw = 1;  // rad/s; rotors have little authority in yaw
    return goal.has_heading * clamp<S>(position_gain_ * heading_error(state.attitude, goal.heading),
                                       -kFastestYaw, kFastestYaw);
  }

  [[nodiscard]] Vec3<S> velocity_towards(const Goal<S>& goal, const State<S>& state) const {
    const Vec3<S> error = goal.position - state.position;
    return goal.velocity + error * stoppable_gain(position_gain_, braking_, error.norm());
  }

  /// The result holds for `duration` seconds, until the next call. Of `goal`, the acceleration and
  /// jerk are fed forward.
  RateCommand<S> follow(const Vec3<S>& velocity, const Goal<S>& goal, S yaw_rate,
                        const State<S>& state, S duration, CascadeMemory<S>& memory) const {
    const Mat3<S> rotation = state.attitude.toRotationMatrix();
    const auto [thrust, push] = push_for(velocity, goal, state, duration, memory);
    const Vec3<S> swing = rotation.transpose() * goal.jerk / push.norm();
    return {thrust, rates_towards(push, swing, yaw_rate, rotation)};
  }

  /// Its first half: the thrust now, N, and the thrust per mass to turn to, in the world frame.
  std::pair<S, Vec3<S>> push_for(const Vec3<S>& velocity, const Goal<S>& goal,
                                 const State<S>& state, S duration,
                                 CascadeMemory<S>& memory) const {
    const Mat3<S> rotation = state.attitude.toRotationMatrix();
    memory.unexplained += (state.velocity - memory.expected_velocity) * integral_gain_;
    memory.unexplained = clamp_each(memory.unexplained, gravity_);
    Vec3<S> drift = memory.unexplained -
                    rotation * drag_per_mass_.cwiseProduct(rotation.transpose() * state.velocity);
    drift.z() -= gravity_;

    const Vec3<S> push =
        within_reach(goal.acceleration + (velocity - state.velocity) * velocity_gain_ - drift);
    const S thrust =
        clamp<S>(mass_ * push.z() / max(rotation(2, 2), 0.5), min_thrust_, max_thrust_);
    memory.expected_velocity =
        state.velocity + (rotation.col(2) * (thrust / mass_) + drift) * duration;
    return {thrust, push};
  }

  /// The body rates that turn body z towards `push`, which is in the world frame and moves that
  /// axis's tip by `swing`, in the body frame.
  [[nodiscard]] Vec3<S> rates_towards(const Vec3<S>& push, Vec3<S> swing, S yaw_rate,
                                      const Mat3<S>& rotation) const {
    const Vec3<S> wanted_z = rotation.transpose() * push;
    const S off_axis = max(wanted_z.template head<2>().norm(), 1e-9);
    const S angle = atan2(off_axis, wanted_z.z());
    swing +=
        wanted_z * (angle * stoppable_gain(attitude_gain_, angular_braking_, angle) / off_axis);
    return Vec3<S>(-swing.y(), swing.x(), S(0.0)) + rotation.row(2).transpose() * yaw_rate;
  }

  /// The goal with more feedback added to it, for a drone that must stay within `clearance` m of
  /// it. It adds nothing where the usual gains will do, since they cope better with a delay.
  [[nodiscard]] Goal<S> tightened(Goal<S> goal, const State<S>& state, double clearance) const {
    constexpr double kUsualPush = 0.25;  // m/s^2, of all that the model leaves out
    const S sag = kUsualPush / (velocity_gain_ * position_gain_);
    // Where the torque limits the loops, more gain would only saturate it.
    const S share = select(velocity_gain_ < 0.41 * attitude_gain_ || angular_braking_ < 10.0,
                           S(0.0), clamp<S>(3.0 * sag / std::max(clearance, 0.01) - 1.0, 0.0, 1.0));
    const S gain = attitude_gain_;
    goal.acceleration += ((goal.velocity - state.velocity) * (0.7 * gain) +
                          (goal.position - state.position) * (0.25 * gain * gain)) *
                         share;
    const Vec3<S> up = state.attitude * Vec3<S>::UnitZ();
    const Vec3<S> swing = state.attitude * state.body_rates.cross(Vec3<S>::UnitZ());
    const Vec3<S> lacking = goal.acceleration + goal.velocity * drag_per_mass_.x() - up * gravity_;
    goal.jerk.template head<2>() +=
        (lacking * (0.67 * gain) - swing * (0.13 * gravity_)).template head<2>() * share;
    return goal;
  }

  /// By how much a velocity must lead the drone's to bring about an acceleration.
  [[nodiscard]] Vec3<S> lead_for(const Vec3<S>& acceleration) const {
    return acceleration / velocity_gain_;
  }

  /// How long a new acceleration takes to come about, s.
  [[nodiscard]] S tilting_time() const { return 1.0 / attitude_gain_; }

  /// With which it holds a line closely, m/s^2.
  [[nodiscard]] S easy_acceleration() const { return min(braking_, 0.25 * square(velocity_gain_)); }

 private:
  static constexpr double kMaxLean = 1.4;  // tangent of the largest tilt asked for

  /// Of the angular acceleration. The rest is for motor lag, and for a drone weaker than nominal.
  static constexpr double kBrakingShare = 0.4;

  /// `gain`, or less where closing `error` that fast would leave no space to brake.
  static S stoppable_gain(S gain, S braking, S error) {
    const S linear = braking / (gain * gain);
    const S far = max(error, linear);
    return sqrt(2.0 * braking * (far - 0.5 * linear)) / far;
  }

  /// Limits a wanted thrust per mass, in the world frame. Height comes first.
  [[nodiscard]] Vec3<S> within_reach(Vec3<S> push) const {
    push.z() = clamp<S>(push.z(), max(min_thrust_ / mass_, 0.3 * gravity_), max_thrust_ / mass_);
    const S limit = min(max_sideways_, kMaxLean * push.z());
    push.template head<2>() *= min(limit / max(push.template head<2>().norm(), 1e-9), 1.0);
    return push;
  }

  S mass_;
  S gravity_;
  Vec3<S> drag_per_mass_;
  S min_thrust_;  // N
  S max_thrust_;
  S angular_braking_;  // rad/s^2
  S attitude_gain_;    // all four in 1/s
  S velocity_gain_;
  S position_gain_;
  S integral_gain_;
  S max_sideways_;  // m/s^2
  S braking_;       // m/s^2
};

}  // namespace flybots
