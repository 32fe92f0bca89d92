#include "flybots/control/mixer.hpp"

#include "fixtures.hpp"
#include "lanes.hpp"

namespace flybots::fixtures {
namespace {

/// Round numbers: each rotor gives up to 4 N, with levers of 0.25 m in roll, 0.125 m in pitch and
/// 0.025 m in yaw. The order is front-right, back-right, back-left, front-left.
Vehicle round_vehicle() {
  Vehicle vehicle = lopsided_vehicle();
  vehicle.rotor_positions = {
      {{0.125, -0.25, 0}, {-0.125, -0.25, 0}, {-0.125, 0.25, 0}, {0.125, 0.25, 0}}};
  vehicle.thrust_coefficient = 1e-6;
  vehicle.max_rotor_speed = 2000;
  vehicle.torque_per_thrust = 0.025;
  return vehicle;
}

struct MixerCase {
  const char* name;
  double thrust;
  Triple torque;
  std::array<double, 4> rotor_thrusts;
};

constexpr std::array<MixerCase, 14> kMixerCases{{
    {"thrust alone", 8, {0, 0, 0}, {2, 2, 2, 2}},
    {"roll lifts the left", 8, {1, 0, 0}, {1, 1, 3, 3}},
    {"pitch lifts the back", 8, {0, 0.5, 0}, {1, 3, 3, 1}},
    {"yaw speeds up the clockwise rotors", 8, {0, 0, 0.1}, {1, 3, 1, 3}},
    {"all at once", 8, {0.5, -0.125, 0.05}, {1.25, 1.75, 1.75, 3.25}},
    {"too much thrust", 30, {0, 0, 0}, {4, 4, 4, 4}},
    {"negative thrust", -3, {0, 0, 0}, {0, 0, 0, 0}},
    {"yaw yields to high thrust", 14, {0, 0, 0.1}, {3, 4, 3, 4}},
    {"yaw yields to low thrust", 2, {0, 0, -0.1}, {1, 0, 1, 0}},
    {"yaw yields to roll", 12, {1, 0, 0.1}, {2, 2, 4, 4}},
    {"thrust falls for roll", 16, {1, 0, 0}, {2, 2, 4, 4}},
    {"thrust rises for pitch", 0, {0, -0.5, 0}, {2, 0, 0, 2}},
    {"too much roll", 3, {-9, 0, 0}, {4, 4, 0, 0}},
    {"roll and pitch keep their ratio", 8, {6, 1, 0}, {0, 1, 4, 3}},
}};

TEST(MixerTable, SignsAndSaturation) {
  const Mixer<double> one(round_vehicle());
  const Mixer<Lane> many(round_vehicle());
  for (const MixerCase& test : kMixerCases) {
    const Vec4<double> exact = one.rotor_speeds(test.thrust, broadcast<double>(test.torque));
    const Vec4<double> lanes =
        pick(many.rotor_speeds(test.thrust, broadcast<Lane>(test.torque)), 1);
    for (int i = 0; i < 4; ++i) {
      EXPECT_NEAR(1e-6 * square(exact[i]), test.rotor_thrusts[i], 1e-12) << test.name;
      EXPECT_NEAR(1e-6 * square(lanes[i]), test.rotor_thrusts[i], 2e-6) << test.name;
    }
  }
}

TEST(MixerLopsided, RotorForcesReturnTheWrench) {
  const Vehicle vehicle = lopsided_vehicle();
  const Eigen::Vector3d wanted(0.21, -0.13, 0.04);
  const Vec4<double> speeds = Mixer<double>(vehicle).rotor_speeds(13, wanted);
  Eigen::Vector3d force = Eigen::Vector3d::Zero();
  Eigen::Vector3d torque = Eigen::Vector3d::Zero();
  for (int i = 0; i < 4; ++i) {
    const Eigen::Vector3d push(0, 0, vehicle.thrust_coefficient * square(speeds[i]));
    force += push;
    torque += broadcast<double>(vehicle.rotor_positions[i]).cross(push) -
              vehicle.rotor_spins[i] * vehicle.torque_per_thrust * push;
  }
  EXPECT_NEAR(force.z(), 13, 1e-12);
  EXPECT_LT((torque - wanted).norm(), 1e-12);  // measured 2.7e-16
}

TEST(MixerLopsided, LanesMatchDoublesAndStayInRange) {
  const Vehicle vehicle = lopsided_vehicle();
  const Mixer<double> one(vehicle);
  const Mixer<Lane> many(vehicle);
  Sampler sampler;
  Worst difference;
  Worst fastest;
  for (int done = 0; done < 4096; done += kLaneWidth) {
    const Lane thrust = sampler.uniform(-5, 40);
    const Vec3<Lane> torque = sampler.vector(1.5);
    const Vec4<Lane> speeds = many.rotor_speeds(thrust, torque);
    for (int lane = 0; lane < kLaneWidth; ++lane) {
      const Vec4<double> exact = one.rotor_speeds(get_lane(thrust, lane), pick(torque, lane));
      difference.add(vehicle.thrust_coefficient *
                     (pick(speeds, lane).cwiseAbs2() - exact.cwiseAbs2()).norm());
      fastest.add(exact.maxCoeff());
    }
  }
  EXPECT_LT(difference.value, 2e-5);  // measured 4e-6
  EXPECT_NEAR(fastest.value, vehicle.max_rotor_speed, 1e-9);
}

TEST(MixerLopsided, RefusesRotorsThatAllSpinOneWay) {
  Vehicle vehicle = lopsided_vehicle();
  vehicle.rotor_spins = {1, 1, 1, 1};
  EXPECT_THROW(Mixer<double>{vehicle}, std::invalid_argument);
}

}  // namespace
}  // namespace flybots::fixtures
